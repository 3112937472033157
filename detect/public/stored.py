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

MAX_FACTS_BYTES, MAX_ARRAY_BYTES = 2**20, 2**27
Share = Annotated[float, pydantic.Field(ge=0, le=1)]


class Facts(Versioned):
    """What the card says.

    Attributes:
        key: The fingerprint of the one key whose mark it finds.
        trained_on: Short digests of the training images, which a recalibration must leave out.
        found: By edit, the share of `measured_on` marked images that was found at `measured_at`.
    """

    format: str = "stitchmark-detector"
    version: int = 1
    key: Annotated[str, pydantic.StringConstraints(pattern="^[0-9a-f]{16}$")]
    trained_on: tuple[str, ...] = ()
    measured_on: int = 0
    measured_at: Share = 0
    found: dict[str, Share] = pydantic.Field(default_factory=dict)


def weight_arrays(student: keras.Model) -> dict[str, np.ndarray]:
    """Named by layer, in half precision, which halves the download."""
    return {name: weight.numpy().astype(np.float16) for name, weight in _named(student).items()}


def set_weights(student: keras.Model, arrays: dict[str, np.ndarray]) -> None:
    for name, weight in _named(student).items():
        array = arrays.get(name)
        if array is None or array.shape != weight.shape or not np.isfinite(array).all():
            raise InputError(f"The detector's weight {name} is missing or damaged.")
        weight.assign(array.astype(np.float32))


def _named(student: keras.Model) -> dict[str, keras.Variable]:
    return {f"{layer.name}.{weight.name}": weight for layer in student.layers for weight in layer.weights}


def write(folder: Path, facts: Facts, arrays: dict[str, np.ndarray]) -> None:
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    write_file(folder / "detector.npz", packed.getvalue())
    write_file(folder / "detector.json", facts.encoded())


def read(folder: Path) -> tuple[Facts, dict[str, np.ndarray]]:
    if not all((folder / name).is_file() for name in ("detector.json", "detector.npz")):
        raise InputError(f"{folder} is not a detector: it needs detector.json and detector.npz.")
    facts = read_versioned(folder / "detector.json", [Facts], MAX_FACTS_BYTES)
    try:
        return facts, _arrays(folder / "detector.npz")
    # NumPy and zipfile raise a dozen unrelated types on damaged input.
    except Exception as error:
        raise InputError(f"The detector in {folder} is damaged. Download it again.") from error


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARRAY_BYTES:
            raise ValueError("too large")
    with np.load(path) as arrays:
        return {name: array.astype(np.float32, casting="same_kind") for name, array in arrays.items()}
