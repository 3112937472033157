"""The layers that a caller can choose from."""

from collections.abc import Collection

from stitchmark.errors import InputError

LAYERS = ("cloak", "mark", "tag")


def checked_layers(layers: Collection[str], message: int | None = None) -> tuple[str, ...]:
    """`layers` in the order of `LAYERS`, which is the order that they are applied in."""
    if isinstance(layers, str) or not layers or not set(layers) <= set(LAYERS):
        raise InputError(f"The layers are a list of one or more of {', '.join(LAYERS)}, but got {layers!r}.")
    if message is not None and "mark" not in layers:
        raise InputError("Only the mark can carry a message. Add it to the layers, or leave the message out.")
    return tuple(layer for layer in LAYERS if layer in layers)
