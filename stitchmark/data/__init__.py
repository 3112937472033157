"""One tf.data pipeline over every kind of source."""

from stitchmark.data.loader import UNLABELLED, MissingSplitError, Source, load, open_source, sample_path
from stitchmark.data.named import DownloadError
from stitchmark.data.singles import Single, singles

__all__ = [
    "UNLABELLED",
    "DownloadError",
    "MissingSplitError",
    "Single",
    "Source",
    "load",
    "open_source",
    "sample_path",
    "singles",
]
