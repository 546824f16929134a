"""A user's analysis with parameters of its own, added to a campaign that has finished."""

import pickle
import shutil

import h5py
import jax
import numpy as np
import pytest
import toy_jobs
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

import emuherd
from emuherd.errors import InputError
from emuherd.fitting.fit import fit_observable
from emuherd.jobs.own_parameters import OwnParameters
from emuherd.jobs.results import BadResultError, decode, encode
from emuherd_coordinator.campaign.campaign import read_campaign
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.checks.influence import Influence
from emuherd_coordinator.training.samples import read_training_set
from tests.campaigns import count, edit, toy_campaign
from tests.programs import Programs

pytestmark = pytest.mark.xdist_group("own parameters")

POINT, OWN = {"a": 0.4, "b": 0.6}, {"tilt": 0.7}
TILT = """
[jobs.tilt]
kind = "toy_tilt"
needs = ["toy"]
bias = 0.04
draws_per_point = 12
parameters = { tilt = [0.0, 1.0], shift = 0.25 }
"""
CENTRAL = """
[jobs.central]
kind = "toy_tilt"
needs = ["toy"]
corrects = "tilt"
only = { training = 1 }
scatter = 0.01
draws_per_point = 10
parameters = { tilt = [0.0, 1.0], shift = 0.25 }
"""


def add_jobs(folder, jobs):
    edit(folder, "[observables]", f"{jobs}[observables]\ntilted = {{}}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("own")) as programs:
        folder = toy_campaign(programs.folder / "campaign", (16,), alone=True)
        edit(folder, "[jobs.toy]", '[training]\nmodel = "polynomial"\n[jobs.toy]')
        programs.emuherd("run", folder)
        add_jobs(folder, TILT + CENTRAL)
        programs.emuherd("run", folder)
    return folder


@pytest.fixture
def emulator(folder):
    return emuherd.load(folder)


def test_nothing_is_run_again_and_the_central_job_takes_out_the_offset(folder, emulator):
    assert count(folder, "attempts") == 18 + 18 + 1
    truth = toy_jobs.tilted(toy_jobs.curve(**POINT), 0.7, 0.25)
    np.testing.assert_allclose(emulator["tilted"](POINT | OWN), truth, rtol=1e-3)
    figures = emulator.provenance["validation"]["tilted"]
    assert (figures["holdout"]["models"], figures["leave_one_out"]["models"]) == (2, 16)
    assert emulator.provenance["models"] == 16
    assert emulator.limits[-1].startswith("std includes the sampling errors")


def test_std_and_covariance_have_the_central_jobs_sampling_errors(emulator):
    tilted, x = emulator["tilted"], [0.2, 0.6, 1.5]
    for tilt in (0.1, 0.9):
        point = POINT | {"tilt": tilt}
        std = tilted.std(point, x=x)
        assert std / tilted(point, x=x) == pytest.approx([0.01 * (1 + tilt)] * 3, rel=0.1)
        assert tilted.covariance(point, x=x)[0] / (std[0] * std) == pytest.approx([1, 1, -1], 0.02)


def test_other_observables_do_without_its_parameters_but_check_them(emulator):
    curve = pickle.loads(pickle.dumps(emulator["curve"]))
    assert list(emulator.space.varied) == ["a", "b", "tilt"]
    assert np.array_equal(curve(POINT), curve(POINT | OWN | {"shift": 0.25}))
    assert np.array_equal(curve(POINT), curve(POINT | {"shift": 0.25}))
    assert list(curve.jacobian(POINT)) == ["a", "b"]
    assert not curve.jacobian(POINT | OWN)["tilt"].any()
    assert emulator.contains(POINT | {"tilt": [0.5, 1.5]}).tolist() == [True, False]
    with pytest.raises(ValueError, match="tilt = 2 is outside"):
        curve(POINT | {"tilt": 2})
    with pytest.raises(ValueError, match="No value for tilt"):
        emulator["tilted"](POINT)
    with pytest.raises(ValueError, match="Give it among the parameters"):
        emulator["tilted"](POINT | OWN, tilt=0.5)
    with jax.enable_x64():
        slope = jax.grad(lambda tilt: emulator["tilted"](POINT | {"tilt": tilt}, x=2.0))(0.7)
    assert slope == pytest.approx(2 * emulator["tilted"](POINT | OWN, x=2.0), rel=0.01)


def test_results_h5_has_each_draw_beside_its_values(folder):
    with h5py.File(folder / "results.h5") as file:
        tilt, values = file["own_parameters/tilt/tilt"][3], file["jobs/tilt/tilted"]
        assert list(values.attrs["axes"]) == ["point", "x", "own_draw"]
        expected = toy_jobs.tilted(file["jobs/toy/curve"][3], tilt[:, None], 0.25)
        np.testing.assert_allclose(values[3].T, expected * (1 + 0.04 * (1 + tilt[:, None])))
        assert len(np.unique(file["own_parameters/tilt/tilt"])) == 18 * 12


def test_a_points_own_noise_shows_in_cross_validation_and_its_worst_draw_in_its_influence(folder):
    campaign = Folder(folder)
    given = read_training_set(campaign, take_snapshot(campaign)).fit_inputs["tilted"]
    space, names = given.space_in(campaign.campaign.space), given.samples.names
    rng = np.random.default_rng(0)
    given.samples.values[:] *= 1 + rng.normal(0, 0.05, 18).repeat(12)[:, None]
    fit = fit_observable(given.samples, space, given.recipe)
    assert fit.validation.summary.leave_one_out.rms > 4
    spread = np.zeros((12, 21))
    spread[0] = 1
    assert Influence(fit).shift_by(names[-1], spread, paired=True) > 1


def test_a_result_is_checked_at_every_draw(folder):
    campaign = Folder(folder)
    snapshot, job = take_snapshot(campaign), campaign.campaign.jobs["tilt"].job
    [result] = snapshot.accepted["tilt"][0]
    values = decode(campaign.store.get(result.digest), job.outputs)["tilted"]
    with pytest.raises(BadResultError, match="far from its shift"):
        job.check(encode({"tilted": values * (1 + np.eye(12)[7])}), snapshot.points[0].values)


def test_its_export_goes_on_and_an_edit_of_the_draws_is_refused(folder, emulator, programs):
    export, again = programs.folder / "all.export", programs.folder / "again"
    programs.emuherd("export", folder, export, "--precision", "0")
    programs.emuherd("init", again, "--from", export)
    programs.emuherd("train", again)
    assert np.allclose(emuherd.load(again)["tilted"](POINT | OWN), emulator["tilted"](POINT | OWN))
    edit(again, "draws_per_point = 12", "draws_per_point = 13")
    with pytest.raises(InputError, match=r"'jobs\.tilt\.draws_per_point' was 12"):
        _ = Folder(again).campaign


def test_it_trains_without_its_kind(folder, emulator, programs, monkeypatch):
    shutil.copytree(folder, again := programs.folder / "again")
    monkeypatch.delenv("PYTHONPATH")
    programs.emuherd("train", again, "--adopt")
    assert np.allclose(emuherd.load(again)["tilted"](POINT | OWN), emulator["tilted"](POINT | OWN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tilt = [0.0, 1.0]", "tlit = [0.0, 1.0]", "did you mean 'tilt'"),
        ("shift = 0.25", "shift = 0.25, bias = 0", "bias is a setting"),
        ("tilt = [0.0, 1.0], ", "", "none of its own parameters varies"),
        (", shift = 0.25", "", r"needs shift.*\[jobs\.tilt\.parameters\]"),
        ("tilt = [0.0, 1.0]", "tilt = [1.0, 0.0]", "reversed"),
        ("tilt = [0.0, 1.0]", "tilt = [0.0, 6.0]", "needs tilt < 5 at every draw"),
        ("tilt = [0.0, 1.0]", 'tilt = "0 to 1"', "write one number"),
        ("draws_per_point = 12", "draws_per_point = 2001", "2000"),
        ("b = [0.0, 1.0]", "b = [0.0, 1.0]\nshift = 0.25", r"under \[parameters\] too"),
        ('"toy_tilt"\nneeds = ["toy"]\nbias = 0.04', '"toy_walk"\nneeds = ["toy"]', "a simulation"),
        ("[observables]", CENTRAL.replace("0.25", "0.3") + "[observables]", "same parameters"),
        (
            "[observables]",
            '[jobs.toy_total]\nneeds = ["toy", "tilt"]\n[observables]',
            "join the two",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    add_jobs(toy_campaign(tmp_path, alone=True), TILT)
    edit(tmp_path, old, new)
    with pytest.raises(InputError, match=f"(?i){message}"):
        read_campaign(tmp_path / "campaign.toml")


@given(st.floats(-1e6, 1e6), st.integers(1, 6))
def test_draws_spread_evenly_whatever_the_order_of_the_names(value, dimensions):
    ranges = {f"p{n}": (n, 2 * n + 1) for n in range(dimensions)}
    own, point = OwnParameters(varied=ranges, draws=64), {"a": value, "b": 1.0}
    turned = OwnParameters(varied=dict(reversed(ranges.items())), draws=80)
    assert turned.at(dict(reversed(point.items())))[:64] == own.at(point)
    unit = np.array([own.space.to_unit(draw) for draw in own.at(point)])
    assert qmc.discrepancy(unit) < (1.25**dimensions - (13 / 12) ** dimensions) / 64


def test_the_draws_that_stored_results_rest_on_never_change():
    own = OwnParameters(varied={"x": (0, 1), "y": (2, 4)}, draws=2)
    assert [(draw["x"], draw["y"]) for draw in own.at({"a": 0.5})] == [
        (0.8763292660005391, 3.1646001669578254),
        (0.6312069322448224, 2.3042807490564883),
    ]
