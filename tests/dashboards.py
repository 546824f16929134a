"""Campaigns that hold a ready-made emulator, their dashboards, and a browser for those."""

import csv
import time
from contextlib import contextmanager
from hashlib import sha256

from playwright.sync_api import sync_playwright

import emuherd
from emuherd_coordinator.admin import access
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.storage.folder import Folder, create_folder
from tests.programs import Programs, chromium

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def add_version(path, emulator):
    """Record an emulator as a campaign's next version, as a training does."""
    folder = Folder(path)
    number = len(folder.versions()) + 1
    content = emulator.with_provenance(version=number).to_bytes()
    folder.version_folder(number).mkdir(parents=True)
    (folder.version_folder(number) / "emulator.h5").write_bytes(content)
    summary = TrainingSummary(**{k: emulator.provenance[k] for k in TrainingSummary.model_fields})
    version = Version(number, time.time(), "", sha256(content).hexdigest(), summary, None)
    with folder.ledger.writing() as db:
        emulators.add_version(db, version, [])


def ready_made_campaign(path, template, name):
    create_folder(path, template_text(template))
    add_version(path, emuherd.load(name))
    return path


@contextmanager
def browser_page():
    """A page of Chromium, which must end with no error in its console."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page, complaints = browser.new_page(), []
        page.on(
            "console", lambda message: message.type == "error" and complaints.append(message.text)
        )
        page.on("pageerror", lambda error: complaints.append(str(error)))
        yield page
        browser.close()
    assert complaints == []


def exported(page):
    """The name and the rows of the file that the page's link "Export CSV" downloads."""
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    lines = download.value.path().read_text().splitlines()
    return download.value.suggested_filename, list(csv.DictReader(lines))


@contextmanager
def served(path):
    """Serve a campaign's dashboard alone, and give a function that opens one of its addresses."""
    with Programs(path.parent) as programs:
        server = programs.serve(path, PATH="")

        def visit(page, address):
            if not page.url.startswith(server.url):
                page.goto(access.login_link(Folder(path), time.time()))
            page.goto(server.url + address)

        yield visit
