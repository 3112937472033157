"""A detector's two files, `detector.json` and `detector.npz`. Neither holds code, so a stranger's is safe."""

import io
import zipfile
from pathlib import Path
from typing import Annotated

import keras
import numpy as np
import pydantic

from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.versioned import Versioned, read_versioned

MAX_CARD_BYTES, MAX_ARRAY_BYTES = 2**20, 2**27
CALIBRATION, CYCLES = "calibration", "cycles"
Share = Annotated[float, pydantic.Field(ge=0, le=1)]


class Card(Versioned):
    """What a detector says of itself.

    Attributes:
        key: The fingerprint of the one key whose mark it finds.
        trained_on: Short digests of the training images, which a recalibration must leave out.
        found: By edit, the share of `measured_on` marked images that was found at `measured_at`.
    """

    format: str = "stitchmark-detector"
    version: int = 2
    key: Annotated[str, pydantic.StringConstraints(pattern="^[0-9a-f]{16}$")]
    trained_on: tuple[str, ...] = ()
    measured_on: int = 0
    measured_at: Share = 0
    found: dict[str, Share] = pydantic.Field(default_factory=dict)


class _CardV1(Card):
    version: int = 1


def weight_arrays(student: keras.Model) -> dict[str, np.ndarray]:
    """Named by layer, in half precision, which halves the download."""
    return {name: weight.numpy().astype(np.float16) for name, weight in _named(student).items()}


def set_weights(student: keras.Model, arrays: dict[str, np.ndarray]) -> None:
    for name, weight in _named(student).items():
        weight.assign(checked_array(arrays, name, tuple(weight.shape)))


def checked_array(arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = arrays.get(name)
    if array is None or array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"The detector's array {name} is missing or damaged.")
    return array.astype(np.float32)


def _named(student: keras.Model) -> dict[str, keras.Variable]:
    return {f"{layer.name}.{weight.name}": weight for layer in student.layers for weight in layer.weights}


def write(folder: Path, card: Card, arrays: dict[str, np.ndarray], calibration: np.ndarray) -> None:
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays, **{CALIBRATION: calibration})
    write_file(folder / "detector.npz", packed.getvalue())
    write_file(folder / "detector.json", card.encoded())


def read(folder: Path) -> tuple[Card, dict[str, np.ndarray]]:
    if not all((folder / name).is_file() for name in ("detector.json", "detector.npz")):
        raise InputError(f"{folder} is not a detector: it needs detector.json and detector.npz.")
    card = read_versioned(folder / "detector.json", [_CardV1, Card], MAX_CARD_BYTES)
    try:
        return card, _arrays(folder / "detector.npz")
    # NumPy and zipfile raise a dozen unrelated types on damaged input.
    except Exception as error:
        raise InputError(f"The detector in {folder} is damaged. Download it again.") from error


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARRAY_BYTES:
            raise ValueError("too large")
    with np.load(path) as arrays:
        found = dict(arrays)
    if any(array.dtype.kind not in "if" for array in found.values()):
        raise ValueError("not numbers")
    return found
