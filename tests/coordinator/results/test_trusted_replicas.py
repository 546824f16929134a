"""Wherever a trusted host has computed a task, its result is the one in use."""

import sqlite3
from contextlib import closing, contextmanager, nullcontext

import numpy as np
import pytest
import toy_jobs
from safetensors.numpy import load

from emuherd.jobs.kind import find_kind
from emuherd.jobs.results import decode, encode
from emuherd_coordinator.admin import access
from emuherd_coordinator.admin.recomputing import queue_recomputation
from emuherd_coordinator.ledger import jobs, tasks
from emuherd_coordinator.results.intake import Receipt
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import Store
from tests.campaigns import Crowd, Luck, all_done, count, query, unwatched
from tests.faults.audit import broken_rules
from tests.stored import unpack

IN_USE = "SELECT host_id FROM tasks JOIN results ON results.id = result_id WHERE job = 'toy'"
EXACT = '[training]\nmodel = "polynomial"'


@contextmanager
def revised(monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(find_kind(kind), "revision", 2)
        jobs._parse.cache_clear()
        yield
    jobs._parse.cache_clear()


def order_checks(crowd, job="toy"):
    with crowd.folder.ledger.writing() as db:
        rows = db.execute("SELECT id FROM tasks WHERE job = ?", [job]).fetchall()
        tasks.order_spot_checks(db, [task for (task,) in rows], crowd.now)


def change(crowd, sql):
    with crowd.folder.ledger.writing() as db:
        db.execute(sql)


def checked_after_the_work(path, bias, **campaign):
    """Two volunteers do it all, and a trusted host then computes the first job again."""
    crowd = Crowd(path, Luck(0.999), **campaign)
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases=dict.fromkeys(pair, bias))
    columns = "version, trained_at, fingerprint, digest, summary"
    summary = '{"models": 8, "validation": {}, "notes": []}'
    change(crowd, f"INSERT INTO emulators ({columns}) VALUES (1, 0, '', '', '{summary}')")
    change(crowd, "INSERT INTO emulator_results SELECT result_id, 1 FROM tasks")
    order_checks(crowd)
    crowd.check()
    assert all_done(path)
    assert set(query(path, IN_USE)) == {(1,)}
    assert crowd.count("results", "standing = 'withdrawn'") == 0
    return crowd, pair


def worst_total(crowd):
    snapshot, errors = take_snapshot(crowd.folder), []
    for row, (result,) in snapshot.accepted["sum"].items():
        found = decode(crowd.folder.store.get(result.digest), snapshot.jobs["sum"].job.outputs)
        errors.append(found["total"] / toy_jobs.curve(**snapshot.points[row].values).sum() - 1)
    return np.abs(errors).max()


@pytest.mark.parametrize(("bias", "cost"), [(0, 1), (5e-9, 1), (3e-7, 0.05)])
def test_work_on_a_replaced_input_stays_if_the_difference_cannot_matter(tmp_path, bias, cost):
    """The sum costs 0.1, so in the last case it is the costlier job."""
    crowd, pair = checked_after_the_work(tmp_path, bias, job=f"stated_cost = {cost}")
    crowd.train(lambda: crowd.finish(*pair))
    # The sum's tolerance is 1e-9, so its later replicas agree only if they read the same input.
    order_checks(crowd, "sum")
    assert crowd.check()
    assert crowd.count("results", "standing = 'withdrawn'") == crowd.count("disputes") == 0
    assert crowd.count("emulators", "marked") == 0
    assert broken_rules(tmp_path) == []


def test_where_it_matters_a_training_has_that_work_redone_and_its_credit_stays(tmp_path):
    crowd, pair = checked_after_the_work(tmp_path, 9e-5, tiers=(40,), holdout=False, extra=EXACT)
    assert worst_total(crowd) > 8e-5
    credit = [crowd.host(each).credit for each in pair]
    version = train_emulator(crowd.folder, unwatched)
    assert worst_total(crowd) < 1e-12
    assert [crowd.host(each).credit for each in pair] == credit
    assert query(tmp_path, "SELECT version FROM emulators WHERE marked") == [(1,)]
    assert (version.summary.models, crowd.count("hosts", "strikes")) == (40, 0)
    assert broken_rules(tmp_path) == []


def test_work_under_way_goes_on_with_the_input_that_it_has(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999), extra="[replication]\nquorum = 1")
    host = crowd.join()
    while (begun := crowd.assignments(host))[0].job.kind == "toy":
        for each in begun:
            crowd.deliver(host, each, bias=5e-9)
    order_checks(crowd)
    crowd.check()
    assert {crowd.deliver(host, each) for each in begun} == {Receipt.TAKEN}
    order_checks(crowd, "sum")
    crowd.finish(host)
    assert all_done(tmp_path)
    assert crowd.count("results", "standing = 'withdrawn'") == crowd.count("disputes") == 0


def test_an_outdated_jobs_results_stay_even_where_it_matters(tmp_path, monkeypatch):
    crowd, _ = checked_after_the_work(tmp_path, 9e-5, tiers=(40,), holdout=False, extra=EXACT)
    with revised(monkeypatch, "toy_total"):
        assert train_emulator(Folder(tmp_path), unwatched).summary.models == 40
    assert crowd.count("results", "standing = 'withdrawn'") == 0


@pytest.mark.parametrize("outdated", [False, True])
@pytest.mark.parametrize("difference", [1e-9, 1e-4])
def test_an_upgrade_keeps_the_simulations_of_a_volunteers_spectra(
    tmp_path, monkeypatch, difference, outdated
):
    """Release 0.2.0 left a volunteer's CAMB result in use beside a trusted replica."""
    path = unpack("0.2.0", "pm", tmp_path)
    store, camb = Store(path / "results"), "SELECT id FROM tasks WHERE job = 'camb' LIMIT 3"
    with closing(sqlite3.connect(path / "ledger.sqlite")) as db, db:
        db.execute("INSERT INTO volunteers (id) VALUES (2)")
        db.execute("INSERT INTO hosts (id, volunteer_id, name) VALUES (2, 2, 'laptop')")
        rows = db.execute(f"SELECT id, task_id, digest FROM results WHERE task_id IN ({camb})")
        for result, task, digest in rows.fetchall():
            arrays = load(store.get(digest))
            arrays["wide_pk_cb"] = arrays["wide_pk_cb"] * (1 + difference)
            db.execute("UPDATE results SET host_id = 2 WHERE id = ?", [result])
            attempt = db.execute(
                "INSERT INTO attempts (lease_id, task_id, host_id, state, due) "
                "SELECT min(id), ?, 1, 'delivered', 0 FROM leases",
                [task],
            ).lastrowid
            db.execute(
                "INSERT INTO results (attempt_id, task_id, host_id, digest, standing, alone) "
                "VALUES (?, ?, 1, ?, 'accepted', 0)",
                [attempt, task, store.put(encode(arrays))],
            )
    credit = query(path, "SELECT credit FROM hosts")
    with revised(monkeypatch, "pm") if outdated else nullcontext():
        write_table(Folder(path), unwatched)
        assert set(query(path, IN_USE.replace("toy", "camb"))) == {(1,)}
        if outdated or difference < 1e-8:
            train_emulator(Folder(path), unwatched)
    assert all_done(path)
    assert count(path, "results", "standing = 'withdrawn'") == 0
    assert query(path, "SELECT credit FROM hosts") == credit


def test_a_forged_input_marks_an_emulator_whose_own_results_were_superseded(tmp_path, monkeypatch):
    crowd = Crowd(tmp_path, Luck(0.999), extra="[replication]\nquorum = 1\nspot_checks = 0")
    crowd.finish(host := crowd.join())
    train_emulator(crowd.folder, unwatched)
    sums = "SELECT result_id FROM tasks WHERE job = 'sum'"
    change(crowd, f"DELETE FROM emulator_results WHERE result_id NOT IN ({sums})")
    with revised(monkeypatch, "toy_total"):
        folder = Folder(tmp_path, despite_edits=True)
        queue_recomputation(folder, (), unwatched, crowd.now)
        assert crowd.count("emulators", "marked") == 0
        access.ban(folder, str(host), crowd.now)
    assert crowd.count("emulators", "marked") == 1


def test_a_cheap_input_of_costly_work_is_checked_before_that_begins(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999), job="stated_cost = 0.004")
    crowd.finish(crowd.join(), crowd.join())
    assert set(query(tmp_path, IN_USE)) == {(1,)}
    assert crowd.count("results", "standing = 'withdrawn'") == 0


def test_stored_results_are_held_to_todays_checks(tmp_path, monkeypatch):
    """An earlier release had a wider tolerance, and kept the first of two replicas in use."""
    crowd = Crowd(tmp_path, Luck(0.999), alone=True)
    forger, honest, other = crowd.join(), crowd.join(), crowd.join()
    with monkeypatch.context() as earlier:
        earlier.setattr("emuherd_coordinator.results.intake.dispute_at", lambda *_: None)
        crowd.deliver(forger, crowd.assignments(forger)[0], bias=0.04)
        crowd.scheduler.take_back()
        crowd.finish(honest, other)
        order_checks(crowd)
        crowd.check()
    first = "(SELECT min(id) FROM results WHERE task_id = tasks.id)"
    change(crowd, f"UPDATE tasks SET result_id = {first}")
    assert crowd.wrong_results_in_use() == 1

    write_table(crowd.folder, unwatched)
    assert set(query(tmp_path, IN_USE)) == {(1,)}
    assert [crowd.host(each).strikes for each in (forger, honest, other)] == [1, 0, 0]
    assert broken_rules(tmp_path) == []
