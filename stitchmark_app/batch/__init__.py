"""Run one function over files and folders: `transform` writes a file for each, `inspect` only reads."""

from stitchmark_app.batch.inspecting import Tally, inspect
from stitchmark_app.batch.transforming import Outcome, transform

__all__ = ["Outcome", "Tally", "inspect", "transform"]
