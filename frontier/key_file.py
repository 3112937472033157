"""Key files: safetensors arrays under a JSON header. docs/formats.md describes them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import safetensors.numpy

from frontier.value_range import ValueRange
from stitchmark.atomic import write_file
from stitchmark.errors import InputError

FORMAT = "stitchmark-key"
VERSION = 1
MAX_BYTES = 4 * 2**30
_ARRAYS = ("stored", "labels", "pairs", "control_codes", "control_labels")


class _Header(pydantic.BaseModel):
    version: int
    fingerprint: str
    salt: str
    licensee: str | None
    low: list[float]
    high: list[float]


def write_key_fields(path: str | os.PathLike[str], fields: Mapping[str, Any], fingerprint: str) -> None:
    header = _Header(
        version=VERSION,
        fingerprint=fingerprint,
        salt=fields["salt"].hex(),
        licensee=fields["licensee"],
        **vars(fields["value_range"]),
    )
    arrays = {name: np.ascontiguousarray(fields[name]) for name in _ARRAYS if fields[name] is not None}
    write_file(path, safetensors.numpy.save(arrays, {FORMAT: header.model_dump_json()}), private=True)


def read_key_fields(path: str | os.PathLike[str]) -> tuple[dict[str, Any], str]:
    """The arguments of `Key`, and the fingerprint that they must have."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file.")
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a key file can be (4 GiB).")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = _Header.model_validate_json((file.metadata() or {})[FORMAT])
            arrays = {name: file.get_tensor(name) for name in set(_ARRAYS) & set(file.keys())}
        if header.version == VERSION:
            value_range = ValueRange.of(header.low, header.high)
            _check_arrays(value_range, **arrays)
            others = {
                "value_range": value_range,
                "salt": bytes.fromhex(header.salt),
                "licensee": header.licensee,
            }
            return arrays | others, header.fingerprint
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a stitchmark model key, or is damaged.") from error
    raise InputError(
        f"{path} has key format {header.version}; this release reads {VERSION}. Upgrade stitchmark."
    )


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
        and stored.dtype in (np.uint8, np.float32)
        and labels.shape == stored.shape[:1]
        and control_codes.dtype == np.uint8
        and control_codes.shape[1:] == stored.shape[1:]
        and control_labels.shape == control_codes.shape[:1]
        and (pairs is None or pairs.shape == (len(labels), 2))
        and all(numbers.dtype == np.int64 and (numbers >= 0).all() for numbers in classes)
        and len(value_range.low) in (1, stored.shape[-1])
    ):
        raise ValueError("the arrays do not fit together")
