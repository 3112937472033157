"""One tf.data pipeline over every kind of source."""

from stitchmark.data.loader import UNLABELLED, MissingSplitError, Source, load, open_source, sample_path
from stitchmark.data.named import DownloadError

__all__ = ["UNLABELLED", "DownloadError", "MissingSplitError", "Source", "load", "open_source", "sample_path"]
