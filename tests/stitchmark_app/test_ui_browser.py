"""The page in headless Chromium."""

import base64
import http.server
import io
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from batch_tasks import files
from image_samples import picture, saved
from PIL import Image
from places import FIXTURES
from playwright.sync_api import expect, sync_playwright
from ui_server import started

from stitchmark.imagefile import read_pixels
from stitchmark.secret import Secret

pytest.importorskip("waitress", reason="needs the ui extra")
HOSTILE = "<img src=x onerror=alert(1)>山.png"
PICTURES = [picture(seed=seed) for seed in range(3)]
DROP = """(zone, [name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def drop(page, zone, name, content):
    page.locator(zone).evaluate(DROP, [name, base64.b64encode(content).decode()])


def button(scope, name):
    return scope.get_by_role("button", name=name)


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return Path(download.value.path())


def colour_at(page, share):
    shot = Image.open(io.BytesIO(page.locator("#frame").screenshot())).convert("RGB")
    return np.array(shot.getpixel((round(share * shot.width), shot.height // 2)))


def test_an_artist_previews_cancels_protects_and_compares(browser, tmp_path):
    out, page = tmp_path / "my works", browser.new_page(viewport={"width": 1280, "height": 900})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", complaints.append)
    page.on("pageerror", complaints.append)
    with started(tmp_path) as (process, address):
        page.goto(address)
        expect(page.locator("#key")).not_to_be_empty()
        drop(page, "#drop-works", HOSTILE, saved(PICTURES[0], "PNG"))
        uploads = [("a.png", saved(PICTURES[1], "PNG")), ("a.png", saved(PICTURES[2], "PNG"))]
        uploads += [("blank.png", saved(np.zeros((64, 64), np.uint8), "PNG")), ("<b>notes.txt", b"text")]
        page.set_input_files(
            "#works-input", [{"name": n, "mimeType": "x/y", "buffer": b} for n, b in uploads]
        )
        expect(page.locator("#notices")).to_contain_text("<b>notes.txt: This is not a JPEG")
        rows = page.locator("#works li")
        expect(rows.locator("strong")).to_have_text([HOSTILE, "a.png", "a.png", "blank.png"])
        expect(page.locator("#time")).to_contain_text("in all")
        normal = page.locator("#time").inner_text()
        page.select_option("#effort", "best")
        expect(page.locator("#time")).not_to_have_text(normal)
        page.select_option("#strength", "strong")
        page.fill("#folder", str(out))

        button(rows.first, "Try this one").click()
        expect(page.locator("#compared")).to_have_text(HOSTILE)
        assert list(files(out)) == [HOSTILE]
        expect(page.locator("#after")).to_have_js_property("naturalWidth", 96)
        expect(page.locator("#before")).to_have_js_property("naturalWidth", 96)
        for divider, shown in [("100", PICTURES[0]), ("0", 255 - PICTURES[0])]:
            page.fill("#split", divider)
            assert np.abs(colour_at(page, 0.5) - shown[31:33, 47:49].mean((0, 1))).max() < 12
        width = page.locator("#before").bounding_box()["width"]
        page.fill("#zoom", "2")
        assert page.locator("#after").bounding_box()["width"] == pytest.approx(4 * width, abs=4)

        (tmp_path / "hold").touch()
        button(page, "Protect 3 images").click()
        expect(rows.nth(1).locator("progress")).to_have_attribute("value", "0.1")
        expect(page.locator("#effort")).to_be_disabled()
        button(page, "Cancel").click()
        expect(rows.nth(1)).to_contain_text("Not protected yet")
        assert list(files(out)) == [HOSTILE]

        (tmp_path / "hold").unlink()
        button(page, "Protect 3 images").click()
        expect(rows.last).to_contain_text("NOT protected")
        expect(rows.last.get_by_role("link")).to_have_count(0)
        assert sorted(files(out)) == [HOSTILE, "a (2).png", "a.png"]
        assert np.array_equal(
            read_pixels(downloaded(page, rows.nth(2).get_by_role("link"))), 255 - PICTURES[2]
        )
        assert (tmp_path / "worked").read_text() == "xxxx"

        sockets = psutil.Process(process.pid).net_connections()
        assert {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end} == {"127.0.0.1"}
        button(page, "Quit").click()
        assert process.wait(30) == 0
    assert not complaints
    assert all(url.startswith(address.partition("/open")[0]) for url in requests)


def test_work_carries_on_after_a_closed_tab_and_a_kill(browser, tmp_path):
    (tmp_path / "hold").touch()
    with started(tmp_path) as (_, address):
        (page := browser.new_page()).goto(address)
        expect(page.locator("#key")).not_to_be_empty()
        key = page.locator("#key").inner_text()
        drop(page, "#drop-works", "a.png", saved(PICTURES[0], "PNG"))
        button(page, "Protect 1 image").click()
        expect(page.locator("#works")).to_contain_text("Cloaking")
        page.close()
        with started(tmp_path) as (second, again):
            assert second.wait(30) == 0
        (page := browser.new_page()).goto(again)
        expect(page.locator("#works")).to_contain_text("Cloaking")
    expect(page.locator("#problem")).to_contain_text("not running")
    (tmp_path / "hold").unlink()
    with started(tmp_path) as (_, address):
        page.goto(address)
        expect(page.locator("#works")).to_contain_text("Saved as a.png")
        expect(page.locator("#key")).to_have_text(key)
    assert list(files(tmp_path / "Pictures" / "Protected")) == ["a.png"]


def test_the_secret_is_backed_up_imported_and_named_in_a_verdict(browser, tmp_path):
    theirs = Secret.load(FIXTURES / "secret-v1.json").current.fingerprint
    with started(tmp_path) as (_, address):
        (page := browser.new_page()).goto(address)
        expect(page.locator("#backup-advice")).to_be_visible()
        first = Secret.load(downloaded(page, button(page, "Back up"))).current.fingerprint
        expect(page.locator("#backup-advice")).to_be_hidden()
        drop(page, "#drop-suspect", HOSTILE, (FIXTURES / "marked-v1.jpg").read_bytes())
        expect(page.locator("#verdict")).to_contain_text(f"Checked with secret {first}.")
        expect(page.locator("#verdict p").first).to_have_text(HOSTILE)
        expect(page.locator("#verdict")).to_contain_text("was not found")

        page.set_input_files("#secret-input", FIXTURES / "marked-v1.jpg")
        expect(page.locator("#notices")).to_contain_text("That file is not a stitchmark secret")
        page.set_input_files("#secret-input", FIXTURES / "secret-v1.json")
        expect(page.locator("#key")).to_have_text(theirs)
        expect(page.locator("#older")).to_contain_text(first)
        page.set_input_files("#suspect-input", FIXTURES / "marked-v1.jpg")
        expect(page.locator("#verdict")).to_contain_text("Your mark is in this image")
        expect(page.locator("#verdict")).to_contain_text("does not show whether this copy is cloaked")


def test_another_site_cannot_drive_the_page_even_with_its_address(browser, tmp_path):
    class Site(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / "site.html")

    (tmp_path / "site.html").write_text("<p>Another site</p>")
    with started(tmp_path) as (_, address), http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        (page := browser.new_page()).goto(address)
        (other := browser.new_page()).goto(f"http://127.0.0.1:{site.server_port}/")
        request = [f"{page.url}choose", json.dumps({"effort": "best"})]
        send = "([url, body]) => fetch(url, { method: 'POST', mode: 'no-cors', body }).then(() => 1, () => 0)"
        for sender, effort in [(other, "normal"), (page, "best")]:
            sender.evaluate(send, request)
            assert page.evaluate("fetch('state').then((r) => r.json())")["choices"]["effort"] == effort
        site.shutdown()
