"""The explorer in Chromium, against what the same emulators predict in Python."""

import re
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import emuherd
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import toy_campaign
from tests.dashboards import add_version, browser_page, exported, ready_made_campaign, served
from tests.reference import FIDUCIAL

pytestmark = pytest.mark.needs("browser")
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def titan(tmp_path_factory):
    path = tmp_path_factory.mktemp("titan") / "campaign"
    with served(ready_made_campaign(path, "mira-titan", "mira-titan-linear")) as visit:
        yield visit


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """Two versions of a wave, from points that leave a corner empty. The first is recomputed."""
    a, b = np.random.default_rng(0).random((2, 90))
    a, b, x = a[a + b < 1.05], b[a + b < 1.05], np.linspace(0.1, 9, 40)
    wave = np.sin(x + a[:, None]) * (1 + b[:, None])
    with pytest.warns(UserWarning, match="corners"):
        emulator = emuherd.fit({"a": a, "b": b}, {"wave": wave}, {"x": x})
    path = toy_campaign(tmp_path_factory.mktemp("toy") / "campaign")
    add_version(path, emulator)
    with Folder(path).ledger.writing() as db:
        db.execute("UPDATE emulators SET superseded = 1")
    add_version(path, emulator)
    with served(path) as visit:
        yield visit


def box(page, name):
    return page.get_by_role("spinbutton", name=re.compile(rf"^{name}\b"))


def typed(page):
    return {name: float(box(page, name).input_value()) for name in FIDUCIAL}


def settle(page, key, text):
    """The address changes once the page is redrawn."""
    expect(page).to_have_url(re.compile(rf"[?&]{key}={re.escape(text)}(&|$)"))


def test_typed_lcdm_at_z_1_is_predicted_exported_and_kept_in_the_address(page, titan):
    pk = emuherd.load("mira-titan-linear")["linear_pk"]
    titan(page, "/admin/explorer")
    for name, value in (FIDUCIAL | {"z": 1}).items():
        box(page, name).fill(str(value))
    page.get_by_label("Show the curve as numbers").check()
    box(page, "Read at k").fill("0.1")
    settle(page, "at.k", "0.1")
    assert dict(parse_qsl(urlsplit(page.url).query))["p.omega_b"] == "0.02258"
    for _ in ("as redrawn", "as loaded from the address"):
        assert typed(page) == FIDUCIAL
        expect(page.get_by_role("heading", level=2)).to_contain_text("at z = 1")
        expect(page.locator(".single")).to_contain_text(f"{pk(FIDUCIAL, k=0.1, z=1):.6g} ±")
        shown = page.locator(".numbers td:nth-child(2)").all_inner_texts()
        np.testing.assert_allclose(np.array(shown, float), pk(FIDUCIAL, z=1), rtol=1e-5)
        rows = exported(page)[1]
        assert [float(row["linear_pk"]) for row in rows] == pytest.approx(pk(FIDUCIAL, z=1), 1e-12)
        assert [float(row["std"]) for row in rows] == pytest.approx(pk.std(FIDUCIAL, z=1))
        settings = FIDUCIAL | {"k": 10, "z": 1, "version": 1}
        assert {name: float(rows[-1][name]) for name in settings} == settings
        page.reload()


def test_a_slider_sets_just_the_number_in_its_own_box(page, titan):
    hubble = emuherd.load("mira-titan-linear")["hubble"]
    titan(page, "/admin/explorer?observable=hubble&z=1")
    start = typed(page)
    page.get_by_role("slider", name=re.compile("^w0")).press("PageUp")
    settle(page, "p.w0", "-0.94")
    assert typed(page) == start | {"w0": -0.94}
    [row] = (row for row in exported(page)[1] if float(row["z"]) == 2.02)
    assert float(row["hubble"]) == pytest.approx(hubble(typed(page), z=2.02), rel=1e-12)
    expect(page.locator(".single")).to_contain_text(f"{hubble(typed(page), z=1):.6g} ±")
    box(page, "h").fill("0.6")
    expect(page.get_by_role("slider", name="h", exact=True)).to_have_value("0.6")


def test_a_w0_that_leaves_no_room_for_wa_is_refused_and_wa_stays(page, titan):
    titan(page, "/admin/explorer?p.w0=-1.2&p.wa=1")
    expect(page.locator(".chart")).to_have_count(3)
    page.get_by_role("slider", name=re.compile("^w0")).press("End")
    expect(page.locator("#prediction")).to_contain_text(re.compile("wa = 1 is outside.* this w0"))
    expect(page.locator(".chart")).to_have_count(0)
    expect(box(page, "wa")).to_have_value("1")


@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("p.h=", "Type a number for h, from 0.55 to 0.85."),
        ("p.h=nan", "Type a number for h"),
        ("at.k=<b>", "Type a number for k"),
        ("a.z=3", "z = 3 is outside its range, 0 to 2.02."),
        ("p.<b>=70", "The address sets <b>, which"),
    ],
)
def test_what_cannot_be_predicted_is_never_replaced_by_what_can(page, titan, query, refusal):
    titan(page, f"/admin/explorer?{query}")
    expect(page.locator("#prediction")).to_contain_text(refusal)
    expect(page.locator(".chart")).to_have_count(0)


def test_an_empty_corner_is_refused_in_plain_words(page, toy):
    toy(page, "/admin/explorer?a=0.8&b=0.8")
    expect(page.locator("#prediction .notice")).to_have_text(
        re.compile(r"^No training point lies near .* where a \+ [\d.]{1,8} b ≤ [\d.]{1,8}\.$")
    )
    reply = page.request.get(page.url.replace("explorer", "explorer.csv"))
    assert (reply.status, "No training point" in reply.text()) == (400, True)


def test_a_curve_that_crosses_zero_has_no_percentages(page, toy):
    toy(page, "/admin/explorer?a=0.3&b=0.3")
    expect(page.locator(".y-label")).to_have_text(["wave", "vs. centre", "2 std"])


def test_a_superseded_version_says_so_and_leads_to_the_same_values_in_the_current_one(page, toy):
    for address in ("sensitivity?version=1", "explorer?version=1"):
        toy(page, f"/admin/{address}")
        expect(page.get_by_role("main")).to_contain_text("Version 1 is superseded")
        expect(page.get_by_role("main")).to_contain_text("from before a job was recomputed")
    own_page = page.request.get(page.url.replace("explorer?version=", "emulators/"))
    assert "Version 1 is superseded" in own_page.text()
    box(page, "a").fill("0.25")
    settle(page, "p.a", "0.25")
    page.get_by_role("link", name="version 2").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("version 2")
    expect(box(page, "a")).to_have_value("0.25")
    expect(page.get_by_role("main")).not_to_contain_text("superseded")
