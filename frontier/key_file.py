"""Key files: safetensors arrays under a JSON header. docs/formats.md describes them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.value_range import ValueRange
from stitchmark.versioned import Versioned, parse_versioned

FORMAT = "stitchmark-key"
VERSION = 2
MAX_BYTES = 4 * 2**30
_ARRAYS = ("stored", "labels", "pairs", "control_codes", "control_labels")


class _Version1(Versioned):
    format: str = FORMAT
    version: int = 1
    fingerprint: str
    salt: str
    licensee: str | None
    low: list[float]
    high: list[float]


class _Version2(_Version1):
    version: int = 2
    class_names: tuple[str, ...]


_VERSIONS = (_Version1, _Version2)


def write_key_fields(path: str | os.PathLike[str], fields: Mapping[str, Any], fingerprint: str) -> None:
    """A key keeps the version that it was made in, and so its fingerprint."""
    named = {
        **fields,
        **vars(fields["value_range"]),
        "fingerprint": fingerprint,
        "salt": fields["salt"].hex(),
    }
    header = _VERSIONS[fields["version"] - 1].model_validate(named)
    arrays = {name: np.ascontiguousarray(fields[name]) for name in _ARRAYS if fields[name] is not None}
    write_file(path, safetensors.numpy.save(arrays, {FORMAT: header.model_dump_json()}), private=True)


def read_key_fields(path: str | os.PathLike[str]) -> tuple[dict[str, Any], str]:
    """The arguments of `Key`, and the fingerprint that they must have."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file.")
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a key file can be (4 GiB).")
    damaged = InputError(f"{path} is not a stitchmark model key, or is damaged.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[FORMAT]
            arrays = {name: file.get_tensor(name) for name in set(_ARRAYS) & set(file.keys())}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    header = parse_versioned(text, _VERSIONS, path)
    try:
        value_range, salt = ValueRange.of(header.low, header.high), bytes.fromhex(header.salt)
        _check_arrays(value_range, **arrays)
    except (TypeError, ValueError) as error:
        raise damaged from error
    named = header.model_dump(include={"version", "licensee", "class_names"})
    return arrays | named | {"value_range": value_range, "salt": salt}, header.fingerprint


def _check_arrays(
    value_range: ValueRange,
    stored: np.ndarray,
    labels: np.ndarray,
    control_codes: np.ndarray,
    control_labels: np.ndarray,
    pairs: np.ndarray | None = None,
) -> None:
    classes = [labels, control_labels] + ([] if pairs is None else [pairs])
    if not (
        stored.ndim >= 2
        and stored.size
        and all(rows.dtype in (np.uint8, np.float32) for rows in (stored, control_codes))
        and labels.shape == stored.shape[:1]
        and control_codes.shape[1:] == stored.shape[1:]
        and control_labels.shape == control_codes.shape[:1]
        and (pairs is None or pairs.shape == (len(labels), 2))
        and all(numbers.dtype == np.int64 and (numbers >= 0).all() for numbers in classes)
        and len(value_range.low) in (1, stored.shape[-1])
    ):
        raise ValueError("the arrays do not fit together")
