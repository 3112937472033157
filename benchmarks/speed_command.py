"""One command of `speed.py`, twice in one process. `{n}` in its arguments becomes 1 and then 2.

What the first run takes longer is its start-up beyond TensorFlow: imports, weights, tracing and compiling.
"""

import contextlib
import importlib
import io
import sys
import time

from stitchmark_app import startup

startup.import_tensorflow_quietly()
importlib.import_module("keras")
laps = [time.process_time()]
for n in (1, 2):
    with contextlib.redirect_stdout(io.StringIO()):
        main = importlib.import_module("stitchmark_app.main")
        code = main.dispatch(main.parse(["stitchmark", *(word.format(n=n) for word in sys.argv[1:])]))
    laps.append(time.process_time())
cold, warm = laps[1] - laps[0], laps[2] - laps[1]
print(f"cold {laps[1]:.1f} s: TensorFlow {laps[0]:.1f}, start-up {cold - warm:.1f}, work {warm:.1f}", end=" ")
sys.exit(code)
