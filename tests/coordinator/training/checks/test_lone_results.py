"""A result stands alone only where a forgery of it couldn't move predictions by their std."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd.fitting.fit import fit_observable
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.training.checks.influence import Influence
from emuherd_coordinator.training.checks.suspects import outlier_names
from emuherd_coordinator.training.samples import read_samples
from emuherd_coordinator.training.train import up_to_date
from tests.campaigns import NO_CHECKS, Crowd, Luck, all_done, query, unwatched

POLYNOMIALS = '[training]\nmodel = "polynomial"\n'
QUICK_TRUST = "[replication]\ntrust_after = 3\n"


def lone_results(crowd):
    sql = "SELECT task_id FROM results WHERE standing = 'accepted' GROUP BY 1 HAVING count(*) = 1"
    return len(query(crowd.path, sql + " AND max(host_id) > 1"))


def with_a_record(path, tiers, rules=QUICK_TRUST, join=Crowd.join, model="gaussian_process"):
    """Two hosts have done the first tier, and the first's next results will stand alone."""
    extra = f'[training]\nmodel = "{model}"\n{rules}'
    crowd = Crowd(path, Luck(0.6), tiers=tiers, holdout=False, alone=True, extra=extra)
    hosts = join(crowd), join(crowd)
    crowd.finish(*hosts)
    crowd.submit(2)
    return crowd, *hosts


def forge_first(crowd, host, bias):
    """It does all the rest honestly. Returns the forged point."""
    first, *rest = crowd.assignments(host)
    crowd.deliver(host, first, bias=bias)
    for each in rest:
        crowd.deliver(host, each)
    crowd.work(host)
    assert all_done(crowd.path)
    return first.parameters


@pytest.mark.parametrize(("bias", "quorum"), [(3e-5, 2), (3e-4, 2), (1e-2, 2), (1e-2, 1)])
def test_no_forgery_of_any_size_moves_a_small_campaigns_emulator(tmp_path, bias, quorum):
    crowd, forger, honest = with_a_record(tmp_path, (8, 14), f"{QUICK_TRUST}quorum = {quorum}")
    point = forge_first(crowd, forger, bias)
    assert lone_results(crowd) >= 6
    version = crowd.train(lambda: crowd.finish(honest, crowd.join()))
    assert (version.summary.models, version.rests_on_withdrawn) == (14, False)
    curve = emuherd.load(tmp_path)["curve"]
    assert (np.abs(curve(point) - toy_jobs.curve(**point)) <= 1.5 * curve.std(point)).all()
    assert crowd.wrong_results_in_use() == 0


def test_volunteers_compute_the_replicas_that_a_served_training_orders(tmp_path):
    crowd, first, second = with_a_record(tmp_path, (8, 14), QUICK_TRUST + "spot_checks = 0")
    crowd.work(first)
    assert lone_results(crowd) >= 6
    version = crowd.train(lambda: crowd.work(second) + crowd.work(first))
    assert (lone_results(crowd), crowd.count("results", "host_id = 1")) == (0, 0)
    assert up_to_date(crowd.folder) == version


def test_without_a_server_the_owners_machine_confirms_them(tmp_path):
    crowd, forger, _ = with_a_record(tmp_path, (8, 14))
    forge_first(crowd, forger, 9e-5)
    version = train_emulator(crowd.folder, unwatched)
    assert (lone_results(crowd), version.summary.models) == (0, 14)
    assert up_to_date(crowd.folder) == version


def test_results_that_nobody_confirms_in_time_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("emuherd_coordinator.running.due_after", lambda _: 0)
    crowd, forger, _ = with_a_record(tmp_path, (10, 14), NO_CHECKS + "trust_after = 8")
    forge_first(crowd, forger, 3e-4)
    version = crowd.train(lambda: None)
    assert version.summary.models <= 10
    assert "not finished yet" in version.summary.notes[-1]
    assert "wait for a second volunteer" in crowd.status().waiting[0]


def test_a_large_campaigns_results_stand_alone(tmp_path):
    crowd, first, second = with_a_record(tmp_path, (8, 400), model="polynomial")
    crowd.work(first)
    crowd.train(lambda: crowd.finish(first, second))
    assert lone_results(crowd) > 350


def test_a_forgery_that_passes_moves_a_large_noisy_fit_by_under_a_std_even_at_corners(tmp_path):
    crowd = Crowd(tmp_path, tiers=(300,), holdout=False, alone=True, extra=POLYNOMIALS)
    crowd.work(crowd.join(trusted=True))
    snapshot = write_table(crowd.folder, unwatched)
    campaign, rng = crowd.folder.campaign, np.random.default_rng(0)
    target = campaign.targets["curve"]
    samples = read_samples(crowd.folder, snapshot, target)
    noisy = samples.values * (1 + 1e-3 * rng.normal(size=(300, 1)))

    def fitted(values):
        fit = fit_observable(replace(samples, values=values), campaign.space, target.recipe)
        influence = Influence(fit)
        far = outlier_names([fit.validation.leave_one_out], influence.smallest_std)
        return fit.predictor, lambda name: name not in far and influence.hidden_shift(name) <= 1

    honest, stands = fitted(noisy)
    standing = [row for row, name in enumerate(samples.names) if stands(name)]
    assert len(standing) > 200
    outermost = max(standing, key=lambda row: samples.points[row]["a"] + samples.points[row]["b"])
    corners = [{"a": a, "b": b} for a, b in product((0.0, 1.0), repeat=2)]
    passed = 0
    for row, size in product((standing[0], outermost), (-3e-3, -1e-3, 1e-3, 3e-3, 1e-2, 1e-1)):
        forged = noisy.copy()
        forged[row] *= 1 + size
        predictor, stands = fitted(forged)
        if stands(samples.names[row]):
            passed += 1
            for point in (samples.points[row], *corners):
                assert (np.abs(predictor(point) - honest(point)) <= honest.std(point)).all()
    assert 0 < passed <= 8


@pytest.mark.parametrize("join", [Crowd.join, Crowd.join_openly])
def test_forgeries_sent_just_before_leaving_are_caught_with_no_training(tmp_path, join):
    crowd, forger, honest = with_a_record(tmp_path, (8, 11), join=join)
    crowd.work(forger, bias=0.01)
    assert crowd.wrong_results_in_use() == 3
    crowd.scheduler.record_leaving(forger)
    again = crowd.join(sibling=forger) if join is Crowd.join else crowd.join_openly()
    crowd.work(again, bias=0.01)  # It would confirm itself if it could.
    crowd.finish(honest, crowd.join())
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0
    assert crowd.host(forger).strikes
