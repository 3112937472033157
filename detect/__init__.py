"""Find the image mark: with the secret, or with a detector that can be published.

The public detector's names are imported on first use, since `find_mark` needs no TensorFlow.
"""

from typing import TYPE_CHECKING

from detect.finding import Finding, find_mark
from stitchmark.lazy import lazy_exports

if TYPE_CHECKING:
    from detect.public.detector import PublicDetector, PublicFinding
    from detect.public.distilling import distil, recalibrate
    from detect.public.student import Schooling

__all__ = ["Finding", "PublicDetector", "PublicFinding", "Schooling", "distil", "find_mark", "recalibrate"]
__getattr__ = lazy_exports(
    __name__,
    **{
        "public.detector": ["PublicDetector", "PublicFinding"],
        "public.distilling": ["distil", "recalibrate"],
        "public.student": ["Schooling"],
    },
)
