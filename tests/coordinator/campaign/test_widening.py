"""A range can be widened and keep its runs, and points can be left out of a training."""

import pytest
import toy_jobs

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator import running
from emuherd_coordinator.points.submission import submit_tier
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import count, edit, query, toy_campaign, unwatched

NEW_PART = {"a": 1.7, "b": 0.5}


def run(path):
    folder = Folder(path)
    with folder.scheduling():
        return running.run(folder, 1, unwatched, print)


@pytest.fixture
def path(tmp_path):
    toy_campaign(tmp_path, tiers=(16, 48), alone=True)
    edit(tmp_path, "tiers =", "holdout = 4\ntiers =")
    run(tmp_path)
    return tmp_path


def test_a_wider_range_keeps_its_runs_and_answers_only_where_there_are_some(path):
    before = query(path, "SELECT name, parameters FROM points")
    edit(path, "a = [0.0, 1.0]", "a = [0.0, 2.0]")
    notes = run(path).summary.notes
    assert any("reach only a from" in note for note in notes)
    assert not emuherd.load(path).contains(NEW_PART)
    assert count(path, "points", "role = 'holdout'") == 2 + 4 + 4

    submit_tier(Folder(path), 2, 0)
    assert run(path).summary.models == 48
    assert query(path, "SELECT name, parameters FROM points")[: len(before)] == before
    assert count(path, "results") == count(path, "points") == 48 + 10
    found = emuherd.load(path)["curve"](NEW_PART)
    assert found == pytest.approx(toy_jobs.curve(**NEW_PART), rel=0.01)
    edit(path, "a = [0.0, 2.0]", "a = [0.0, 1.0]")
    with pytest.raises(InputError, match="may only be widened"):
        Folder(path)


@pytest.mark.parametrize("line", ["a = [0.1, 2.0]", "a = [0.0, 0.9]"])
def test_any_other_change_of_a_range_is_refused(path, line):
    edit(path, "a = [0.0, 1.0]", line)
    with pytest.raises(InputError, match=r"'parameters\.a' was"):
        Folder(path)


def test_named_points_are_left_out_of_a_training(path):
    edit(path, "[observables]", '[training]\nleave_out = ["T1-002", "T1-007"]\n[observables]')
    summary = run(path).summary
    assert summary.models == 14
    assert any("leave_out" in note for note in summary.notes)
    edit(path, "T1-007", "T1-07")
    assert any("also names T1-07" in note for note in run(path).summary.notes)
