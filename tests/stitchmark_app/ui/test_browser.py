"""The page in headless Chromium."""

import http.server
import io
import json
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from batch_tasks import files
from image_samples import picture, saved
from PIL import Image, ImageCms
from places import FIXTURES, ROOT
from playwright.sync_api import expect, sync_playwright
from ui_server import started

import cloak
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark.secret import Secret

pytest.importorskip("waitress", reason="needs the ui extra")
HOSTILE = "<img src=x onerror=alert(1)>山.png"
PICTURES = [np.tile(picture(seed=seed), (2, 1, 1)) for seed in range(3)]
PNGS = [saved(pixels, "PNG") for pixels in PICTURES]
BLANK = saved(np.zeros((96, 96), np.uint8), "PNG")
PHOTO = ROOT / "stitchmark/samples/coffee.jpg"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, tmp_path):
    """A new user's page, which must raise no script error and ask nothing of any other address."""
    requests, complaints = [], []
    with (
        started(tmp_path) as (process, address),
        browser.new_page(viewport={"width": 1280, "height": 900}) as page,
    ):
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: complaints.append(dialog))
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(address)
        expect(page.locator("#key")).not_to_be_empty()
        page.process, page.rows, page.out = (
            process,
            page.locator("#works li"),
            tmp_path / "Pictures/Protected",
        )
        yield page
    assert not complaints
    assert all(
        url.removeprefix("blob:").startswith((address.partition("/open")[0], "data:")) for url in requests
    )


def choose(page, field, *named):
    page.set_input_files(field, [{"name": name, "mimeType": "x/y", "buffer": data} for name, data in named])


def drop(page, zone, *paths):
    """As the system's file manager does it."""
    page.locator(zone).scroll_into_view_if_needed()
    box, session = page.locator(zone).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": step, "x": box["x"] + 30, "y": box["y"] + 10, "data": data}
        )


def button(scope, name):
    return scope.get_by_role("button", name=name)


def protect(page, *named):
    choose(page, "#works-input", *named)
    button(page, f"Protect {len(named)} image").click()
    expect(page.rows.last).to_contain_text(re.compile("Saved as|NOT protected"), timeout=200_000)
    expect(page.locator("#cancel")).to_be_hidden()


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return Path(download.value.path())


def colour_at(page, share):
    shot = Image.open(io.BytesIO(page.locator("#frame").screenshot())).convert("RGB")
    return np.array(shot.getpixel((round(share * shot.width), shot.height // 4)))


def test_an_artist_previews_cancels_and_protects(page, tmp_path):
    out, rows = tmp_path / "my works", page.rows
    uploads = [(HOSTILE, PNGS[0]), ("a.png", PNGS[1]), ("a.png", PNGS[2]), ("blank.png", BLANK)]
    choose(page, "#works-input", *uploads, ("<b>notes.txt", b"text"))
    expect(page.locator("#notices")).to_contain_text("<b>notes.txt: This is not a JPEG")
    expect(rows.locator("strong")).to_have_text([HOSTILE, "a.png", "a.png", "blank.png"])
    expect(page.locator("#time")).to_contain_text("in all")
    normal = page.locator("#time").inner_text()
    page.select_option("[name=effort]", "best")
    expect(page.locator("#time")).not_to_have_text(normal)
    page.fill("[name=folder]", str(out))

    button(rows.first, "Try this one").click()
    expect(page.locator("#compared")).to_have_text(HOSTILE)
    assert list(files(out)) == [HOSTILE]
    button(page, "Close").click()
    expect(rows.first).to_contain_text("30% of the way for Stable Diffusion")

    (tmp_path / "hold").touch()
    button(page, "Protect 3 images").click()
    expect(rows.nth(1).locator("progress")).to_have_attribute("value", "0.1")
    expect(page.locator("[name=effort]")).to_be_disabled()
    button(page, "Cancel").click()
    expect(rows.nth(1)).to_contain_text("Not protected yet")
    assert list(files(out)) == [HOSTILE]

    (tmp_path / "hold").unlink()
    button(page, "Protect 3 images").click()
    expect(rows.last).to_contain_text("NOT protected")
    expect(rows.last).to_contain_text(f"set aside as {out}-failed/blank.png")
    expect(button(rows.last, "Download")).to_have_count(0)
    assert sorted(files(out)) == [HOSTILE, "a (2).png", "a.png"]
    assert np.array_equal(read_pixels(downloaded(page, button(rows.nth(2), "Download"))), 255 - PICTURES[2])
    assert (tmp_path / "worked").read_text() == "xxxx"

    sockets = psutil.Process(page.process.pid).net_connections()
    assert {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end} == {"127.0.0.1"}
    button(page, "Quit").click()
    assert page.process.wait(30) == 0


def test_a_result_that_was_moved_away_is_offered_again(page):
    protect(page, ("a.png", PNGS[0]))
    (page.out / "a.png").rename(page.out.parent / "a.png")
    page.reload()
    expect(page.rows).to_contain_text("was moved or edited")
    expect(button(page.rows, "Download")).to_have_count(0)
    button(page.rows, "Redo").click()
    expect(page.rows).to_contain_text("Saved as a.png")
    assert list(files(page.out)) == ["a.png"]


def test_nothing_starts_while_the_folder_is_bad(page, tmp_path):
    choose(page, "#works-input", ("a.png", PNGS[0]))
    for folder, cause in [("~nobody-at-all/x", "whole path"), (f"{PHOTO}/x", "is a file")]:
        page.fill("[name=folder]", folder)
        with page.expect_response("**/start") as started:
            button(page, "Protect 1 image").click()
        assert started.value.status == 400
        expect(page.locator("#refusal")).to_contain_text(cause)
        expect(page.locator("[name=folder]")).to_have_value(folder)
    expect(page.rows).to_contain_text("Not protected yet")
    assert not (tmp_path / "worked").exists()


def test_a_good_result_outlives_a_cancel_and_a_failed_redo(page, tmp_path):
    protect(page, ("a.png", PNGS[0]))
    (tmp_path / "hold").touch()
    page.fill("[name=folder]", str(tmp_path / "other"))
    page.select_option("[name=effort]", "best")
    button(page.rows, "Redo").click()
    expect(page.rows).to_contain_text("Cloaking")
    button(page, "Cancel").click()
    button(page, "Close").click()
    page.fill("[name=folder]", str(page.out))
    (tmp_path / "hold").rename(tmp_path / "weak")
    button(page.rows, "Redo").click()
    expect(page.rows).to_contain_text("A later try failed, and this copy was kept")
    button(page, "Close").click()
    assert downloaded(page, button(page.rows, "Download")).read_bytes() == files(page.out)["a.png"]


def test_more_effort_redoes_only_what_failed_and_a_new_folder_gets_copies(page, tmp_path):
    protect(page, ("a.png", PNGS[0]))
    (tmp_path / "weak").touch()
    protect(page, ("b.png", PNGS[1]))
    expect(page.rows.last).to_contain_text("NOT protected")
    (tmp_path / "weak").unlink()
    page.select_option("[name=effort]", "best")
    expect(page.rows.first).to_contain_text("Made at normal strength and normal effort")
    button(page, "Protect 1 image").click()
    expect(page.rows.last).to_contain_text("Saved as b.png")
    page.fill("[name=folder]", str(tmp_path / "other"))
    page.press("[name=folder]", "Tab")
    button(page, "Protect 2 images").click()
    expect(page.locator("#start")).to_be_disabled()
    assert files(tmp_path / "other") == files(page.out) and len(files(page.out)) == 2
    assert (tmp_path / "worked").read_text() == "xxx"


def test_a_dropped_folder_gives_its_pictures_and_an_icon_is_refused_at_once(page, tmp_path):
    (art := tmp_path / "art" / "2026").mkdir(parents=True)
    contents = {"a.png": PNGS[0], "../b.PNG": PNGS[1], "._a.png": b"", "notes.txt": b"text"}
    for name, content in (contents | {"icon.png": saved(PICTURES[0][:64, :64], "PNG")}).items():
        (art / name).write_bytes(content)
    drop(page, "#drop-works", art.parent)
    expect(page.rows.locator("strong")).to_have_text(["a.png", "b.PNG"])
    expect(page.locator("#notices p")).to_contain_text(
        ["left out 1 file", "icon.png: At 64×64 it is too small"]
    )


def test_a_list_of_500_is_added_and_compare_shows_the_last_in_view(page, tmp_path):
    (art := tmp_path / "art").mkdir()
    for number in range(499):
        (art / f"{number:03}.png").write_bytes(BLANK)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (400, 96), (200, 40, 40)).save(art / "last.png", icc_profile=profile)
    drop(page, "#drop-works", art)
    expect(page.rows).to_have_count(500, timeout=120_000)
    button(page.rows.last, "Try this one").click()
    button(page, "Close").click()
    button(page.rows.last, "Compare").click()
    for name in ("#frame", "#before-label", "#after-label"):
        expect(page.locator(name)).to_be_in_viewport()
        expect(page.locator(name)).to_be_visible()
    for half in ("#before", "#after"):
        shown = page.request.get(page.locator(half).evaluate("(image) => image.src")).body()
        assert Image.open(io.BytesIO(shown)).info["icc_profile"] == profile

    page.fill("#zoom", "2")
    before, after = [200, 40, 40], [55, 215, 215]
    assert np.allclose([colour_at(page, 0.4), colour_at(page, 0.6)], [before, after], atol=3)
    frame = page.locator("#frame").bounding_box()
    page.locator("#divider").hover()
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.2 * frame["width"], frame["y"] + 50)
    page.mouse.up()
    assert np.allclose([colour_at(page, 0.1), colour_at(page, 0.3)], [before, after], atol=3)
    page.fill("#split", "100")
    assert np.allclose(colour_at(page, 0.1), after, atol=3)


def test_a_download_that_hangs_or_fails_and_a_full_disk_leave_the_page_usable(page, tmp_path):
    (tmp_path / "hang").touch()
    choose(page, "#works-input", ("a.png", PNGS[0]))
    button(page, "Protect 1 image").click()
    expect(page.rows).to_contain_text("downloads its networks")
    button(page, "Cancel").click()
    expect(page.rows).to_contain_text("Not protected yet")
    trouble = tmp_path / "hang"
    for name, said in [("offline", "The download failed"), ("full", "The disk is full")]:
        trouble = trouble.rename(tmp_path / name)
        button(page, "Protect 1 image").click()
        expect(page.locator("#problem")).to_contain_text(said)
    assert not files(page.out)
    trouble.unlink()
    button(page, "Protect 1 image").click()
    expect(page.rows).to_contain_text("Saved as a.png")


def test_marking_tagging_and_signing_need_no_tensorflow_and_each_suspect_gets_a_verdict(page, tmp_path):
    page.uncheck("[name=cloak]")
    page.fill("[name=signer]", "Atelier <Nord>")
    protect(page, ("coffee.jpg", PHOTO.read_bytes()))
    expect(page.rows).to_contain_text("Marked, tagged and signed. Saved as coffee.jpg")
    assert read_tags(files(page.out)["coffee.jpg"]).opted_out
    assert not [part for part in psutil.Process(page.process.pid).memory_maps() if "tensorflow" in part.path]

    drop(page, "#drop-suspects", PHOTO, page.out / "coffee.jpg")
    ours, unmarked = page.locator("#verdicts li").first, page.locator("#verdicts li").last
    expect(ours).to_contain_text("Your mark is in this image")
    expect(ours).to_contain_text("Its tag asks that it not be used to train AI")
    expect(ours).to_contain_text("You signed it as Atelier <Nord>")
    expect(ours.locator("polygon")).to_be_visible()
    expect(unmarked).to_contain_text("Your mark was not found")
    expect(unmarked.locator("polygon")).to_have_count(0)
    assert page.locator("#key").inner_text() in downloaded(page, button(ours, "Save the report")).read_text()


def test_the_real_encoders_cloak_a_work_and_are_named(page, tmp_path):
    (tmp_path / "real").touch()
    painting = cloak.Style.of("starry-night").pixels[100:228, 100:228]
    protect(page, ("stars.png", saved(painting, "PNG")))
    expect(page.rows).to_contain_text("Cloaked, marked and tagged")
    expect(page.rows).to_contain_text(re.compile("Stable Diffusion 1 and 2.*XL.*Other generators were not"))
    drop(page, "#drop-suspects", page.out / "stars.png")
    expect(page.locator("#verdicts")).to_contain_text("It is cloaked")


def test_the_backup_warning_stays_until_the_file_is_shown(page):
    expect(page.locator("#key").locator("..")).to_contain_text("it cannot bring the file back")
    backup = downloaded(page, button(page, "Save a backup"))
    page.set_input_files("#backup-input", FIXTURES / "secret-v1.json")
    expect(page.locator("#notices")).to_contain_text("That file is another secret")
    page.reload()
    expect(page.locator("#key")).to_have_text(Secret.load(backup).current.fingerprint)
    expect(page.locator("#backup-advice")).to_be_visible()
    page.set_input_files("#backup-input", backup)
    expect(page.locator("#backup-advice")).to_be_hidden()


def test_an_import_asks_first_and_drops_an_unused_first_key(page):
    first, theirs = page.locator("#key").inner_text(), Secret.load(FIXTURES / "secret-v1.json")
    page.set_input_files("#secret-input", FIXTURES / "marked-v1.jpg")
    expect(page.locator("#notices")).to_contain_text("That file is not a stitchmark secret")
    for answer, key in [("Keep mine", first), ("Use this secret", theirs.current.fingerprint)]:
        assert page.request.get(f"{page.url}state").json()["keys"] == [first]
        page.set_input_files("#secret-input", FIXTURES / "secret-v1.json")
        expect(page.locator("#question")).to_contain_text(theirs.current.fingerprint)
        button(page, answer).click()
        expect(page.locator("#key")).to_have_text(key)
    expect(page.locator("#notices")).to_contain_text("New images are now marked with")
    choose(page, "#suspects-input", (HOSTILE, (FIXTURES / "marked-v1.jpg").read_bytes()))
    expect(page.locator("#verdicts strong")).to_have_text(HOSTILE)
    expect(page.locator("#verdicts")).to_contain_text("It is of an older kind")
    expect(page.locator("main")).not_to_contain_text(first)


def test_work_carries_on_after_a_closed_tab_and_a_kill(browser, tmp_path):
    (tmp_path / "hold").touch()
    with started(tmp_path) as (_, address):
        (page := browser.new_page()).goto(address)
        expect(page.locator("#key")).not_to_be_empty()
        key = page.locator("#key").inner_text()
        choose(page, "#works-input", ("a.png", PNGS[0]))
        button(page, "Protect 1 image").click()
        expect(page.locator("#works")).to_contain_text("Cloaking")
        page.close()
        with started(tmp_path) as (second, again):
            assert second.wait(30) == 0
        (page := browser.new_page()).goto(again)
        expect(page.locator("#works")).to_contain_text("Cloaking")
    expect(page.locator("#problem")).to_contain_text("not running")
    # With the real cloak, TensorFlow loads at once, and the address must still be printed.
    (tmp_path / "hold").rename(tmp_path / "real")
    with started(tmp_path) as (_, address):
        assert "/open/" in address
    (tmp_path / "real").unlink()
    with started(tmp_path) as (_, address):
        page.goto(address)
        expect(page.locator("#works")).to_contain_text("Saved as a.png")
        expect(page.locator("#key")).to_have_text(key)
    page.close()
    assert list(files(tmp_path / "Pictures" / "Protected")) == ["a.png"]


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
