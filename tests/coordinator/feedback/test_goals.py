"""Goals, the forecast, and points where the emulator is least sure."""

import numpy as np
import pytest

import emuherd
from emuherd.fitting.adaptive import least_sure_points
from emuherd_coordinator.feedback.adapting import adaptive_points
from emuherd_coordinator.insight.forecast import models_needed
from emuherd_coordinator.points import submission
from emuherd_coordinator.training.train import train_emulator
from tests.campaigns import Crowd, count, edit, unwatched

RANDOM = np.random.default_rng(1)


def test_the_forecast_follows_a_power_law():
    least, likely, most = models_needed(100, exponent=1, excess=2)
    assert least <= 100 <= most
    assert least < likely < most
    assert models_needed(100, 1, 1) == (0, 0, 0)


def test_a_goal_is_missed_forecast_and_then_met_with_adaptive_points(programs, tmp_path):
    # A polynomial would fit the toy curve exactly, and leave no error to forecast.
    extra = '[training]\nmodel = "gaussian_process"\n[accuracy]\ncurve = { rms = 1e9 }'
    crowd = Crowd(tmp_path / "campaign", tiers=(14, 28), extra=extra)
    host = crowd.join(trusted=True)
    crowd.work(host)
    train_emulator(crowd.folder, unwatched)
    [goal] = crowd.status().goals
    assert (goal.met, goal.models) == (True, None)
    edit(crowd.path, "1e9", str(goal.error / 4))
    [goal] = programs.status(crowd.path)["goals"]
    assert not goal["met"]
    # Each point's two tasks were said to take a second.
    assert goal["cpu_hours"] == pytest.approx(2 * goal["models"][1] / 3600)
    assert "Tier 2 adds 14" in " ".join(goal["sentences"])

    crowd.folder.reread()
    name, first = adaptive_points(crowd.folder, 8, None)
    submission.submit_adaptive(crowd.folder, first, crowd.now)
    printed = programs.emuherd("submit", crowd.path, "--adaptive", goal["models"][2]).stdout
    second = np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1)
    gaps = [np.hypot(*(second[:4] - [each["a"], each["b"]]).T).min() for each in first]
    assert min(gaps) > 0.03  # Points that are only queued count as well.
    crowd.work(host)
    train_emulator(crowd.folder, unwatched)
    assert (name, crowd.status().goals[0].met) == ("curve", True)
    assert count(crowd.path, "points", "origin = 'adaptive' AND tier = 3") == 8


@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
def test_a_thin_side_of_the_box_is_named_and_gets_the_new_points(model):
    a, b = RANDOM.random((2, 50))
    a = np.append(0.6 * a[2:], [0.9, 1])
    emulator = emuherd.fit({"a": a, "b": b}, 2 + np.sin(4 * a + 3 * b), holdout=0, model=model)
    outlook = emulator.provenance["validation"]["output"]["outlook"]
    assert outlook["sides"]["a"] == "high"
    assert outlook["times_typical"] > 3
    box = emulator.space.with_constraints({})
    chosen = least_sure_points(emulator["output"], box, 4, [], seed=0)
    assert np.median([each["a"] for each in chosen]) > 0.7
    assert np.ptp([each["b"] for each in chosen]) > 0.4


def test_noise_shows_as_an_error_that_doesnt_fall():
    a = RANDOM.random(200)
    noisy = 1 + a[:, None] + 0.01 * RANDOM.normal(size=(200, 30))
    found = emuherd.fit({"a": a}, noisy, model="polynomial").provenance["validation"]["output"]
    assert abs(found["outlook"]["exponent"]) < 0.1
