"""An invisible, secret-keyed image mark from a GAN, refined with FGSM.

Names are imported on first use, so that `detect` reads the mark's format without loading TensorFlow.
"""

from typing import TYPE_CHECKING

from stitchmark.lazy import lazy_exports
from stitchmark.metrics import lpips, psnr, ssim

if TYPE_CHECKING:
    from ganmark.generator import Generator
    from ganmark.marking import AlreadyMarkedError, MarkedFile, mark, mark_file
    from ganmark.shielding.calls import licence_for, shield, unshield, write_shielded, write_unshielded
    from ganmark.shielding.check import check_shield
    from ganmark.shielding.licence import Licence
    from ganmark.training import PAPER, TrainingSettings, train_generator
    from ganmark.viewer import max_probability_shift, probability_shift

__all__ = [
    "PAPER",
    "AlreadyMarkedError",
    "Generator",
    "Licence",
    "MarkedFile",
    "TrainingSettings",
    "check_shield",
    "licence_for",
    "lpips",
    "mark",
    "mark_file",
    "max_probability_shift",
    "probability_shift",
    "psnr",
    "shield",
    "ssim",
    "train_generator",
    "unshield",
    "write_shielded",
    "write_unshielded",
]
__getattr__ = lazy_exports(
    __name__,
    generator=["Generator"],
    marking=["AlreadyMarkedError", "MarkedFile", "mark", "mark_file"],
    training=["PAPER", "TrainingSettings", "train_generator"],
    viewer=["max_probability_shift", "probability_shift"],
    **{
        "shielding.calls": ["licence_for", "shield", "unshield", "write_shielded", "write_unshielded"],
        "shielding.check": ["check_shield"],
        "shielding.licence": ["Licence"],
    },
)
