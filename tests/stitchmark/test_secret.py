import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from places import FIXTURES

from stitchmark import InputError, Secret

STORED = FIXTURES / "secret-v1.json"


def test_a_secret_is_private_and_never_replaced(tmp_path):
    secret = Secret.create()
    secret.save(path := tmp_path / "secret")
    assert path.stat().st_mode & 0o777 == 0o600 and Secret.load(path) == secret != Secret.create()
    assert secret.current.material.hex() not in repr(secret) and repr(secret.current.material) not in repr(
        secret
    )
    with pytest.raises(InputError, match="already exists"):
        Secret.create().save(path)
    assert Secret.load(path) == secret


def test_racing_rotations_keep_every_key(tmp_path):
    first = Secret.create()
    first.save(path := tmp_path / "secret")
    (link := tmp_path / "link").symlink_to(path)
    with ThreadPoolExecutor(4) as pool:
        added = {secret.current for secret in pool.map(Secret.rotate, [path, link] * 6)}
    assert set(Secret.load(path).keys) == added | {first.current} and len(added) == 12
    assert path.stat().st_mode & 0o777 == 0o600 and link.is_symlink()


def test_a_secret_saved_by_a_windows_editor_still_opens(tmp_path):
    (path := tmp_path / "secret").write_text(STORED.read_text(), "utf-8-sig", newline="\r\n")
    assert Secret.load(path) == Secret.load(STORED)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (path := tmp_path / "secret").write_text(json.dumps({"format": "stitchmark-secret", "version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Secret.load(path)


@given(place=st.integers(0, len(STORED.read_bytes()) - 1), junk=st.binary(min_size=1, max_size=3))
def test_damage_is_refused_without_quoting_a_key(place, junk, tmp_path_factory):
    content, keys = STORED.read_bytes(), [key.material for key in Secret.load(STORED).keys]
    (path := tmp_path_factory.mktemp("secret") / "damaged").write_bytes(
        content[:place] + junk + content[place + 1 :]
    )
    try:
        assert [key.material for key in Secret.load(path).keys] == keys
    except InputError as error:
        assert error.__cause__ is None and not any(key.hex()[:12] in str(error) for key in keys)
