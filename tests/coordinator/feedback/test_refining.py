import threading

import numpy as np
import pytest
import toy_jobs
from toy_likelihood import PEAK, true_loglike

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator import running
from emuherd_coordinator.feedback.refining import queue_near_peak
from emuherd_coordinator.inference.samplers.tempering import points_near_peak
from emuherd_coordinator.points.submission import submit_near_peak
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import LIKELIHOOD, Crowd, count, edit, toy_campaign, unwatched


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(20,), extra=LIKELIHOOD)
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_a_tempered_chain_finds_a_thin_ridge_in_a_wide_box():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    widths, centre = np.geomspace(1e-4, 1e-2, 5), np.full(5, 0.3)

    def loglike(places):
        return -(((places - centre) @ turn / widths) ** 2).sum(axis=1) / 2

    start = np.random.default_rng(1).random((30, 5))
    found = points_near_peak(loglike, start, 300, 1, unwatched)
    heights = loglike(found)
    assert len(np.unique(found, axis=0)) == 300
    assert heights[0] > -0.05
    assert -25.05 < heights.min() < -23
    spread = ((found - centre) @ turn / widths).std(axis=0)
    assert spread.max() < 1.3 * spread.min()


def test_refine_adds_a_tier_and_fits_the_likelihood(tmp_path, programs):
    folder = toy_campaign(tmp_path / "toy", tiers=(10, 20), extra=LIKELIHOOD)
    assert "no emulator to refine" in programs.emuherd("refine", folder, fails=True).stderr
    assert "until 'emuherd refine'" in programs.emuherd("run", folder).stderr
    before = emuherd.load(folder)["total"]
    assert "near the peak" in programs.emuherd("refine", folder).stdout
    assert count(folder, "points", "origin = 'refine' AND tier = 3") == 40
    assert count(folder, "points", "origin = 'refine' AND role = 'holdout'") == 10

    emulator, nearby = emuherd.load(folder), {"a": 0.56, "b": 0.59}
    truth = toy_jobs.curve(**nearby).sum()
    assert abs(emulator["total"](nearby) - truth) < abs(before(nearby) - truth) / 20
    expected = true_loglike(**nearby) - ((0.56 - PEAK["a"]) / 0.1) ** 2 / 2
    assert emulator["loglike"](nearby) == pytest.approx(expected, abs=0.01)
    assert emulator.provenance["likelihood"]["nuisance"] == {"gain": 1}
    with pytest.raises(ValueError, match="only near the likelihood's peak"):
        emulator["loglike"]({"a": 0.1, "b": 0.9})


def test_points_that_truly_lie_far_from_the_peak_are_pruned(crowd):
    cloud = np.random.default_rng(0).normal(0, 0.008, (30, 2)) + list(PEAK.values())
    near = [{"a": a, "b": b} for a, b in cloud.tolist()]
    assert min(true_loglike(**point) for point in near) > -20
    far = [{"a": 0.1, "b": 0.9}, {"a": 0.9, "b": 0.2}]
    submit_near_peak(crowd.folder, [*near[:25], far[0]], [*near[25:], far[1]], crowd.now)
    crowd.finish(crowd.join(trusted=True))
    summary = train_emulator(crowd.folder, unwatched).summary
    assert any("Of 32 points" in note and "2 lie more than 25" in note for note in summary.notes)
    curve, loglike = summary.validation["curve"], summary.validation["loglike"]
    assert (curve.holdout.models, curve.near_peak.models, curve.leave_one_out.models) == (2, 5, 46)
    assert loglike.leave_one_out.models == 25


def test_an_interrupted_refinement_goes_on_and_waits_for_the_hosts(crowd):
    train_emulator(crowd.folder, unwatched)
    said = []
    waiting = queue_near_peak(crowd.folder, 6, 0, unwatched, said.append)
    assert queue_near_peak(crowd.folder, 6, 0, unwatched, said.append) == waiting
    host = crowd.join(trusted=True)
    with crowd.folder.scheduling():
        threading.Timer(1.5, crowd.finish, [host]).start()
        running.compute_or_await(Folder(crowd.path), waiting, 1, unwatched, said.append)
    assert "Waiting for the hosts" in said[-1]
    assert crowd.count("results", f"host_id = {host}") == len(waiting) == 12

    assert queue_near_peak(crowd.folder, 6, 0, unwatched, said.append) == []
    assert "not trained on yet" in said[-1]
    train_emulator(crowd.folder, unwatched)
    assert len(queue_near_peak(crowd.folder, 6, 0, unwatched, said.append)) == 12


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("toy_likelihood.Toy", "toy_likelihood.Nothing", "Nothing"),
        ("points = 40", "nuisance = { gian = 1.0 }", "did you mean 'gain'"),
        ("offset = {}", "", "offset"),
    ],
)
def test_a_likelihood_that_cannot_be_used_is_named(crowd, old, new, message):
    train_emulator(crowd.folder, unwatched)
    edit(crowd.path, old, new)
    with pytest.raises(InputError, match=message):
        queue_near_peak(Folder(crowd.path), None, None, unwatched, print)
