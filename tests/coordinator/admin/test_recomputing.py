"""Another package raises a kind's revision, changes its settings, or is uninstalled."""

import os
import shutil
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.admin.recomputing import queue_recomputation
from emuherd_coordinator.ledger import jobs
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import WALKS, Crowd, count, edit, query, unwatched
from tests.coordinator.ledger.test_ledger import IMBALANCES
from tests.stored import unpack

POINT = {"a": 0.5, "b": 0.5}


def installed(place, *changes):
    """The environment of a command that finds an edited copy of the toy package."""
    shutil.copytree(Path(toy_jobs.__file__).parent, place, ignore=shutil.ignore_patterns("*.pyc"))
    for old, new in changes:
        text = (place / "toy_jobs.py").read_text()
        assert old in text
        (place / "toy_jobs.py").write_text(text.replace(old, new, 1))
    return os.environ | {"PYTHONPATH": str(place)}


@pytest.fixture
def change(monkeypatch):
    """Alters a toy kind in this process, as installing another version would."""

    def alter(kind, **attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(kind, name, value)
        jobs._parse.cache_clear()

    yield alter
    jobs._parse.cache_clear()


def test_one_command_recomputes_an_early_campaign_and_loses_nothing(tmp_path, programs):
    path = unpack("0.4.0", "toy", tmp_path)
    files, old = set((path / "results").iterdir()), emuherd.load(path)["curve"](POINT)
    second = installed(
        tmp_path / "second",
        ("revision = 1", "revision = 2"),
        ("np.linspace(0, 2, 21)", "np.linspace(0, 2, 31)"),
        ("return np.exp(", "return 2 * np.exp("),
        ("    ballast: int = 0", "    ballast: int = 0\n    order: int = 1"),
    )
    edit(path, "[jobs.toy]", "[jobs.toy]\norder = 2")
    refusal = programs.emuherd("submit", path, fails=True, env=second).stderr
    assert "'emuherd recompute'" in refusal
    programs.emuherd("recompute", path, "--cores", 1, env=second)

    new = emuherd.load(path)
    assert new.provenance["jobs"]["toy"]["revision"] == 2
    np.testing.assert_allclose(new["curve"](POINT)[::3], 2 * old[::2], rtol=1e-3)
    np.testing.assert_allclose(new["total"](POINT), new["curve"](POINT).sum(), rtol=0.01)
    np.testing.assert_array_equal(emuherd.load(path / "emulators" / "v0001")["curve"](POINT), old)
    assert files < set((path / "results").iterdir())
    with h5py.File(path / "superseded" / "results-0001.h5") as file:
        assert file["jobs/toy"].attrs["revision"] == 1
        with np.load(path / "expected.npz") as expected:
            np.testing.assert_array_equal(file["jobs/toy/curve"], expected["jobs/toy/curve"])
    assert query(path, "SELECT marked, superseded FROM emulators") == [(0, 1), (0, 0)]
    assert query(path, "SELECT credit FROM hosts") == [(pytest.approx(2 * 8 * 1.1),)]
    assert not any(query(path, sql) for sql in IMBALANCES.values())


def test_a_campaign_trains_with_its_kinds_uninstalled(tmp_path, programs):
    crowd = Crowd(tmp_path / "campaign")
    crowd.finish(crowd.join(trusted=True))
    without = os.environ | {"PYTHONPATH": ""}
    said = programs.emuherd("run", crowd.path, env=without).stderr
    assert "its kind 'toy' isn't installed; install that kind" in said
    found = emuherd.load(crowd.path)["curve"](POINT)
    np.testing.assert_allclose(found, toy_jobs.curve(**POINT), rtol=0.01)


def test_work_under_way_is_void_and_no_emulator_mixes_revisions(tmp_path, change):
    crowd = Crowd(tmp_path / "campaign", tiers=(8, 16))
    host = crowd.join(trusted=True)
    crowd.finish(host)
    crowd.submit(2)
    late, *_ = crowd.assignments(host)
    server = Folder(crowd.path)
    change(toy_jobs.Toy, revision=2)
    said = queue_recomputation(Folder(crowd.path), ["toy"], unwatched, crowd.now)
    assert "36 tasks again: 'toy' at revision 2, 'sum' at revision 1" in said
    assert crowd.deliver(host, late) == "not_needed"
    assert crowd.work(host) == 0

    crowd.finish(crowd.join(trusted=True, kinds={"toy": 2, "toy_total": 1}))
    server.reread()
    train_emulator(server, unwatched)
    used = "id IN (SELECT result_id FROM emulator_results)"
    assert query(crowd.path, f"SELECT DISTINCT host_id FROM results WHERE {used}") == [(host + 1,)]
    assert back_up(server, tmp_path / "copy") == []
    assert (tmp_path / "copy" / "superseded" / "results-0001.h5").exists()


def test_only_what_is_outdated_is_recomputed(tmp_path, change):
    crowd = Crowd(tmp_path)
    crowd.finish(crowd.join(trusted=True))
    with pytest.raises(InputError, match="no new revision of any job"):
        queue_recomputation(crowd.folder, [], unwatched, crowd.now)
    change(toy_jobs.ToyTotal, revision=2, constraints={"small": "a < 0.5"})
    folder = Folder(tmp_path)
    with pytest.raises(InputError, match="no new revision of 'toy'"):
        queue_recomputation(folder, ["toy"], unwatched, crowd.now)
    queue_recomputation(folder, [], unwatched, crowd.now)
    states = dict(query(tmp_path, "SELECT job || ' ' || state, count(*) FROM tasks GROUP BY 1"))
    assert states == {"toy done": 10, "sum queued": 5, "sum forbidden": 5}


def test_half_a_recomputation_does_not_displace_the_whole_emulator(tmp_path, change, monkeypatch):
    monkeypatch.setattr("emuherd_coordinator.training.report.page.write_report", unwatched)
    crowd = Crowd(tmp_path)
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    change(toy_jobs.ToyTotal, revision=2)
    queue_recomputation(folder := Folder(tmp_path), [], unwatched, crowd.now)
    assert "it lacks total" in train_emulator(folder, unwatched).why_not_adopted
    assert crowd.status().emulator.superseded


@pytest.mark.parametrize(
    "job", ['kind = "toy"\ncorrects = "toy"', 'kind = "toy_walk"\nneeds = ["toy"]']
)
def test_no_new_job_joins_an_outdated_one(tmp_path, change, job):
    Crowd(tmp_path)
    change(toy_jobs.Toy, revision=2)
    edit(tmp_path, "[observables]", f"[jobs.new]\n{job}\n[observables]")
    with pytest.raises(InputError, match=r"in 'jobs.new', the job 'toy' .* 'emuherd recompute'"):
        Folder(tmp_path)
    assert "'toy' at revision 2" in queue_recomputation(
        Folder(tmp_path, despite_edits=True), [], unwatched, time.time()
    )


def test_other_outputs_under_the_same_revision_make_a_job_outdated(tmp_path, change):
    Crowd(tmp_path)
    longer = toy_jobs.X.model_copy(update={"nodes": tuple(2 * toy_jobs.X.values)})
    change(toy_jobs, X=longer)
    job = Folder(tmp_path).campaign.jobs["toy"].job
    assert "gives other outputs" in job.why
    assert job.outputs["curve"].axes[0].nodes[-1] == 2


def test_a_refused_recomputation_changes_nothing(tmp_path, change):
    Crowd(tmp_path, job=WALKS)
    change(toy_jobs.ToyWalk, revision=2)
    edit(tmp_path, "realisations = 3", "realisations = 4")
    with pytest.raises(InputError, match="realisations = 3"):
        queue_recomputation(Folder(tmp_path, despite_edits=True), [], unwatched, time.time())
    assert count(tmp_path, "former_jobs") == 0
