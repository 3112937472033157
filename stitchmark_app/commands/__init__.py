"""One module a command, each with `register(commands)` and a row in `main.COMMANDS`.

Only the command that is asked for is imported. Its `--help` imports it too, so whatever brings in TensorFlow
is imported inside `run`, or reached through a lazy package such as `frontier`.
"""
