import json
import shutil

import h5py
import numpy as np
import pytest
import tomlkit
import toy_jobs

import emuherd
from emuherd_coordinator.admin import access
from emuherd_coordinator.points import submission
from emuherd_coordinator.server import trainer
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.train import TooFewResultsError, train_emulator
from emuherd_coordinator.training.watch import training_state
from tests.campaigns import Crowd, edit, query, unwatched
from tests.programs import wait_until


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 24))
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_a_servers_training_that_is_killed_is_tried_again(crowd, monkeypatch):
    monkeypatch.setattr(trainer, "_FIRST_PAUSE", 0.1)
    (own := trainer.Trainer(crowd.folder)).follow()
    assert own.is_busy()
    own.stop()
    wait_until(lambda: own.follow() or (crowd.count("emulators") and not own.is_busy()))
    assert crowd.count("emulators") == 1


def test_a_training_that_finds_damage_says_so_and_is_repeated_once_it_is_mended(crowd):
    train_emulator(crowd.folder, unwatched)
    (own := trainer.Trainer(crowd.folder)).follow()
    [(digest,)] = query(crowd.path, "SELECT digest FROM results ORDER BY id DESC LIMIT 1")
    crowd.folder.store.path(digest).write_bytes(b"")
    [note] = train_emulator(crowd.folder, unwatched).summary.notes
    assert "1 point to be computed again, after a damaged" in note
    crowd.finish(crowd.join(trusted=True))
    own.follow()
    wait_until(lambda: not own.is_busy())
    assert emuherd.load(crowd.path).provenance["notes"] == []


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
    assert "its rms error in curve is" in train_emulator(crowd.folder, unwatched).passed_over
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
    assert train_emulator(crowd.folder, unwatched).passed_over is None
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


def test_points_that_a_fit_couldnt_use_are_refused_at_submission(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 5001))
    file = tmp_path / "campaign.toml"
    free = file.read_text()
    settings = tomlkit.parse(free)
    settings["observables"]["curve"]["model"] = "gaussian_process"
    file.write_text(tomlkit.dumps(settings))
    before = crowd.count("points")
    with pytest.raises(emuherd.EmuherdError, match=r"5,001 training points.*at most 5,000"):
        submission.submit_tier(Folder(tmp_path), 2, crowd.now)
    assert crowd.count("points") == before
    file.write_text(free)
    assert submission.submit_tier(Folder(tmp_path), 2, crowd.now).training == 5001 - 12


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


def test_plain_h5py_reads_the_results_with_axes_units_and_provenance(crowd):
    crowd.submit(2)
    crowd.work(crowd.join(trusted=True, kinds={"toy": 1}))
    train_emulator(crowd.folder, unwatched)
    with h5py.File(crowd.path / "results.h5") as file:
        curve, a, b = file["observables/curve"], file["parameters/a"][:], file["parameters/b"][:]
        assert (curve.attrs["unit"], [each.label for each in curve.dims]) == ("kg", ["point", "x"])
        x = curve.dims[1][0]
        assert x.attrs["unit"] == "m"
        np.testing.assert_array_equal(curve[:], toy_jobs.curve(a[:, None], b[:, None], x[:]))
        assert list(file["points/role"].asstr()[1:3]) == ["holdout", "training"]
        assert np.array_equal(np.isnan(file["observables/total"][:]), file["points/tier"][:] == 2)
        assert json.loads(file.attrs["versions"])["emuherd"] == emuherd.__version__


def test_the_emulator_answers_only_where_its_points_reach_until_more_come(tmp_path):
    crowd = Crowd(tmp_path, tier=None, holdout=False)
    host, table = crowd.join(trusted=True), tmp_path / "table.csv"
    for rows in ([(a / 7, 0) for a in range(8)], [(a / 5, (3 * a % 7 + 1) / 7) for a in range(6)]):
        table.write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))
        submission.submit_table(crowd.folder, table, crowd.now)
        crowd.finish(host)
        version = train_emulator(crowd.folder, unwatched)
    assert (version.passed_over, version.summary.notes) == (None, ())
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
