"""The matter emulators in Cobaya."""

from contextlib import nullcontext
from copy import deepcopy

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model

import emuherd
from emuherd.cobaya.inputs import ParameterMapping
from emuherd.parameters import ParameterSpace, Range
from tests.reference import MASSIVE, PLANCK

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


def assert_within(power, expected, k, tolerance):
    """Up to k = 2. Below the emulator's own k, the spectrum is continued to within 1%."""
    assert k[0] < 1e-4
    errors = np.abs(power[:, k < 2] / expected - 1)
    assert (errors < np.where(k[k < 2] < 1e-3, 0.01, tolerance)).all()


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
    assert_within(power, expected, k, 4e-3)
    splines = (each.provider.get_Pk_interpolator(cold, False) for each in (found, truth))
    np.testing.assert_allclose(*(each.P(0.7, [0.01, 0.1, 1]) for each in splines), rtol=4e-3)


def test_what_follows_from_the_linear_spectrum_is_cambs(caplog):
    z, weyl = WANTED["z"], ["Weyl"] * 2
    needs = {"sigma8_z": {"z": z}, "sigma_R": {"z": z, "R": [4, 30]}}
    needs |= {"angular_diameter_distance_2": {"z_pairs": [[0.2, 1.4]]}}
    params = CAMBS | {"tau": [0, 0.2], "HMCode_logT_AGN": [7, 8], "omegab": None, "omeganu": None}
    found, truth = (
        model(each, params, Pk_grid=WANTED | {"vars_pairs": [weyl]}, **deepcopy(needs))
        for each in (ours(**THREE), {"camb": THREE})
    )
    derived = [each.logposterior([0.06, 7.5]).derived[:2] for each in (found, truth)]
    np.testing.assert_allclose(*derived, rtol=1e-3)
    found, truth = found.provider, truth.provider
    np.testing.assert_allclose(found.get_sigma8_z(z), truth.get_sigma8_z(z), rtol=1e-3)
    np.testing.assert_allclose(found.get_sigma_R()[2], truth.get_sigma_R()[2], rtol=1e-3)
    between = (each.get_angular_diameter_distance_2([[0.2, 1.4]]) for each in (found, truth))
    np.testing.assert_allclose(*between, rtol=1e-4)
    k, _, power = found.get_Pk_grid(weyl, False)
    expected = (
        truth.requirement_providers["Pk_grid"].get_Pk_interpolator(weyl, False).P(z, k[k < 2])
    )
    assert_within(power, expected, k, 4e-3)
    assert "Poisson's equation. Unless w is -1" in caplog.text


def test_a_matter_emulator_takes_h0_from_a_cmb_emulator():
    theories = {
        "sky": {"class": THEORY, "emulator": "planck", "provides": ["H0"]},
        "web": {"class": THEORY, "emulator": "mira-titan-linear", "requires": ["H0"], **THREE},
    }
    theories["web"]["provides"] = ["Pk_grid"]
    params = PLANCK | {"tau": [0.04, 0.07], "H0": None}
    both = model(theories, params, Pk_grid=dict(WANTED))
    hubble = both.logposterior([0.055]).derived[0]
    k, _, power = both.provider.get_Pk_grid(nonlinear=False)
    point = {name: PLANCK[name] for name in ("ombh2", "omch2", "logA", "ns")}
    point |= {"H0": hubble, "mnu": 0.06, "w": -1, "wa": 0}
    expected = emuherd.load("mira-titan-linear")["linear_pk"](point, k=k[-1], z=0)
    assert power[0, -1] == pytest.approx(expected)


@pytest.mark.parametrize("nonlinear", [False, True])
def test_extending_is_advised_only_where_it_serves(nonlinear):
    wanted = WANTED | {"k_max": 15, "nonlinear": nonlinear, "vars_pairs": {("delta_tot",) * 2}}
    params = PLANCK | {"tau": [0.04, 0.07]}
    with pytest.raises(LoggedError, match=r"k = 15.*emuherd accelerate") as refusal:
        model(ours("beyond-lcdm"), params, Pk_grid=dict(wanted))
    assert ("extend: true" in str(refusal.value)) != nonlinear
    with pytest.raises(LoggedError, match="k = 15") if nonlinear else nullcontext():
        model(ours("beyond-lcdm", extend=True), params, Pk_grid=dict(wanted))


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
        ({}, MASSIVE, WANTED | {"vars_pairs": ["delta_nu"] * 2}, "spectrum of delta_nu"),
        ({}, MASSIVE, WANTED | {"vars_pairs": ["delta_nonu", "Weyl"]}, "'linear_pk_cb_weyl'"),
        ({}, MASSIVE, WANTED | {"hubble_units": True}, "without hubble_units"),
        (THREE, {**CAMBS, "H0": None, "cosmomc_theta": 0.0104}, WANTED, r"requires: \[H0\]"),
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
