"""The layers that a caller can choose from."""

from collections.abc import Collection

from cloak.settings import DEFAULT_BUDGET
from stitchmark.errors import InputError

LAYERS = ("cloak", "mark", "tag")
# About what the mark costs on a painting. Out of the cloak's budget, that would leave it too weak to take.
MARK_LPIPS = 0.02


def checked_layers(layers: Collection[str], message: int | None = None) -> tuple[str, ...]:
    """`layers` in the order of `LAYERS`, which is the order that they are applied in."""
    if isinstance(layers, str) or not layers or not set(layers) <= set(LAYERS):
        raise InputError(f"The layers are a list of one or more of {', '.join(LAYERS)}, but got {layers!r}.")
    if message is not None and "mark" not in layers:
        raise InputError("Only the mark can carry a message. Add it to the layers, or leave the message out.")
    return tuple(layer for layer in LAYERS if layer in layers)


def budget_for(layers: Collection[str], cloak_alone: float = DEFAULT_BUDGET) -> float:
    """The LPIPS that cloak and mark may cost together, unless the caller names a budget."""
    return round(cloak_alone + MARK_LPIPS * ("mark" in layers), 3)
