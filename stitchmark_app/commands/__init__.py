"""One module a command, each with `register(commands)`.

`--help` imports them all, so they import TensorFlow and the four parts only inside their `run` functions.
"""
