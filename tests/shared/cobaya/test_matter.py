"""The matter emulators in Cobaya."""

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model

import emuherd
from emuherd.cobaya.inputs import ParameterMapping
from emuherd.parameters import ParameterSpace, Range
from tests.reference import MASSIVE

THEORY = "emuherd.cobaya.EmulatorTheory"
CAMBS = {"H0": 68, "ombh2": 0.0224, "omch2": 0.118, "As": 2.05e-9, "ns": 0.96, "mnu": 0.1}
THREE = {"extra_args": {"num_massive_neutrinos": 3}}
WANTED = {"z": [0, 0.5, 1, 1.5], "k_max": 2, "nonlinear": False}


def model(theory, params, **needs):
    made = get_model({"theory": theory, "likelihood": {"one": None}, "params": params})
    made.add_requirements(needs)
    return made


def ours(emulator="mira-titan-linear", **options):
    return {THEORY: {"emulator": emulator, **options}}


def test_cambs_own_parameters_give_cambs_spectra():
    cold = ["delta_nonu"] * 2
    wanted = WANTED | {"vars_pairs": [["delta_tot"] * 2, cold]}
    params = CAMBS | {"H0": [60, 75], "sigma8": None, "omegam": None}
    found, truth = (
        model(each, params, Pk_interpolator=dict(wanted), Pk_grid=dict(wanted))
        for each in (ours(**THREE), {"camb": THREE})
    )
    derived = [each.logposterior({"H0": 68}).derived[:2] for each in (found, truth)]
    np.testing.assert_allclose(*derived, rtol=1e-3)
    k, z, power = found.provider.get_Pk_grid(nonlinear=False)
    assert z.tolist() == WANTED["z"]
    expected = truth.provider.get_Pk_interpolator(nonlinear=False).P(z, k[k < 2])
    np.testing.assert_allclose(power[:, k < 2], expected, rtol=4e-3)
    splines = (each.provider.get_Pk_interpolator(cold, False) for each in (found, truth))
    np.testing.assert_allclose(*(each.P(0.7, [0.01, 0.1, 1]) for each in splines), rtol=4e-3)


def test_its_own_parameters_give_the_nonlinear_spectrum_and_go_further_on_request():
    wanted = {"z": [0, 3], "k_max": 20}
    with pytest.raises(LoggedError, match=r"k = 20.*extend: true"):
        model(ours("mira-titan-nonlinear"), MASSIVE, Pk_grid=wanted)
    wide = model(
        ours("mira-titan-nonlinear", extend=True),
        MASSIVE,
        Pk_interpolator=wanted,
        Hubble={"z": [3]},
    )
    wide.logposterior({})
    spline, pk = (
        wide.provider.get_Pk_interpolator(),
        emuherd.load("mira-titan-nonlinear")["nonlinear_pk"],
    )
    assert spline.P(0.3, 1.0) == pytest.approx(pk(MASSIVE, k=1, z=0.3), rel=1e-3)
    assert 0 < spline.P(3, 20.0) < spline.P(2, 5.0)


@pytest.mark.parametrize(
    ("options", "params", "wanted", "message"),
    [
        ({}, CAMBS, WANTED, "add 'num_massive_neutrinos: 3'"),
        (THREE, CAMBS | {"sigma8": 0.8}, WANTED, "sigma8 is given, and follows from logA"),
        (THREE, CAMBS | {"nnu": 3.5}, WANTED, "nnu is 3.5 here"),
        (THREE, CAMBS | {"w": -0.9, "wa": -0.3}, WANTED, "add 'dark_energy_model: ppf'"),
        ({}, MASSIVE, WANTED | {"nonlinear": True}, "no observable 'nonlinear_pk'"),
        ({}, MASSIVE, WANTED | {"vars_pairs": ["Weyl", "Weyl"]}, "spectrum of Weyl"),
    ],
)
def test_what_it_cant_honour_is_an_error(options, params, wanted, message):
    with pytest.raises(LoggedError, match=message):
        model(ours(**options), params, Pk_grid=wanted)


def test_a_neutrino_mass_is_not_turned_into_a_density_at_another_temperature():
    emulator = emuherd.load("mira-titan-linear")
    space = ParameterSpace(varied={**emulator.space.varied, "TCMB": Range(range=(2.5, 3))})
    with pytest.raises(emuherd.ParameterError, match="give omnuh2_active"):
        ParameterMapping(space, {}, CAMBS, CAMBS, {})
    given = MASSIVE | {"TCMB": 2.9}
    assert ParameterMapping(space, {}, given, given, {}).given(given) == given
