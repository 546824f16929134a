"""CAMB's names for the parameters."""

import copy

import camb
import numpy as np
import pytest

import emuherd
from tests.emulators import batch_of, emulator
from tests.reference import MASSIVE, PLANCK

CAMB_NAMES = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.12, "As": 2.1e-9, "ns": 0.96}
CAMB_NAMES |= {"w": -0.9, "wa": -0.2, "mnu": 0.15}


def without(point, *names):
    return {name: value for name, value in point.items() if name not in names}


def test_cambs_names_give_cambs_matter_spectrum():
    parameters = camb.set_params(
        **CAMB_NAMES, num_massive_neutrinos=3, dark_energy_model="ppf", redshifts=[0.5], kmax=2
    )
    parameters.WantCls = False
    results, k = camb.get_results(parameters), np.array([0.01, 0.1, 1])
    true = results.get_matter_power_interpolator(False, hubble_units=False, k_hunit=False).P(0.5, k)
    pk = copy.deepcopy(emulator("mira-titan-linear")["linear_pk"])
    np.testing.assert_allclose(pk(CAMB_NAMES, k=k, z=0.5), true, rtol=1e-3)


def test_cambs_names_give_the_same_cmb():
    tt = emulator("planck")["tt"]
    theirs = {"As": 1e-10 * np.exp(PLANCK["logA"]), "cosmomc_theta": PLANCK["theta_MC_100"] / 100}
    np.testing.assert_allclose(
        tt(without(PLANCK, "logA", "theta_MC_100") | theirs), tt(PLANCK), 1e-12
    )


@pytest.mark.parametrize("name", ["planck", "pico"])
def test_h0_stands_in_for_the_acoustic_angle(name):
    cmb, batch = emulator(name), batch_of(name, 30)
    by_hubble = without(batch, "theta_MC_100") | {"H0": cmb["H0"](batch)}
    assert (np.abs(cmb["tt"](by_hubble) - cmb["tt"](batch)) < 0.01 * cmb["tt"].std(batch)).all()
    for wrong in (130.0, 1000.0, -by_hubble["H0"]):
        assert not cmb.contains(by_hubble | {"H0": wrong}).any()


def test_a_jacobian_is_by_the_names_that_were_given():
    pk = emulator("mira-titan-linear")["linear_pk"]
    slopes, value = pk.jacobian(CAMB_NAMES, k=0.1, z=0), pk(CAMB_NAMES, k=0.1, z=0)
    assert slopes.keys() == CAMB_NAMES.keys()
    assert slopes["As"] * CAMB_NAMES["As"] == pytest.approx(value, rel=1e-3)
    moved = [pk(CAMB_NAMES | {"H0": 68 + step}, k=0.1, z=0) for step in (-1e-3, 1e-3)]
    assert slopes["H0"] == pytest.approx((moved[1] - moved[0]) / 2e-3, rel=1e-5)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        (MASSIVE | {"H0": 70.0}, "h and H0 both set h"),
        (CAMB_NAMES | {"sigma8": 0.8}, "As and sigma8 both set sigma8"),
        (CAMB_NAMES | {"H0": 0.68}, "is outside its range"),
        (CAMB_NAMES | {"As": 2.1}, "sigma8 = .* is outside its range"),
        (CAMB_NAMES | {"As": -1.0}, "sigma8 = .* is outside its range"),
        (CAMB_NAMES | {"H0": np.nan}, "is not a finite number"),
    ],
)
def test_a_mistake_with_them_is_refused(point, message):
    with pytest.raises(emuherd.ParameterError, match=message):
        emulator("mira-titan-linear")["linear_pk"](point)


def test_an_open_universes_other_h0_with_the_same_angle_is_outside():
    point = {"ombh2": 0.0208, "omch2": 0.1873, "tau": 0.395, "logA": 2.7969, "ns": 1.101}
    point |= {"omk": 0.0518, "r": 1.5226, "w": -1.3854}
    assert emulator("pico").contains(point | {"H0": [66.9, 142]}).tolist() == [True, False]
    with pytest.raises(emuherd.ParameterError, match="ombh2 = 0 is outside"):
        emulator("pico")["tt"](point | {"H0": 66.9, "ombh2": 0.0})


def test_a_users_names_that_only_look_like_ours_are_never_converted():
    log_amplitude = np.linspace(-9, 4, 20)
    fitted = emuherd.fit({"logA": log_amplitude}, 10 + log_amplitude)["output"]
    with pytest.raises(emuherd.ParameterError, match="'As' is"):
        fitted({"As": 2.1e-9})
