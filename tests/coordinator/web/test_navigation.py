"""Going back, and reading every page on a phone, in Chromium."""

import pytest
from playwright.sync_api import expect

from emuherd_coordinator.running import train_emulator
from tests.campaigns import NO_AUTOMATIC_TRAINING, Crowd, query, unwatched
from tests.dashboards import browser_page, served

pytestmark = pytest.mark.needs("browser")
expect.set_options(timeout=90_000)

PHONE = {"width": 320, "height": 640}
#: The tabs, cells and pictures that reach beyond the screen, and the boxes that scroll sideways.
CUT = """() => [...document.querySelectorAll("html, nav, nav a, .scroll, th, td, img, pre")]
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1)
    .map(e => e.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """It has had a dispute, a training and failures."""
    crowd = Crowd(tmp_path_factory.mktemp("crowd") / "campaign", extra=NO_AUTOMATIC_TRAINING)
    honest = crowd.join(name="Wolfeschlegelsteinhausenbergerdorff", team="The analytical engines")
    crowd.work(honest)
    crowd.work(crowd.join(), bias=0.01)
    crowd.finish(honest, own := crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    crowd.submit(2)
    for _ in range(8):
        crowd.now += 3600
        crowd.work(own, failure="The solver gave up before it had reached the last redshift.")
    return crowd


@pytest.fixture(scope="module")
def visit(crowd):
    with served(crowd.path) as visit:
        yield visit


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.mark.parametrize(
    ("address", "label", "first", "second", "drawn"),
    [
        ("design", "Across", "a", "b", "Points in a and b"),
        ("emulators", "Observable", "curve", "total", "error of curve"),
        ("explorer", "Observable", "curve", "total", "A curve against x"),
        ("sensitivity", "Observable", "curve", "total", "share of the variance against x"),
    ],
)
def test_after_back_a_list_names_what_is_drawn(page, visit, address, label, first, second, drawn):
    visit(page, f"/admin/{address}")
    with page.expect_navigation():
        page.get_by_label(label).select_option(second)
    page.go_back()
    expect(page.get_by_role("img", name=drawn).first).to_be_visible()
    assert page.get_by_label(label).input_value() == first

    # A browser that keeps the page in its cache brings it back with the list as it was left.
    page.get_by_label(label).evaluate("(list, choice) => { list.value = choice; }", second)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    assert page.get_by_label(label).input_value() == first


def test_on_a_phone_no_tab_is_cut_and_no_table_overflows(page, visit, crowd):
    [(disputed,)] = query(crowd.path, "SELECT min(task_id) FROM disputes")
    pages = ["", "design", "points/1", "hosts", "hosts/2", f"disputes/{disputed}", "emulators"]
    pages += ["emulators/1", "explorer?numbers=on", "sensitivity"]
    page.set_viewport_size(PHONE)
    for address in ("/", *(f"/admin/{name}" for name in pages)):
        visit(page, address)
        assert page.locator("table").count(), address
        assert page.evaluate(CUT) == [], address


def test_a_stacked_table_labels_its_cells_also_once_it_is_refreshed(page, visit, crowd):
    page.set_viewport_size(PHONE)
    visit(page, "/admin/design")
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE tasks SET reason = reason || ' Twice.' WHERE reason NOT NULL")
    cell = page.get_by_role("cell", name="Twice.").first
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"Reason"'
    assert page.evaluate(CUT) == []


def test_the_report_is_linked_from_its_version_and_fits_a_phone(page, visit, crowd):
    page.set_viewport_size(PHONE)
    visit(page, "/admin/emulators/1")
    with page.expect_navigation():
        page.get_by_role("link", name="Report").click()
    for address in (page.url, (crowd.folder.version_folder(1) / "report.html").as_uri()):
        page.goto(address)
        expect(page.get_by_role("heading", name="Leave-one-out errors")).to_be_visible()
        picture = page.get_by_role("img", name="for curve")
        expect(picture).to_have_js_property("naturalWidth", 1200)
        assert picture.bounding_box()["height"] > 200  # Tall enough to read its labels.
        assert page.evaluate(CUT) == []
