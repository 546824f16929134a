"""A stored job stays the same job when its kind gains a setting with a default."""

import json
import sqlite3
from contextlib import closing

import pytest

from emuherd.errors import InputError
from emuherd.jobs.kind import find_kind
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.ledger import jobs
from emuherd_coordinator.points.submission import submit_tier
from emuherd_coordinator.storage.folder import Folder, create_folder
from tests.campaigns import count, edit


def without_newer_settings(job):
    for key in ("also", "l_accuracy_boost"):
        job["settings"].pop(key, None)
    return job | {"needs": [without_newer_settings(need) for need in job["needs"]]}


def stored_settings(path):
    with Folder(path).ledger.reading() as db:
        return jobs.pinned_jobs(db)["camb"].job.settings


@pytest.fixture
def path(tmp_path):
    """A campaign whose ledger was written before the kinds had two of their settings."""
    create_folder(tmp_path, template_text("mira-titan"))
    edit(tmp_path, '"lattice"', '"sobol"')
    submit_tier(Folder(tmp_path), 1, 0)
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db, db:
        for name, definition in db.execute("SELECT name, definition FROM jobs").fetchall():
            pinned = json.loads(definition)
            pinned["job"] = without_newer_settings(pinned["job"])
            db.execute("UPDATE jobs SET definition = ? WHERE name = ?", [json.dumps(pinned), name])
    yield tmp_path
    jobs._parse.cache_clear()


def test_the_campaign_goes_on_with_its_settings_as_they_were_stored(path):
    before = stored_settings(path)
    edit(path, "k = [", "l_accuracy_boost = 1.0\nk = [")
    submit_tier(Folder(path), 2, 0)
    assert count(path, "tasks") == 2 * (65 + 11)
    assert stored_settings(path) == before


def test_another_value_than_the_default_is_refused(path):
    edit(path, "k = [", "l_accuracy_boost = 2.0\nk = [")
    with pytest.raises(InputError, match=r"'jobs.camb.l_accuracy_boost' was 1.0"):
        Folder(path)


def test_an_outdated_job_still_recognises_the_job_that_it_needs(path, monkeypatch):
    monkeypatch.setattr(find_kind("mass_function"), "revision", 99)
    jobs._parse.cache_clear()
    assert Folder(path).campaign.jobs["analysis"].job.revision == 1
    edit(path, "k = [", "l_accuracy_boost = 2.0\nk = [")
    with pytest.raises(InputError, match="'needs' differs"):
        Folder(path)
