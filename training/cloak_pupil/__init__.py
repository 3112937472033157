"""Rebuild cloak/networks/pupil.safetensors. It takes one core about a quarter of an hour.

    python -m training.cloak_pupil.lessons DATA WALLPAPERS
    python -m training.cloak_pupil.fit

The first records what SDXL's encoder makes of made-up works, and the second teaches that to the pupil. The
shipped weights were fitted with `KERAS_BACKEND=torch`, which is twice as fast at that on a CPU.
"""

from pathlib import Path

LESSONS = Path(__file__).parents[1] / "cache" / "sdxl"
