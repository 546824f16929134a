import shutil

import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd_coordinator.admin import access
from emuherd_coordinator.points import submission
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.training.train import TooFewResultsError
from emuherd_coordinator.training.watch import training_state
from tests.campaigns import Crowd, edit, unwatched


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 24))
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_holdout_results_have_no_effect_on_the_emulator(crowd):
    train_emulator(crowd.folder, unwatched)
    before = emuherd.load(crowd.path)["curve"].parts[0].model.arrays()
    (crowd.path / "more.csv").write_text("a,b\n0.2,0.2\n0.8,0.3\n")
    submission.submit_table(crowd.folder, crowd.path / "more.csv", crowd.now, holdout=True)
    crowd.work(crowd.join(trusted=True), bias=0.5)
    version = train_emulator(crowd.folder, unwatched)
    after = emuherd.load(crowd.folder.version_folder(2))["curve"].parts[0].model.arrays()
    assert all(np.array_equal(before[name], after[name]) for name in before)
    assert version.summary.validation["curve"].holdout.max == pytest.approx(100 / 3, rel=0.01)
    notes = version.summary.notes
    assert any("curve's errors at the hold-out are over 4 std" in note for note in notes)


def test_the_figures_are_the_saved_emulators_true_errors(crowd):
    edit(crowd.path, "curve = {}", 'curve = { model = "gaussian_process" }')  # Or it is exact.
    crowd.folder.reread()
    crowd.submit(2)
    crowd.finish(crowd.join(trusted=True))
    summary = train_emulator(crowd.folder, unwatched).summary.validation["curve"]
    curve = emuherd.load(crowd.path)["curve"]
    errors = [curve(p) / toy_jobs.curve(**p) - 1 for p in crowd.folder.campaign.holdout.values()]
    assert summary.holdout.max == pytest.approx(100 * np.abs(errors).max())
    assert [(each.tier, each.models) for each in summary.by_tier] == [(1, 12), (2, 24)]
    assert summary.by_tier[0].rms > summary.by_tier[1].rms == summary.holdout.rms


def test_a_clearly_worse_version_is_passed_over_unless_adopted(crowd):
    train_emulator(crowd.folder, unwatched)
    crowd.submit(2)
    crowd.work(crowd.join(trusted=True), bias=0.05)
    assert "its rms error in curve is" in train_emulator(crowd.folder, unwatched).why_not_adopted
    assert emuherd.load(crowd.path).provenance["models"] == 12
    assert "Version 2 was passed over" in crowd.status().passed_over
    train_emulator(crowd.folder, unwatched, adopt=True)
    assert emuherd.load(crowd.path).provenance["models"] == 24


def test_a_marked_emulator_yields_even_to_a_worse_one(crowd):
    train_emulator(crowd.folder, unwatched)
    access.ban(crowd.folder, "2", crowd.now)
    assert crowd.status().emulator.marked
    copy, saved = shutil.copy(crowd.folder.emulator, crowd.path / "copy.h5"), crowd.path / "s.h5"
    for source in (crowd.path, crowd.folder.version_folder(1), copy, saved):
        with pytest.warns(UserWarning, match="withdrawn"):
            loaded = emuherd.load(source)
        assert loaded.withdrawn
        loaded.save(saved)
    with pytest.raises(TooFewResultsError):
        train_emulator(crowd.folder, unwatched)
    assert "5 or more" in training_state(crowd.folder).failure
    crowd.work(crowd.join(trusted=True), bias=0.05)
    assert train_emulator(crowd.folder, unwatched).why_not_adopted is None
    assert not emuherd.load(crowd.path).withdrawn
    assert (crowd.status().emulator.version, training_state(crowd.folder).failure) == (2, None)


def test_the_campaigns_limits_travel_in_its_emulator(crowd):
    file = crowd.path / "campaign.toml"
    file.write_text('known_limits = ["It has no <gas>."]\n' + file.read_text())
    crowd.folder.reread()
    train_emulator(crowd.folder, unwatched)
    emuherd.load(crowd.path).save(crowd.path / "saved.h5")
    saved = emuherd.load(crowd.path / "saved.h5")
    assert saved.limits[0] == "It has no <gas>."
    report = (crowd.folder.version_folder(1) / "report.html").read_text()
    assert all("It has no &lt;gas&gt;." in page for page in (saved._repr_html_(), report))


def test_a_table_that_leaves_a_corner_empty_is_not_trusted_there(tmp_path):
    crowd, rows = (
        Crowd(tmp_path, tier=None, holdout=False),
        np.random.default_rng(0).random((90, 2)),
    )
    rows = rows[rows.sum(axis=1) < 1.05]
    np.savetxt(tmp_path / "table.csv", rows, delimiter=",", header="a,b", comments="")
    submission.submit_table(crowd.folder, tmp_path / "table.csv", crowd.now)
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    curve = emuherd.load(tmp_path)["curve"]
    np.testing.assert_allclose(curve({"a": 0.4, "b": 0.4}), toy_jobs.curve(0.4, 0.4), rtol=1e-3)
    with pytest.raises(emuherd.ParameterError, match="trained_corner"):
        curve({"a": 0.8, "b": 0.8})


def test_the_emulator_answers_only_where_its_points_reach_until_more_come(tmp_path):
    crowd = Crowd(tmp_path, tier=None, holdout=False)
    host, table = crowd.join(trusted=True), tmp_path / "table.csv"
    for rows in ([(a / 7, 0) for a in range(8)], [(a / 5, (3 * a % 7 + 1) / 7) for a in range(6)]):
        table.write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))
        submission.submit_table(crowd.folder, table, crowd.now)
        crowd.finish(host)
        version = train_emulator(crowd.folder, unwatched)
    assert (version.why_not_adopted, version.summary.notes) == (None, ())
    np.testing.assert_allclose(
        emuherd.load(tmp_path)["curve"]({"a": 0.5, "b": 1}), toy_jobs.curve(0.5, 1), rtol=0.05
    )
    first = emuherd.load(crowd.folder.version_folder(1))
    assert "only b from 0 to 0" in first.provenance["notes"][0]
    np.testing.assert_allclose(
        first["curve"]({"a": 0.5, "b": 0}), toy_jobs.curve(0.5, 0), rtol=1e-4
    )
    with pytest.raises(emuherd.ParameterError, match="b = 1 breaks"):
        first["curve"]({"a": 0.5, "b": 1})


def test_a_damaged_version_never_replaces_the_good_copy_and_is_trained_again(crowd, programs):
    train_emulator(crowd.folder, unwatched)
    (crowd.folder.version_folder(1) / "emulator.h5").write_bytes(b"rot")
    programs.emuherd("collect", crowd.path)
    assert emuherd.load(crowd.path).provenance["version"] == 1
    programs.emuherd("run", crowd.path)
    assert emuherd.load(crowd.path).provenance["version"] == 2
