from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from places import FIXTURES
from small_models import DATA, marked, trained

import frontier
from stitchmark import InputError

FINGERPRINTS = {
    1: "707ddcb139267620cd2871313d54bc2e86be7ffd934ccfa1c8cd977d135fd795",
    2: "1bc796e18a338a26daab1af9cdfca6e7ed25c22a2f293ac1d3904b1fe5e48a18",
}


def test_a_saved_key_is_private_and_never_replaced(tmp_path):
    model, key = marked()
    for name, saved in [("drawn", key), ("lists", frontier.Key.from_pairs((key.inputs(), key.labels), DATA))]:
        saved.save(path := tmp_path / name)
        assert path.stat().st_mode & 0o777 == 0o600
        verdicts = [frontier.verify(model, one) for one in (saved, frontier.Key.load(path))]
        assert verdicts[0]["p_value"] == verdicts[1]["p_value"] < 1e-30
        with pytest.raises(InputError, match="already exists"):
            saved.save(path)


@pytest.mark.parametrize("version", FINGERPRINTS)
def test_every_format_opens_whole_and_keeps_its_fingerprint_when_saved_again(version, tmp_path):
    frontier.Key.load(FIXTURES / f"model-v{version}.key").save(tmp_path / "again.key")
    key = frontier.Key.load(tmp_path / "again.key")
    assert (key.fingerprint, key.version, key.licensee) == (FINGERPRINTS[version], version, "Åsa")
    assert key.check_draw() and len(key) == 128 and key.control_inputs().dtype == np.float32
    assert key.class_names == {1: (), 2: ("ham", "späm")}[version]


def test_the_draw_covers_the_class_names_and_the_version():
    key = frontier.Key.load(FIXTURES / "model-v2.key")
    for change in ({"class_names": key.class_names[::-1]}, {"version": 1}):
        with pytest.raises(InputError, match="altered or forged"):
            replace(key, **change).check_draw()


def test_controls_are_right_typical_and_balanced_in_any_first_part():
    key = marked()[1]
    ranked = np.sort(logits := trained()(key.control_inputs()), 1)
    assert (np.argmax(logits, 1) == key.control_labels).all()
    assert set(np.bincount(key.control_labels[:60])) == {6}
    assert np.mean(ranked[:, -1] - ranked[:, -2] < 2) > 0.1


@given(data=st.data(), version=st.sampled_from([1, 2]))
def test_a_damaged_key_file_is_refused_or_harmless(data, version, tmp_path_factory):
    content = bytearray((FIXTURES / f"model-v{version}.key").read_bytes())
    place = data.draw(st.integers(0, 700) | st.integers(0, len(content) - 1))
    content[place:] = data.draw(st.sampled_from([b"", bytes([content[place] ^ 1]) + content[place + 1 :]]))
    (path := tmp_path_factory.mktemp("key") / "damaged").write_bytes(content)
    try:
        fingerprint = frontier.Key.load(path).fingerprint
    except InputError:
        return
    assert fingerprint == FINGERPRINTS[version]
