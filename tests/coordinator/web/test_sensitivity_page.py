"""The sensitivity page in Chromium."""

import re
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

import emuherd
from emuherd.sensitivity import sensitivity
from tests.dashboards import browser_page, exported, ready_made_campaign, served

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


def test_any_z_is_measured_and_the_export_says_what_it_is_of(page, titan):
    titan(page, "/admin/sensitivity?observable=linear_pk&z=1")
    expect(page.get_by_role("heading", name="Shares")).to_contain_text("at z = 1")
    page.get_by_role("spinbutton", name="z").fill("0.37")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Shares")).to_contain_text("at z = 0.37")
    name, rows = exported(page)
    assert name == "sensitivity-linear_pk-z0.37-v1.csv"
    assert {(row["z"], row["version"]) for row in rows} == {("0.37", "1")}
    wanted = sensitivity(emuherd.load("mira-titan-linear")["linear_pk"], samples=256, z=0.37)
    rows = [row for row in rows if row["parameter"] == "wa"]
    np.testing.assert_allclose([float(row["mean"]) for row in rows], wanted.mean, rtol=0.02)
    assert (rows[0]["coordinate"], float(rows[0]["level_50"])) == ("(-w0-wa)^(1/4)", 0.795)


def test_a_z_outside_the_range_is_refused_beside_its_box(page, titan):
    titan(page, "/admin/sensitivity?a.z=3")
    expect(page.get_by_role("main")).to_contain_text("z = 3 is outside its range, 0 to 2.02.")
    expect(page.get_by_role("spinbutton", name="z")).to_have_value("3")
    expect(page.locator(".chart")).to_have_count(0)


def cielab(colour):
    """Of a colour written as rgb(r, g, b), by the definitions of sRGB and CIE 1976."""
    rgb = np.array(re.findall(r"\d+", colour), float) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    xyz = to_xyz @ linear / to_xyz.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 4 / 29)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_lines_of_a_chart_can_be_told_apart(page, titan, scheme):
    page.emulate_media(color_scheme=scheme)
    titan(page, "/admin/sensitivity?observable=hubble")
    for chart, count in ((page.locator(".chart").first, 8), (page.locator(".chart").last, 5)):
        lines, keys = (
            chart.locator(parts).evaluate_all(f"all => all.map(e => getComputedStyle(e).{colour})")
            for parts, colour in (("path.line", "stroke"), (".key", "borderTopColor"))
        )
        assert (len(lines), lines) == (count, keys)
        assert min(np.linalg.norm(a - b) for a, b in combinations(map(cielab, lines), 2)) > 30
