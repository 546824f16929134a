import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from emuherd.baselines import BASELINES, NONE, find_baseline
from emuherd.baselines.derived import derived_quantity
from emuherd.baselines.matter.growth import GrowthAtRedshifts
from emuherd.baselines.matter.nonlinear import nonlinear_power
from emuherd.baselines.matter.structure import linear_power
from emuherd.errors import InputError
from emuherd.numerics.points import Points
from emuherd.observables import Axis, Observable
from tests.reference import FIDUCIAL, HOD, MASSIVE, PLANCK, Universe

AXES = {
    "ell": Axis(name="ell", unit="", scale="linear", nodes=(2, 220, 3000)),
    "k": Axis(name="k", unit="", scale="log", nodes=(0.001, 0.07, 10)),
    "mass": Axis(name="mass", unit="", scale="log", nodes=(2e12, 1e15)),
    "r": Axis(name="r", unit="", scale="log", nodes=(0.3, 2, 30)),
    "z": Axis(name="z", unit="", scale="log1p", nodes=(0.5, 2)),
}
CURVED = PLANCK | {"omk": -0.05, "r": 0.1, "w": -0.7, "mnu": 0.06}
PINNED = json.loads(Path(__file__).with_name("baseline_numbers.json").read_text())
MATTER_POINTS = [
    MASSIVE,
    FIDUCIAL,
    MASSIVE | {"omega_m": 0.12, "h": 0.55, "w0": -0.7, "wa": 0.69, "omega_nu": 0.01},
]
_BY_HUBBLE = {name: value for name, value in CURVED.items() if name != "theta_MC_100"}
CMB_POINTS = [
    CURVED,
    CURVED | {"omk": 0.1, "w": -1.4, "tau": 0.3, "mnu": 0.0},
    _BY_HUBBLE | {"H0": 61.0, "omk": 0.0, "nnu": 3.6, "wa": -0.8, "TCMB": 2.6, "meffsterile": 0.2},
    _BY_HUBBLE | {"thetastar_100": 1.05},
]
DERIVED = (
    *("H0", "theta_MC_100", "theta_at_H0_30", "theta_at_H0_100"),
    *("horizon_angle_at_H0_100", "tau_at_zrei_50"),
)


def pinned_points(name):
    if name.startswith("hod"):
        return [point | HOD for point in MATTER_POINTS]
    if name.startswith("cmb") and name.endswith(("/2", "/4")):  # These are for flat models.
        return [point | {"omk": 0.0} for point in CMB_POINTS]
    return CMB_POINTS if name.startswith("cmb") else MATTER_POINTS


def guess(name, point, *axes):
    model, features = BASELINES[name].on_grid(*axes)(Points(point))
    return np.broadcast_to(model, [len(nodes) for nodes in axes]), features


@pytest.mark.parametrize("name", sorted((BASELINES.keys() | PINNED.keys()) - {NONE, "derived"}))
def test_the_numbers_under_a_name_never_change(name):
    """Saved emulators hold only what their baseline left over, so any change would corrupt them."""
    baseline, pinned = BASELINES[name], PINNED[name]
    axes = [AXES[axis].values for axis in baseline.axes or ()]
    points = pinned_points(name)
    assert list(baseline.hides) == pinned["hides"]
    for point, expected in zip(points, pinned["numbers"], strict=True):
        found = [*guess(name, point, *axes)]
        if stretch := baseline.stretch:
            found.append(stretch.moved(axes[0], stretch.factor(Points(point))))
        np.testing.assert_allclose(np.concatenate(found, axis=None), expected, 1e-9, 1e-10)


def test_the_quantities_that_bound_saved_regions_never_change():
    found = [[derived_quantity(name, point) for name in DERIVED] for point in CMB_POINTS]
    np.testing.assert_allclose(found, PINNED["derived"], rtol=1e-9)


def test_fsigma8_is_near_cambs_with_heavy_neutrinos():
    point = MASSIVE | {"omega_nu": 0.01, "h": 0.8}
    z = np.linspace(0, 2.02, 6)
    universe = Universe(point, z)
    true = universe.results.get_fsigma8()[::-1] * np.sqrt(universe.scale)
    np.testing.assert_allclose(np.exp(guess("fsigma8/2", point, z)[0]), true, rtol=3e-3)


def test_the_model_of_lensing_is_near_cambs():
    pp = emuherd.load("pico")["pp"]
    model = np.exp(guess("cmb_lensing/1", CURVED, pp.axes["ell"])[0])
    np.testing.assert_allclose(model[8:600], pp(CURVED)[8:600], rtol=0.15)


@pytest.mark.parametrize("point", [FIDUCIAL, MASSIVE])
def test_growth_on_small_scales_is_cambs(point):
    z = np.array([0, 0.5, 2.0])
    power = Universe(point, z).power(np.array([15.0]), "delta_nonu")[0]
    growth = GrowthAtRedshifts(z).log_growth(Points(point), total=False)[:, -1]
    np.testing.assert_allclose(2 * (growth - growth[0]), np.log(power / power[0]), atol=3e-4)


@given(st.floats(0.005, 1.2), st.floats(0.55, 0.85), st.floats(0.85, 1.05))
def test_the_nonlinear_baseline_is_near_the_linear_one_on_large_scales(sigma8, h, ns):
    point, k, z = (
        Points(MASSIVE | {"sigma8": sigma8, "h": h, "ns": ns}),
        np.array([0.005, 0.25]),
        np.arange(5.0),
    )
    boost = nonlinear_power(k, z, total=True)(point)[0] - linear_power(k, z, total=True)(point)[0]
    assert np.abs(boost[0]).max() < 0.02
    assert ((boost[1] > -0.15) & (boost[1] < 3 * sigma8**2 + 0.02)).all()


def test_a_baseline_for_another_shape_is_refused():
    with pytest.raises(InputError, match="doesn't fit rdrag"):
        find_baseline("linear_pk/1", Observable(name="rdrag", description="", unit=""), FIDUCIAL)


@pytest.mark.parametrize(
    ("name", "own", "stand_in"),
    [
        ("cmb_envelope/1", "tau", {"zrei": 7.67}),
        ("cmb_envelope/1", "logA", {"sigma8": 0.811}),
        ("cmb_nonlinear_pk/2", "logA", {"sigma8": 0.811}),
        ("cmb_hubble/1", "mnu", {"omnuh2": 0.000645}),
    ],
)
def test_other_inputs_of_plancks_model_stand_in_for_their_parameters(name, own, stand_in):
    point = {"ombh2": 0.02237, "omch2": 0.12, "H0": 67.36, "tau": 0.0544, "logA": 3.045}
    point |= {"ns": 0.9649, "omk": 0.0, "r": 0.0, "w": -1.0, "mnu": 0.06}
    other = {key: value for key, value in point.items() if key != own} | stand_in
    axes = [AXES[axis].values for axis in BASELINES[name].axes]
    np.testing.assert_allclose(
        guess(name, other, *axes)[0], guess(name, point, *axes)[0], atol=3e-3
    )
