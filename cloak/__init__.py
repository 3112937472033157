"""Hide an artwork's style from image generators, within a budget of visible change.

Names are imported on first use, so that reading `Settings` or `EFFORTS` does not load TensorFlow.
"""

from typing import TYPE_CHECKING

from stitchmark.lazy import lazy_exports

if TYPE_CHECKING:
    from cloak.cloaking import Cloaked, CloakedFile, apply, apply_file, load_models, measure
    from cloak.encoders import Encoder
    from cloak.evidence import Evidence
    from cloak.portfolio import portfolio_style
    from cloak.report import ReportEntry, report_page
    from cloak.settings import EFFORTS, Effort, Settings
    from cloak.styles import STYLES, Style, choose_style

__all__ = [
    "EFFORTS",
    "STYLES",
    "Cloaked",
    "CloakedFile",
    "Effort",
    "Encoder",
    "Evidence",
    "ReportEntry",
    "Settings",
    "Style",
    "apply",
    "apply_file",
    "choose_style",
    "load_models",
    "measure",
    "portfolio_style",
    "report_page",
]
__getattr__ = lazy_exports(
    __name__,
    cloaking=["Cloaked", "CloakedFile", "apply", "apply_file", "load_models", "measure"],
    encoders=["Encoder"],
    evidence=["Evidence"],
    portfolio=["portfolio_style"],
    report=["ReportEntry", "report_page"],
    settings=["EFFORTS", "Effort", "Settings"],
    styles=["STYLES", "Style", "choose_style"],
)
