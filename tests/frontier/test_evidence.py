import json

import numpy as np
import pytest
from drawn_keys import drawn_key, innocent, stolen
from places import FIXTURES

import frontier
from stitchmark import InputError
from stitchmark.value_range import CONVENTIONS

KEY, OTHER = drawn_key(), drawn_key(b"other")
NAMES = np.array(["cat", "<b>dog</b>"])


def write(tmp_path, suspect=None, keys=KEY, **options):
    verdict = frontier.verify(suspect or stolen(KEY), keys, **options)
    return verdict, *frontier.write_evidence(verdict, tmp_path / "case")


def test_the_report_names_its_kind_and_holds_nothing_of_the_key(tmp_path):
    _, report, page = write(tmp_path)
    assert frontier.read_evidence(report)["kind"] == "third-party"
    assert "standard for a third party" in page.read_text() and KEY.fingerprint in page.read_text()
    assert KEY.salt.hex() not in report.read_text() + page.read_text() and report.stat().st_size < 2000
    assert (tmp_path / "case.transcript").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="already exists"):
        write(tmp_path)
    _, report, page = write(tmp_path / "short", early_stop=True)
    assert frontier.read_evidence(report)["kind"] == "owner" and "owner only" in page.read_text()


def test_text_stays_text(tmp_path):
    page = write(tmp_path, lambda x: NAMES[stolen(KEY)(x)], label_map={"cat": 0, NAMES[1]: 1})[2].read_text()
    assert "&lt;b&gt;dog" in page and "<b>" not in page


def picky(images):
    if images.max() > 3:
        raise ValueError("too bright")
    return innocent(images)


@pytest.mark.parametrize(
    ("suspect", "keys", "options"),
    [
        (stolen(KEY), KEY, {"early_stop": True}),
        (stolen(KEY, CONVENTIONS["caffe"], "bgr"), [OTHER, KEY], {"third_party": True}),
        (lambda x: NAMES[stolen(KEY)(x)], KEY, {}),
        (lambda x: np.eye(5)[stolen(KEY)(x) + 2], KEY, {"input_size": (4, 5)}),
        (picky, KEY, {}),
        (innocent, (KEY.inputs(), KEY.labels), {}),
    ],
    ids=["early", "searched", "names", "embeddings", "refusals", "pairs"],
)
def test_the_transcript_gives_the_verdict_again_offline(suspect, keys, options, tmp_path):
    verdict, report, _ = write(tmp_path, suspect, keys, **options)
    assert frontier.check_evidence(report, keys[::-1] if isinstance(keys, list) else keys) == verdict


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report.update(kind="third-party"),
        lambda report: report["verdict"].update(success=True),
        lambda report: report["verdict"].update(p_value=1e-40),
        lambda report: report["settings"].update(threshold=0.5),
        lambda report: report["suspect"].update(address="another.keras"),
        lambda report: report.update(checked_at="2020-01-01T00:00:00+00:00"),
    ],
)
def test_an_altered_report_is_refused(change, tmp_path):
    path = write(tmp_path, innocent)[1]
    change(report := json.loads(path.read_text()))
    path.write_text(json.dumps(report))
    with pytest.raises(InputError, match=r"was altered.*not verified"):
        frontier.check_evidence(path, KEY)


def test_another_key_or_transcript_is_refused(tmp_path):
    report = write(tmp_path)[1]
    with pytest.raises(InputError, match=KEY.fingerprint):
        frontier.check_evidence(report, OTHER)
    (tmp_path / "case.transcript").write_text("{}")
    with pytest.raises(InputError, match="digest differs"):
        frontier.check_evidence(report, KEY)


def test_a_version_1_report_opens_whole():
    path = FIXTURES / "evidence-v1.json"
    assert frontier.read_evidence(path) == json.loads(path.read_text())
    with pytest.raises(InputError, match=r"version 1 report \(verdict: third-party.*no transcript"):
        frontier.check_evidence(path, KEY)


def test_a_version_2_report_still_checks():
    verdict = frontier.check_evidence(
        FIXTURES / "evidence-v2.json", frontier.Key.load(FIXTURES / "model-v1.key")
    )
    assert verdict["third_party"] and verdict["input_range"] == [-1, 1]
