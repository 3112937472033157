import json

import pytest

from stitchmark import InputError
from stitchmark_app.label_map import MAX_BYTES, read_label_map

NAMES = {"chaton": 3, "éléphant": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_saved_by_any_editor_reads_alike(encoding, tmp_path):
    path = tmp_path / "map.json"
    path.write_text(json.dumps(NAMES, ensure_ascii=False, indent=2), encoding, newline="\r\n")
    assert read_label_map(path) == NAMES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"cat": 3, "cat": 5}', "'cat' appears 2 times"),
        (b'{"cat": 3,\n}', "trailing comma.*line 1"),
        (b"null", "your class for it"),
        (b'["cat", "dog"]', "your class for it"),
        (b"[" * 100_000, "must be JSON"),
        (bytes(MAX_BYTES + 1), "16 MiB"),
    ],
    ids=["repeat", "comma", "null", "list", "deep", "huge"],
)
def test_an_unusable_map_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "map.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_label_map(tmp_path / "map.json")
