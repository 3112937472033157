"""The JSON behind `--label-map`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from stitchmark.errors import InputError

MAX_BYTES = 16 * 2**20


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for label, count in Counter(label for label, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the label {label!r} appears {count} times")
    return dict(pairs)


def read_label_map(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than a label map can be (16 MiB).")
    return parse_label_map(content, str(path))


def parse_label_map(content: str | bytes, source: str) -> dict[str, Any]:
    rule = f'{source} must be JSON such as {{"cat": 3, "dog": 5}}'
    try:
        label_map = json.loads(content, object_pairs_hook=_each_once)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{rule}: {error}.") from error
    if not isinstance(label_map, dict):
        raise InputError(f"{rule}, with each of the suspect's labels and your class for it.")
    return label_map
