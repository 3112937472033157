"""Start TensorFlow without its chatter."""

import gc
import os
import sys
from pathlib import Path


def import_tensorflow_quietly() -> None:
    """Its native code writes notices straight to descriptor 2, whatever the log level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    sys.stderr.flush()
    terminal = os.dup(2)
    # What the import makes lives until the end. Searching it for garbage is wasted time.
    gc.disable()
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
            tf.get_logger().setLevel("ERROR")
    finally:
        gc.freeze()
        gc.enable()
        os.dup2(terminal, 2)
        os.close(terminal)
