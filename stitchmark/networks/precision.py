"""Which arithmetic a frozen network runs in, where only the direction of its gradient matters."""

import time

import tensorflow as tf

from stitchmark.networks.once import once


@once
def fastest_dtype() -> str:
    """Return "bfloat16" where it is clearly faster than "float32".

    With hardware support it is twice as fast, and without it up to thirty times slower. Which of the two
    depends on the processor and on how TensorFlow was built and started, so one convolution is timed.
    """

    def seconds(dtype: str) -> float:
        x, kernel = tf.ones((1, 48, 48, 128), dtype), tf.ones((3, 3, 128, 128), dtype)
        runs = []
        for _ in range(5):
            start = time.perf_counter()
            tf.nn.conv2d_transpose(x, kernel, x.shape, 1, "SAME").numpy()
            runs.append(time.perf_counter() - start)
        return min(runs)

    return "bfloat16" if 1.2 * seconds("bfloat16") < seconds("float32") else "float32"
