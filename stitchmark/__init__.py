"""What the four parts share. `load` brings in TensorFlow, so it is imported on first use."""

from typing import TYPE_CHECKING

from stitchmark.errors import InputError, StitchmarkError, SuspectError
from stitchmark.lazy import lazy_exports

if TYPE_CHECKING:
    from stitchmark.data import load, sample_path
    from stitchmark.export import export_classifier
    from stitchmark.metrics import lpips, psnr, ssim
    from stitchmark.secret import Secret

__all__ = [
    "InputError",
    "Secret",
    "StitchmarkError",
    "SuspectError",
    "export_classifier",
    "load",
    "lpips",
    "psnr",
    "sample_path",
    "ssim",
]
__getattr__ = lazy_exports(
    __name__,
    data=["load", "sample_path"],
    export=["export_classifier"],
    metrics=["lpips", "psnr", "ssim"],
    secret=["Secret"],
)
