"""`ganmark.mark` as one TensorFlow graph, for a server that runs neither Python nor OpenCV."""

from ganmark.serving.marker import export_marker

__all__ = ["export_marker"]
