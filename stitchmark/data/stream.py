"""Any source one image at a time, each at its own size."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stitchmark.data.arrays import SCALE_SAMPLE, Arrays, Npz, white_of
from stitchmark.data.folders import ImageFolder, read_named
from stitchmark.data.named import NamedDataset
from stitchmark.data.source import Source, opened
from stitchmark.errors import InputError


class Example(NamedTuple):
    """One image of a data set.

    Attributes:
        pixels: uint8 H×W, H×W×3 or H×W×4.
        label: Its class, or -1.
        file: Where it lies, for a folder's images.
    """

    pixels: np.ndarray
    label: int
    file: Path | None = None


Single = Example


def singles(source: Source, split: str = "train") -> Iterator[Example]:
    """Stream a data set's images. Folders, arrays and .npz files need no TensorFlow for it.

    Args:
        source: Anything that `load` takes.
        split: As for `load`.

    Returns:
        The examples in the source's order, each at its own size.

    Raises:
        InputError: The source cannot be read, or has no such split.

    >>> next(singles(stitchmark.sample_path())).pixels.shape
    (28, 28)
    """
    data = opened(source)
    if isinstance(data, ImageFolder):
        return (Example(read_named(file), label, file) for file, label in list(data.images(split)))
    if isinstance(data, Npz | Arrays):
        images, labels = data.arrays(split) if isinstance(data, Npz) else data
        cuts = (slice(start, start + SCALE_SAMPLE) for start in range(0, len(images), SCALE_SAMPLE))
        return _unbatched(((images[cut], labels[cut]) for cut in cuts), white_of(images[:SCALE_SAMPLE]))

    from stitchmark.data.loader import full_scale, open_source

    dataset = data.examples(split) if isinstance(data, NamedDataset) else data
    batches = open_source(dataset, batch_size=256)
    if not batches.element_spec[0].shape[1:].is_fully_defined():
        batches = open_source(dataset, batch_size=1)
    return _unbatched(batches.as_numpy_iterator(), full_scale(batches))


def _unbatched(batches: Iterable[tuple[np.ndarray, np.ndarray]], white: float) -> Iterator[Example]:
    for images, labels in batches:
        if images.ndim not in (3, 4):
            raise InputError(f"Images must be H×W or H×W×C, but a batch has shape {images.shape}.")
        # A copy either way, so that whoever changes an example leaves the user's array alone.
        pixels = images.copy() if images.dtype == np.uint8 else np.rint(images * np.float32(255 / white))
        pixels = pixels.clip(0, 255).astype(np.uint8, copy=False)
        yield from map(
            Example, pixels[..., 0] if pixels.shape[3:] == (1,) else pixels, labels.tolist(), strict=True
        )
