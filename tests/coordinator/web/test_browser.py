"""The dashboard in Chromium, against live campaigns."""

import re

import numpy as np
import pytest
import toy_jobs
import urllib3
from playwright.sync_api import expect

import emuherd
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, edit, toy_campaign
from tests.dashboards import browser_page
from tests.programs import free_port, wait_until

pytestmark = pytest.mark.needs("browser")
expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    with browser_page() as page:
        yield page


@pytest.mark.needs("redis")
def test_watch_a_tier_finish_retrain_download_and_load(programs, page):
    folder = toy_campaign(
        programs.folder / "campaign", (16, 32), "sleep = 0.2", NO_AUTOMATIC_TRAINING
    )
    edit(folder, "curve = {}", 'curve = { model = "gaussian_process" }')  # Or it is exact.
    server = programs.serve(folder)
    page.goto(server.login_link)
    for name in ("Ada", "<img src=x>"):
        page.get_by_role("link", name="Hosts", exact=True).click()
        page.get_by_role("button", name="Invite").click()
        link = page.locator("pre.command").inner_text().split()[-1]
        programs.work(programs.join(link, name[:1].replace("<", "B"), "--name", name))
    expect(page.locator("#hosts")).to_contain_text("2 online")
    expect(page.locator("#hosts")).to_contain_text("<img src=x>")

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("button", name="Submit tier 1").click()
    page.get_by_role("button", name="Retrain").focus()
    expect(page.locator("#stats")).to_contain_text("36 of 36 tasks done")  # With no reload.
    expect(page.get_by_role("button", name="Retrain")).to_be_focused()

    page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.reload()
    page.get_by_role("link", name="version 1").click()
    picture = page.get_by_role("img", name=re.compile("for curve"))
    picture.scroll_into_view_if_needed()
    expect(picture).to_have_js_property("naturalWidth", 1200)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    curve = emuherd.load(download.value.path())["curve"]
    np.testing.assert_allclose(curve({"a": 0.4, "b": 0.6}), toy_jobs.curve(0.4, 0.6), rtol=3e-3)

    page.get_by_role("link", name="Explore", exact=True).click()
    page.get_by_label("Observable").select_option("offset")
    expect(page.locator(".single")).to_contain_text(re.compile(r"^(5|4\.999|5\.000)"))
    page.get_by_role("slider", name="a").press("End")
    expect(page.locator(".single")).to_contain_text(re.compile(r"^(5\.5|5\.499)"))

    page.get_by_role("link", name="Sensitivity").click()
    page.get_by_label("Observable").select_option("offset")  # a - b + 5
    expect(page.get_by_role("row", name=re.compile("^a"))).to_contain_text(
        re.compile(r"0\.(49|50)")
    )
    page.get_by_role("link", name="Overview").click()
    edit(folder, "[training]", "[accuracy]\ncurve = 1e-3\n[training]")
    expect(page.locator("#goals")).to_contain_text(re.compile("not met.*more points.*CPU hours"))


def test_the_dashboard_follows_a_run_without_redis_and_fits_a_phone(programs, page):
    folder = toy_campaign(
        programs.folder / "campaign", job='sleep = 0.5\nfault = "raise"\nfault_above = 0.875'
    )
    programs.emuherd("submit", folder)
    run = programs.start("emuherd", "run", folder, "--cores", 1)
    server = programs.serve(folder, PATH="")
    assert "apt install redis-server" in server.output
    assert urllib3.request("GET", f"{server.url}/healthz").json() == {
        "status": "ok",
        "volunteers": False,
    }
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.login_link)
    expect(page.locator("#concerns")).to_contain_text("Failed tasks: 2")
    assert run.process.wait(90) == 1  # It trained, but tasks failed.

    page.get_by_role("link", name="Design").click()
    page.locator("circle.failed").click()
    expect(page.locator(".graph")).to_contain_text("<b>=no</b>")
    backgrounds = set()
    for path in (
        "/",
        "/admin/",
        "/admin/design",
        "/admin/points/1",
        "/admin/hosts",
        "/admin/emulators",
        "/admin/emulators/1",
        "/admin/explorer",
        "/admin/sensitivity",
    ):
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.goto(server.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.needs("redis")
def test_a_second_server_shows_the_dashboard_alone_and_training_starts_by_itself(programs, page):
    folder = toy_campaign(programs.folder / "campaign")
    first = programs.serve(folder)
    second = programs.serve(folder, port=free_port())
    assert "dashboard alone" in second.output
    link = programs.invite(folder, "--trusted")
    assert link.startswith(first.url)
    assert programs.emuherd("login", folder).stdout.startswith(first.url)
    programs.work(programs.join(link, "own"))
    page.goto(second.login_link)
    page.get_by_role("button", name="Submit tier 1").click()
    expect(page.locator("#quality")).to_contain_text("version 1")
    assert wait_until(lambda: count(folder, "emulators")) == 1
