"""CMB replicas may differ at low multipoles only as curvature makes honest builds differ."""

import numpy as np
import pytest

from emuherd.jobs import results
from emuherd.jobs.job import Job
from emuherd.jobs.results import BadResultError
from emuherd_coordinator.results.replica_comparison import Dispute, dispute_at
from emuherd_worker.jobs.cmb import run
from tests.campaigns import Crowd, Luck, all_done
from tests.coordinator.training.checks.test_lone_results import lone_results, with_a_record
from tests.reference import PLANCK

JOB = Job(
    kind="cmb", revision=1, settings={"lmax": 400, "lens_potential_accuracy": 1, "tensors": True}
)
POINT = PLANCK | {"omk": 0.0, "r": 0.1, "w": -1.0, "mnu": 0.06}
ELL = np.arange(2, 401)


@pytest.fixture(scope="module")
def honest():
    return JOB.check(results.encode(run(JOB.spec, POINT, {})), POINT)


@pytest.mark.parametrize("name", ["tt", "ee", "bb", "pp"])
@pytest.mark.parametrize(
    ("omk", "change", "outcome"),
    [
        (0, 0.012 * (ELL == 38), "strike"),
        (0, 0.004 * (ELL < 200), "strike"),
        (1e-4, 0.0025 * (ELL == 2), "agree"),
        (1e-4, 0.012 * (ELL == 38), "strike"),
        (1e-6, 0.9 * (ELL < 62), "strike"),
        (-0.1, 0.012 * (abs(ELL - 38) < 5), "agree"),
        (-0.1, 0.6 * (abs(ELL - 42) < 10), "strike"),
        (0.25, 0.6 * (abs(ELL - 42) < 10), "strike"),
        (-0.25, 0.6 * (abs(ELL - 42) < 10), "spike"),
        (-0.25, 0.9 * (ELL == 38), "strike"),
        (-0.25, 0.6 * (ELL == 2), "strike"),
        (-0.25, 0.1 * (abs(ELL - 60) < 25), "strike"),
        (-0.1, 0.012 * (ELL < 130), "strike"),
        (-0.1, 0.012 * (ELL == 150), "strike"),
        (0.1, 0.012 * (ELL == 38) + 0.004 * (ELL == 390), "strike"),
    ],
)
def test_only_curvature_allows_glitches_and_only_short_ones(honest, name, omk, change, outcome):
    found = dispute_at({"omk": omk}, honest, honest | {name: honest[name] * (1 - change)}, JOB)
    if outcome == "spike":
        outcome = "excused" if name in ("tt", "ee") else "strike"
    assert outcome == ("agree" if not found else "excused" if found.excused else "strike")
    assert not found or found.output == name


def test_te_is_held_to_its_own_small_scale_at_low_multipoles(honest):
    forged = honest | {"te": honest["te"] * (1 + 0.01 * (ELL < 10))}
    assert dispute_at(POINT, honest, forged, JOB).output == "te"


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("tt_scalar", 1.001, "tt is not the sum"),
        ("bb_tensor", -1, "bb is not the sum"),
        ("te_unlensed", 3, "larger than temperature and polarisation allow"),
        ("comoving_distance", -1, "comoving_distance"),
        ("angular_diameter_distance", 0, "angular_diameter_distance"),
        ("luminosity_distance", -1, "luminosity_distance"),
        ("YHe", 5, "YHe"),
        ("zrei", -1, "zrei"),
    ],
)
def test_impossible_values_are_refused(honest, name, factor, message):
    payload = results.encode(honest | {name: factor * honest[name]})
    with pytest.raises(BadResultError, match=message):
        JOB.check(payload, POINT)


def test_a_trusted_host_settles_an_excused_dispute_and_nobody_is_struck(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "emuherd_coordinator.results.intake.dispute_at",
        lambda *_: Dispute("curve", 0.5, excused=True),
    )
    crowd = Crowd(tmp_path, Luck(0.999), alone=True)
    glitchy = crowd.join()
    crowd.finish(glitchy, crowd.join(), biases={glitchy: 0.5})
    assert all_done(tmp_path)
    assert crowd.count("disputes")
    assert crowd.wrong_results_in_use() == crowd.count("hosts", "strikes") == 0


def test_the_loser_of_an_excused_dispute_no_longer_stands_alone(tmp_path, monkeypatch):
    crowd, glitchy, other = with_a_record(tmp_path, (8, 14, 15))
    crowd.work(glitchy)
    assert lone_results(crowd) >= 6
    monkeypatch.setattr(
        "emuherd_coordinator.results.intake.dispute_at",
        lambda *_: Dispute("curve", 0.5, excused=True),
    )
    crowd.submit(3)
    crowd.rng.number = 0  # It draws a spot check.
    assert crowd.work(glitchy, bias=0.5) == crowd.check() == 1
    assert crowd.count("results", f"host_id = {glitchy} AND alone AND standing != 'withdrawn'") == 0
    assert crowd.count("records", f"host_id = {glitchy} AND (streak OR vouched)") == 0
    crowd.finish(glitchy, other)
    assert all_done(tmp_path)
    assert lone_results(crowd) == crowd.count("hosts", "strikes") == 0
