"""Wherever a trusted host has computed a task, its result is the one in use."""

import numpy as np
import pytest
import toy_jobs

from emuherd.jobs.results import decode
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.results_table import write_table
from emuherd_coordinator.snapshot import take_snapshot
from tests.campaigns import Crowd, Luck, all_done, query, unwatched
from tests.faults.audit import broken_rules

IN_USE = "SELECT host_id FROM tasks JOIN results ON results.id = result_id WHERE job = 'toy'"


def order_checks(crowd):
    with crowd.folder.ledger.writing() as db:
        rows = db.execute("SELECT id FROM tasks WHERE job = 'toy'").fetchall()
        tasks.order_spot_checks(db, [task for (task,) in rows], crowd.now)


def change(crowd, sql):
    with crowd.folder.ledger.writing() as db:
        db.execute(sql)


@pytest.mark.parametrize("bias", [0, 9e-5])
def test_a_check_replaces_an_agreeing_result_and_all_that_was_made_from_it(tmp_path, bias):
    crowd = Crowd(tmp_path, Luck(0.999))
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases=dict.fromkeys(pair, bias))
    columns = "version, trained_at, fingerprint, digest, summary"
    change(crowd, f"INSERT INTO emulators ({columns}) VALUES (1, 0, '', '', '')")
    change(crowd, "INSERT INTO emulator_results SELECT result_id, 1 FROM tasks")
    order_checks(crowd)
    crowd.finish(*pair)

    assert all_done(tmp_path)
    assert set(query(tmp_path, IN_USE)) == {(1,)}
    snapshot = take_snapshot(crowd.folder)
    for row, (result,) in snapshot.accepted["sum"].items():
        found = decode(crowd.folder.store.get(result.digest), snapshot.jobs["sum"].job.outputs)
        truth = toy_jobs.curve(**snapshot.points[row].values).sum()
        np.testing.assert_allclose(found["total"], truth, rtol=1e-12)
    assert bool(crowd.count("results", "standing = 'withdrawn'")) == bool(bias)
    assert crowd.count("hosts", "strikes") == crowd.count("emulators", "marked") == 0
    assert broken_rules(tmp_path) == []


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
        earlier.setattr("emuherd_coordinator.intake.dispute_at", lambda *_: None)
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
