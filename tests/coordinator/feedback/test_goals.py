"""Goals, the forecast, and points where the emulator is least sure."""

import numpy as np
import pytest

from emuherd_coordinator.feedback.adapting import adaptive_points
from emuherd_coordinator.insight.forecast import models_needed
from emuherd_coordinator.points import submission
from emuherd_coordinator.running import train_emulator
from tests.campaigns import Crowd, count, edit, unwatched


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
