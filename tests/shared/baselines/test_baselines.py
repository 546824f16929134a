import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from emuherd.baselines import make_baseline
from emuherd.baselines.matter.growth import GrowthSolver
from emuherd.baselines.matter.nonlinear import nonlinear_power
from emuherd.baselines.matter.structure import linear_power
from emuherd.errors import InputError
from emuherd.observables import Axis, Observable
from emuherd.prediction.emulator_file import READY_MADE
from tests.reference import FIDUCIAL, MASSIVE, PLANCK, Universe

AXES = {
    "ell": Axis(name="ell", unit="", scale="linear", nodes=(2, 220, 3000)),
    "k": Axis(name="k", unit="", scale="log", nodes=(0.001, 0.07, 10)),
    "mass": Axis(name="mass", unit="", scale="log", nodes=(2e12, 1e15)),
    "z": Axis(name="z", unit="", scale="log1p", nodes=(0.5, 2)),
}
CURVED = PLANCK | {"omk": -0.05, "r": 0.1, "w": -0.7, "mnu": 0.06}
RELEASED = json.loads(Path(__file__).with_name("baseline_numbers.json").read_text())
#: Every baseline that a template's emulator rests on, with an observable that it suits.
IN_USE = {
    part.form.baseline: part.form.observable
    for path in READY_MADE.glob("*.h5")
    for predictor in emuherd.load(path).values()
    for part in predictor.parts
    if part.form.baseline != "none"
}
# Users' files rest on both.
IN_USE["fsigma8/1"] = IN_USE["fsigma8/2"] = emuherd.load("mira-titan-linear")["fsigma8"].observable


def numbers(name):
    observable, point = IN_USE[name], CURVED if name.startswith("cmb") else MASSIVE
    small = observable.model_copy(
        update={"axes": tuple(AXES[axis.name] for axis in observable.axes)}
    )
    baseline = make_baseline(name, small, point)
    stretch = [baseline.stretch(point)] if baseline.stretch else []
    shown = [len(baseline.hides)] if baseline.hides else []
    return np.concatenate([*baseline.guess(point), stretch, shown], axis=None)


@pytest.mark.parametrize("name", sorted(IN_USE))
def test_the_numbers_under_a_name_never_change(name):
    """Saved emulators hold only what their baseline left over, so any change would corrupt them."""
    np.testing.assert_allclose(numbers(name), RELEASED[name], rtol=1e-9, atol=1e-10)


def test_fsigma8_is_near_cambs_with_heavy_neutrinos():
    point = MASSIVE | {"omega_nu": 0.01, "h": 0.8}
    guess = make_baseline("fsigma8/2", IN_USE["fsigma8/2"], point).guess(point)[0]
    universe = Universe(point, IN_USE["fsigma8/2"].axes[0].values)
    true = universe.results.get_fsigma8()[::-1] * np.sqrt(universe.scale)
    np.testing.assert_allclose(np.exp(guess), true, rtol=3e-3)


def test_the_model_of_lensing_is_near_cambs():
    pp = emuherd.load("pico")["pp"]
    model = np.exp(make_baseline("cmb_lensing/1", pp.observable, CURVED).guess(CURVED)[0])
    np.testing.assert_allclose(model[8:600], pp(CURVED)[8:600], rtol=0.15)


@pytest.mark.parametrize("point", [FIDUCIAL, MASSIVE])
def test_growth_on_small_scales_is_cambs(point):
    z = np.array([0, 0.5, 2.0])
    power = Universe(point, z).power(np.array([15.0]), "delta_nonu")[0]
    growth = GrowthSolver(z).growth(point).log_cold[:, -1]
    np.testing.assert_allclose(2 * (growth - growth[0]), np.log(power / power[0]), atol=3e-4)


@given(st.floats(0.005, 1.2), st.floats(0.55, 0.85), st.floats(0.85, 1.05))
def test_the_nonlinear_baseline_is_near_the_linear_one_on_large_scales(sigma8, h, ns):
    point, k, z = (
        MASSIVE | {"sigma8": sigma8, "h": h, "ns": ns},
        np.array([0.005, 0.25]),
        np.arange(5.0),
    )
    boost = nonlinear_power(k, z, total=True)(point)[0] - linear_power(k, z, total=True)(point)[0]
    assert np.abs(boost[0]).max() < 0.02
    assert ((boost[1] > -0.15) & (boost[1] < 3 * sigma8**2 + 0.02)).all()


def test_a_baseline_for_another_shape_is_refused():
    with pytest.raises(InputError, match="doesn't fit rdrag"):
        make_baseline("linear_pk/1", Observable(name="rdrag", description="", unit=""), FIDUCIAL)
