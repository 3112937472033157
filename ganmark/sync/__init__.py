"""Lay a copy back on the mark's grid, by the sync waves.

Nothing here looks at the signs that a verdict rests on, so every alignment is independent of them.
"""

from ganmark.sync.crops import aligned

__all__ = ["aligned"]
