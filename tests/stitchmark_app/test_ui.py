"""The page's server, without a browser."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from batch_tasks import files
from hypothesis import given
from hypothesis import strategies as st
from image_samples import picture, saved
from places import FIXTURES
from ui_server import inverting

pytest.importorskip("waitress", reason="needs the ui extra")
from stitchmark.errors import InputError
from stitchmark_app.batch import folder
from stitchmark_app.ui import shortcut
from stitchmark_app.ui.guard import ticket
from stitchmark_app.ui.originals import plain_name
from stitchmark_app.ui.protector import Protector
from stitchmark_app.ui.state import State
from stitchmark_app.ui.studio import Studio
from stitchmark_app.ui.web import create_app

OWN = "http://127.0.0.1:1"


class Page:
    def __init__(self, root):
        self.studio = Studio(root / "home")
        protector = Protector(self.studio, inverting)
        protector.start()
        self.client = create_app(self.studio, protector, lambda: None).test_client()
        self.ticket = ticket(self.studio.home, 1)
        self.url = OWN + self.client.get(self.ticket).location
        self.post("choose", json={"folder": str(root / "out")})

    def get(self, address, **options):
        return self.client.get(self.url + address, **options)

    def post(self, address, **options):
        return self.client.post(self.url + address, **options)

    def protect(self, name, seed=0):
        self.post("add", query_string={"name": name}, data=saved(picture(seed=seed), "PNG"))
        self.post("start")
        with self.studio.changed:
            assert self.studio.changed.wait_for(lambda: not self.studio.queue, 30)
        return self.studio.state.works[-1].id


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Page(tmp_path)


def test_only_the_pages_own_requests_are_answered(page):
    assert page.post("backup", headers={"Origin": OWN, "Sec-Fetch-Site": "same-origin"}).status_code == 200
    refused = [
        page.client.get(page.ticket),
        page.client.get(f"{OWN}/"),
        page.client.post(f"{OWN}/guess/backup"),
        page.client.get(f"{OWN}/é/static/page.js"),
        page.client.post(page.url.replace("127.0.0.1", "rebound.example") + "backup"),
        page.post("backup", headers={"Origin": "http://127.0.0.1:2"}),
        page.post("backup", headers={"Origin": "null"}),
        page.get("state", headers={"Sec-Fetch-Site": "cross-site"}),
        page.get("backup"),
        page.get("quit"),
    ]
    assert all(400 <= response.status_code < 500 for response in refused)
    assert "frame-ancestors 'none'" in page.get("").headers["Content-Security-Policy"]


def test_no_file_is_served_but_its_own_results(page):
    work = page.protect("../../a.png")
    assert page.get(f"works/{work}/download").data == files(Path("out"))["a.png"]
    Path("out/a.png").unlink()
    Path("out/a.png").symlink_to(page.studio.keyring.file.path)
    for address in [f"works/{work}/download", f"works/{work}/after", "works/../before", "static/../web.py"]:
        assert page.get(address).status_code in (400, 404), address
    assert page.studio.keyring.file.path.stat().st_mode & 0o077 == 0


@given(st.text(st.sampled_from("./\\ a山\0\n\udce9:"), max_size=300))
def test_any_name_becomes_one_visible_file_name(sent):
    name = plain_name(sent)
    assert Path(name).name == name and not name.startswith(".") and 0 < len(name.encode()) < 240


def test_another_picture_of_the_same_name_never_replaces_a_result(page):
    for seed in (0, 1, 0):
        page.post("remove", query_string={"id": page.protect("a.png", seed)})
    assert sorted(files(Path("out"))) == ["a (2).png", "a.png"]
    assert Path("worked").read_text() == "xx" and not files(Path("home/originals"))


def test_changed_choices_are_redone_in_place(page):
    page.protect("a.png")
    state = page.post("choose", json={"folder": str(Path("out").absolute()), "strength": "light"}).json
    assert state["pending"] == 1 and "earlier settings" in state["works"][0]["text"]
    page.protect("a.png")
    assert list(files(Path("out"))) == ["a.png"] and Path("worked").read_text() == "xx"


@pytest.mark.parametrize(
    "choice", [{"folder": "out"}, {"folder": "HOME/x"}, {"folder": __file__}, {"effort": 9}]
)
def test_choices_that_cannot_work_are_refused(page, choice):
    before = page.get("state").json["choices"]
    choice = {name: str(value).replace("HOME", str(page.studio.home)) for name, value in choice.items()}
    assert page.post("choose", json=choice).json["error"]
    assert page.get("state").json["choices"] == before


def test_a_full_disk_stops_the_queue_and_says_so(page, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(folder, "write_file", full)
    page.protect("a.png")
    state = page.get("state").json
    assert "disk is full" in state["problem"] and state["pending"] == 1 and not files(Path("out"))


def test_a_stored_list_is_still_read_and_a_newer_one_is_refused(tmp_path):
    stored = FIXTURES / "page-v1.json"
    [work] = State.load(stored).works
    assert work.queued and work.made_with[0].effort == "fast" and work.place.name == "a.png"
    (newer := tmp_path / "state.json").write_text(stored.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="newer stitchmark"):
        State.load(newer)


@pytest.mark.skipif(not shutil.which("gio"), reason="needs gio, which starts desktop files as GNOME does")
def test_the_shortcut_starts_the_command_with_its_arguments_as_text(tmp_path, monkeypatch):
    python = tmp_path / "my $HOME `a` 'b' \"c\" \\d" / "python"
    python.parent.mkdir()
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(shortcut.platformdirs, "user_desktop_path", lambda: tmp_path)
    path = shortcut.write_shortcut(["--home=100%f; a"])
    assert os.access(path, os.X_OK)
    started = subprocess.run(["gio", "launch", path], capture_output=True, text=True, check=True)
    assert started.stdout.splitlines() == ["-P", "-m", "stitchmark_app.main", "ui", "--home=100%f; a"]
