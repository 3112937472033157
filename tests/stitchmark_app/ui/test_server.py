"""The page's server, without a browser."""

import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from batch_tasks import files
from hypothesis import given
from hypothesis import strategies as st
from image_samples import picture, saved
from places import FIXTURES
from ui_server import make_task

pytest.importorskip("waitress", reason="needs the ui extra")
from stitchmark.credentials import Credentials, Identity
from stitchmark.errors import InputError
from stitchmark.publication import Publication
from stitchmark_app.ui import shortcut, wording
from stitchmark_app.ui.guard import ticket
from stitchmark_app.ui.originals import plain_name
from stitchmark_app.ui.portfolio import Portfolio
from stitchmark_app.ui.queue_runner import QueueRunner
from stitchmark_app.ui.state import State
from stitchmark_app.ui.web import create_app

OWN = "http://127.0.0.1:1"


class Page:
    def __init__(self, root):
        self.portfolio = Portfolio(root / "home")
        runner = QueueRunner(self.portfolio, make_task)
        runner.start()
        self.client = create_app(self.portfolio, runner, lambda: None).test_client()
        self.ticket = ticket(self.portfolio.home, 1)
        self.url = OWN + self.client.get(self.ticket).location
        self.choices = {"folder": str(root / "out")}

    def get(self, address, **options):
        return self.client.get(self.url + address, **options)

    def post(self, address, **options):
        return self.client.post(self.url + address, **options)

    def protect(self, name, seed=0):
        self.post(
            "add", query_string={"name": name}, data=saved(np.tile(picture(seed=seed), (2, 1, 1)), "PNG")
        )
        self.post("start", json=self.choices)
        with self.portfolio.changed:
            assert self.portfolio.changed.wait_for(lambda: not self.portfolio.queue, 30)
        return self.portfolio.state.works[-1].id


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Page(tmp_path)


def test_only_the_pages_own_requests_are_answered(page):
    assert (
        page.post("secret/backup", headers={"Origin": OWN, "Sec-Fetch-Site": "same-origin"}).status_code
        == 200
    )
    refused = [
        page.client.get(page.ticket),
        page.client.get(f"{OWN}/"),
        page.client.post(f"{OWN}/guess/secret/backup"),
        page.client.get(f"{OWN}/é/static/page.js"),
        page.client.post(page.url.replace("127.0.0.1", "rebound.example") + "secret/backup"),
        page.post("secret/backup", headers={"Origin": "http://127.0.0.1:2"}),
        page.post("secret/backup", headers={"Origin": "null"}),
        page.get("state", headers={"Sec-Fetch-Site": "cross-site"}),
        page.get("secret/backup"),
        page.get("quit"),
    ]
    assert all(400 <= response.status_code < 500 for response in refused)
    assert "frame-ancestors 'none'" in page.get("").headers["Content-Security-Policy"]


def test_no_file_is_served_but_its_own_results(page):
    work = page.protect("../../a.png")
    assert page.post(f"works/{work}/download").data == files(Path("out"))["a.png"]
    Path("out/a.png").unlink()
    Path("out/a.png").symlink_to(page.portfolio.keyring.file.path)
    assert page.post(f"works/{work}/download").status_code == 400
    for address in [f"works/{work}/after", "works/../before", "static/../web.py"]:
        assert page.get(address).status_code in (400, 404), address
    assert page.portfolio.keyring.file.path.stat().st_mode & 0o077 == 0


@given(st.text(st.sampled_from("./\\ a山\0\n\udce9:"), max_size=300))
def test_any_name_becomes_one_visible_file_name(sent):
    name = plain_name(sent)
    assert Path(name).name == name and not name.startswith(".") and 0 < len(name.encode()) < 240


def test_another_picture_of_the_same_name_never_replaces_a_result(page):
    for seed in (0, 1, 0):
        page.post("remove", query_string={"id": page.protect("a.png", seed)})
    assert sorted(files(Path("out"))) == ["a (2).png", "a.png"]
    assert Path("worked").read_text() == "xx" and not files(Path("home/originals"))


def test_a_layer_that_is_added_is_done_in_place(page):
    page.choices["tag"] = False
    page.protect("a.png")
    page.choices["tag"] = True
    page.post("choose", json=page.choices)
    state = page.get("state").json
    assert state["pending"] == 1 and "It is not tagged yet." in state["works"][0]["lines"]
    page.protect("a.png")
    assert list(files(Path("out"))) == ["a.png"] and page.get("state").json["pending"] == 0


@pytest.mark.parametrize(
    "choice",
    [
        {"folder": "out"},
        {"folder": "HOME/x"},
        {"folder": __file__},
        {"effort": 9},
        {"folder": "~nobody-at-all/x"},
        {"folder": f"{__file__}/x"},
        {"folder": "s3://bucket/x"},
        {"folder": "/" + "x" * 5000},
        dict.fromkeys(["cloak", "mark", "tag"], False),
    ],
)
def test_choices_that_cannot_work_are_refused(page, choice):
    before = page.get("state").json["choices"]
    choice = {name: str(value).replace("HOME", str(page.portfolio.home)) for name, value in choice.items()}
    refusal = page.post("choose", json=choice)
    assert refusal.status_code == 400 and "Errno" not in refusal.json["error"]
    assert page.get("state").json["choices"] == before


def test_a_version_1_list_is_read_whole_and_a_newer_one_is_refused(tmp_path):
    stored = FIXTURES / "page-v1.json"
    state = State.load(stored)
    [work] = state.works
    assert (work.name, work.size, work.queued) == ("a.png", (96, 64), "anew")
    assert work.place == work.result.path == Path("/pictures/Protected/a.png")
    assert work.result.choices.effort == "fast" and state.backed_up == [work.result.key]
    assert state.choices.layers == ("cloak", "mark", "tag") and state.unused_key is None
    state.save(again := tmp_path / "again.json")
    assert State.load(again) == state == State.load(FIXTURES / "page-v2.json")
    (newer := tmp_path / "state.json").write_text(stored.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(InputError, match="Upgrade stitchmark"):
        State.load(newer)


def test_a_first_key_that_has_marked_outlives_an_import(page):
    first = page.get("state").json["keys"]
    page.protect("a.png")
    page.post("secret/import", data=(FIXTURES / "secret-v1.json").read_bytes())
    assert page.get("state").json["keys"][-1:] == first


def test_the_users_own_identity_signs_from_then_on(page):
    identity = Identity.create("Atelier Nord")
    page.portfolio.sign_with(identity)
    assert page.get("state").json["choices"]["signer"] == "Atelier Nord"
    assert page.portfolio.keyring.identity("Atelier Nord").load() == identity


def test_a_moved_mark_is_never_shown_as_found():
    fields = {"found": False, "transplanted": True, "data_mining": None}
    assert next(wording.verdict(fields, ["key"])) == "This does not show that the picture is yours."


def test_only_the_pages_own_signature_is_called_the_users(page):
    def said(content):
        return page.post("check", data=content).json["lines"][-1]

    def signed(identity):
        copy = Publication(saved(picture(), "PNG"), sign=identity)
        return copy.finish(copy.encode(copy.pixels)).content

    page.portfolio.sign_with(own := Identity.create("Atelier Nord"))
    assert said(signed(own)).startswith("You signed it as Atelier Nord")
    assert said(signed(Identity.create("Atelier Nord"))).endswith("Anyone can sign in any name.")


def test_credentials_that_were_not_checked_are_not_called_changed():
    fields = dict.fromkeys(["found", "transplanted", "too_small", "too_damaged", "data_mining"])
    linked = asdict(Credentials(problem="they are kept at a web address"))
    *_, line = wording.verdict(fields | {"credentials": linked}, ["key"])
    assert line == "Its Content Credentials were not checked: they are kept at a web address."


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
