"""The volunteers' pages, and the owner's buttons and notices, in Chromium."""

import shlex
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from emuherd_coordinator.admin import access
from emuherd_coordinator.ledger.crowd import trust
from tests.campaigns import NO_CHECKS, Crowd, query
from tests.coordinator.web.test_crowd_pages import add_hosts
from tests.dashboards import QUIET
from tests.programs import Programs, chromium

pytestmark = pytest.mark.needs("browser", "redis")
expect.set_options(timeout=90_000)

PERSIAN = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627 \U0001f469\u200d\U0001f52c"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=QUIET)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """A campaign with 60 volunteers, and its server. Each test changes other things in it."""
    with Programs(tmp_path_factory.mktemp("crowd")) as programs:
        crowd = Crowd(programs.folder / "campaign", tiers=(8, 16, 24), extra=NO_CHECKS)
        add_hosts(crowd, 60, cores=0)
        yield crowd, programs.serve(crowd.path, "--check-cores", 0)


@pytest.fixture
def crowd(campaign):
    return campaign[0]


@pytest.fixture
def page(browser, campaign):
    """Its console may have errors, as a lost server gives some."""
    page, errors = browser.new_page(base_url=campaign[1].url), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def owner(page, crowd):
    page.goto(access.login_link(crowd.folder, time.time()))
    return page


def test_a_join_link_shows_a_command_that_works(page, crowd, programs):
    _, link = access.invite(crowd.folder, None, time.time(), trusted=False)
    page.goto(str(link))
    expect(page.locator("#join")).to_contain_text("pip install")
    program, *arguments = shlex.split(page.locator("#join-command").inner_text())
    assert arguments == ["join", str(link)]
    joined = programs.run(program, *arguments, "--home", programs.folder, "--name", PERSIAN)
    assert f"as {PERSIAN}," in joined.stderr

    page.get_by_role("link", name="The campaign").click()
    page.get_by_label("Find your credit").fill(PERSIAN)
    page.keyboard.press("Enter")
    assert page.locator("#board bdi").text_content() == PERSIAN


def test_only_a_whole_link_gets_into_the_command(page):
    whole = f"#invitation={'ab' * 16},sha256={'cd' * 32}"
    for fragment in (whole[:-1], whole, f"{whole}$(id)", "#open", '#open";id;"'):
        page.goto(f"/join{fragment}")
        ending = f'/join{fragment}"' if fragment in (whole, "#open") else 'join "LINK"'
        expect(page.locator("#join-command")).to_contain_text(ending)
        assert page.get_by_role("alert").is_visible() == ("LINK" in ending)


def test_a_double_click_acts_once_however_soon_the_page_comes_back(owner, crowd):
    def second_click(name):
        owner.get_by_role("button", name=name).hover()
        owner.mouse.down(click_count=2)
        owner.mouse.up(click_count=2)

    owner.get_by_role("button", name="Submit tier 2").click()
    second_click("Submit tier 3")
    owner.get_by_role("link", name="Hosts", exact=True).click()
    assert crowd.count("points", "tier = 3") == 0

    sent = []
    owner.route("**/invite", lambda route: sent.append(route) or route.fulfill(status=204))
    for _ in range(2):  # Such a reply leaves the page in place, as a slow server does.
        owner.get_by_role("button", name="Invite").click()
    owner.get_by_role("link", name="Overview").click()
    assert len(sent) == 1


def test_revoke_asks_first_and_the_list_keeps_its_place(owner, crowd):
    owner.goto("/admin/hosts")
    owner.locator("#invited").get_by_role("link", name="Next").click()
    revoke = owner.get_by_role("button", name="Revoke invitation 2", exact=True)
    with owner.expect_event("dialog") as asked:
        owner.once("dialog", lambda dialog: dialog.dismiss())
        revoke.click()
    assert "Revoke invitation 2?" in asked.value.message
    assert crowd.count("volunteers", "revoked") == 0
    owner.once("dialog", lambda dialog: dialog.accept())
    revoke.click()
    expect(owner.get_by_role("row", name="2 Émile 2 Team 2 ")).to_contain_text("revoked")


def test_the_owner_clears_strikes_and_corrects_a_name(owner, crowd):
    with crowd.folder.ledger.writing() as db:
        trust.strike(db, 7)
    owner.goto("/admin/hosts/7")
    owner.once("dialog", lambda dialog: dialog.accept())
    owner.get_by_role("button", name="Clear strikes").click()
    expect(owner.locator("[data-answer]")).to_contain_text("no strikes now")
    assert crowd.host(7).strikes == 0

    owner.get_by_role("link", name="Émile 7").click()
    owner.get_by_label("Name").fill("Emily")
    owner.get_by_role("button", name="Save").click()
    expect(owner.get_by_role("heading", level=1)).to_contain_text("Emily")
    assert query(crowd.path, "SELECT team FROM volunteers WHERE id = 7") == [("Team 7",)]


def test_old_banners_go_but_a_link_that_is_shown_once_stays(owner):
    owner.clock.install()
    owner.get_by_role("button", name="Retrain").click()
    owner.wait_for_load_state()
    expect(owner.locator("[data-answer]")).to_contain_text("Training needs results")
    owner.clock.fast_forward(20_000)
    assert owner.locator("[data-answer]").count() == 0

    owner.goto("/admin/hosts")
    owner.get_by_role("button", name="Invite").click()
    owner.wait_for_load_state()
    owner.clock.fast_forward(20_000)
    assert "only this once" in owner.locator("[data-answer]").inner_text()
    assert "#invitation=" in owner.locator("pre.command").inner_text()


def test_a_lost_server_shows_wherever_the_page_is_scrolled(owner):
    owner.goto("/admin/hosts")
    owner.keyboard.press("End")
    expect(owner.get_by_role("heading", name="Hosts", exact=True)).not_to_be_in_viewport()
    owner.context.set_offline(True)
    expect(owner.locator("#stale")).to_be_in_viewport(ratio=1)
    owner.context.set_offline(False)
    expect(owner.locator("#stale")).to_be_hidden()


@pytest.mark.parametrize("width", [360, 1000])
def test_the_crowds_pages_fit_the_window_and_their_cards(owner, width):
    owner.set_viewport_size({"width": width, "height": 740})
    link = f"/join#invitation={'ab' * 16},sha256={'cd' * 32}"
    overflowing = "boxes => boxes.filter((box) => box.scrollWidth > box.clientWidth).length"
    for path in ("/", link, "/credit/hosts", "/admin/hosts", "/admin/invitations/3"):
        owner.goto(path)
        assert owner.locator("html, .card").evaluate_all(overflowing) == 0, path
