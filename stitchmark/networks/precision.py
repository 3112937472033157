"""Which arithmetic a frozen network runs in, where only the direction of its gradient matters."""

import sys

import archspec.cpu


def fastest_dtype() -> str:
    """Return "bfloat16" where the processor has instructions for it, and "float32" elsewhere.

    With them it is twice as fast, and without them up to thirty times slower. TensorFlow uses them through
    oneDNN, which is on by default only in its Linux builds.
    """
    return "bfloat16" if sys.platform == "linux" and "avx512_bf16" in archspec.cpu.host() else "float32"
