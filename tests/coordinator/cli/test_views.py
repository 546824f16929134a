"""The verdict that a training ends with."""

from emuherd_coordinator.cli.views import show_verdict
from emuherd_coordinator.insight.accuracy import accuracy_lines
from emuherd_coordinator.running import train_emulator
from tests.campaigns import Crowd, unwatched


def test_a_verdict_keeps_a_worse_version_apart_from_the_current_one(tmp_path, capsys):
    crowd = Crowd(tmp_path, tiers=(12, 24), extra="[accuracy]\ntotal = 1e-20")
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    crowd.submit(2)
    crowd.work(crowd.join(trusted=True), bias=0.05)
    show_verdict(crowd.folder, train_emulator(crowd.folder, unwatched))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Trained version 2: 3 observables, from 24 points."
    at = lines.index("The current emulator, version 1, misses 1 goal in campaign.toml:")
    assert lines[at - 1].startswith("Version 2 did not become the current emulator, as its rms")
    assert lines[at + 1].startswith("total misses its goal of 1e-20%: its 99th-percentile error is")
    assert not any(line.startswith("Emulator:") for line in lines)


def test_a_small_holdout_is_given_with_leave_one_out_errors_and_a_fair_one_alone(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12,))
    crowd.finish(crowd.join(trusted=True))
    summary = train_emulator(crowd.folder, unwatched).summary
    curve, lines = summary.validation["curve"], list(accuracy_lines(summary))
    assert lines[0].startswith("Hold-out errors, 2 points: curve has")
    assert lines[2].startswith("Leave-one-out errors, 12 points: curve has")
    assert lines[2].endswith(f"largest {curve.leave_one_out.max:.2g}%.")
    assert lines[4].startswith("So few hold-out points miss the largest errors")
    fair = curve.model_copy(update={"holdout": curve.holdout.model_copy(update={"models": 30})})
    [line] = accuracy_lines(summary.model_copy(update={"validation": {"curve": fair}}))
    assert line.startswith("Hold-out errors, 30 points")
