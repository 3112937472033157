"""Find the image mark."""

from detect.finding import Finding, find_mark

__all__ = ["Finding", "find_mark"]
