"""Rebuild cloak/networks/sd.safetensors and sdxl.safetensors. Each takes one core about a quarter of an hour.

    python -m training.cloak_sketch.lessons sdxl DATA WALLPAPERS
    python -m training.cloak_sketch.fit sdxl

The first records what the real encoder makes of made-up works, and the second teaches that to its sketch. The
shipped weights were fitted with `KERAS_BACKEND=torch`, which is twice as fast at that on a CPU.
"""

from pathlib import Path

LESSONS = Path(__file__).parents[1] / "cache"
