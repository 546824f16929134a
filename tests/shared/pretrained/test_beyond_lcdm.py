"""`beyond-lcdm` and its twin, against Cobaya's own `camb` at ACT's accuracy."""

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model

import emuherd

ACT = {"kmax": 10, "k_per_logint": 130, "lens_potential_accuracy": 8, "lens_output_margin": 2050}
ACT |= {"lAccuracyBoost": 1.2, "min_l_logl_sampling": 6000, "DoLateRadTruncation": False}
ACT |= {"lmax": 9000, "dark_energy_model": "ppf"}
POINT = {"ombh2": 0.0223, "omch2": 0.1165, "H0": 64.5, "tau": 0.057, "As": 2.09e-9, "ns": 0.96}
POINT |= {"w": -0.6, "wa": -1.35, "mnu": 0.15, "nnu": 2.85}
Z = [0.0, 0.7, 1.4, 2.3]
EMULATED = "emuherd.cobaya.EmulatorTheory"


def model(theory, neutrinos):
    extra_args = ACT | ({"num_massive_neutrinos": neutrinos} if neutrinos else {})
    options = {"extra_args": extra_args} | ({} if theory == "camb" else {"emulator": "beyond-lcdm"})
    params = POINT | {"rdrag": None, "sigma8": None}
    return get_model({"theory": {theory: options}, "likelihood": {"one": None}, "params": params})


def computed(theory, neutrinos):
    found = model(theory, neutrinos)
    spectra = dict.fromkeys(("tt", "te", "ee", "pp"), 9000)
    power = {"z": Z, "k_max": 5}
    found.add_requirements({"Cl": spectra, "Pk_interpolator": power, "Hubble": {"z": Z}})
    return found.logposterior({}).derived, found.provider


@pytest.mark.parametrize("neutrinos", [None, 3])
def test_it_stands_in_for_camb_with_one_neutrino_by_default_or_three(neutrinos):
    (derived, ours), (true_derived, theirs) = (computed(n, neutrinos) for n in (EMULATED, "camb"))
    np.testing.assert_allclose(derived, true_derived, rtol=2e-4)
    np.testing.assert_allclose(ours.get_Hubble(Z), theirs.get_Hubble(Z), rtol=2e-5)
    found, truth = ({n: cl[30:9001] for n, cl in p.get_Cl().items()} for p in (ours, theirs))
    for name in ("tt", "ee", "pp"):
        np.testing.assert_allclose(found[name], truth[name], rtol=2e-3)
    assert (np.abs(found["te"] - truth["te"]) < 1e-3 * np.sqrt(truth["tt"] * truth["ee"])).all()
    k = np.geomspace(2e-4, 5, 50)
    found, truth = (provider.get_Pk_interpolator().P(Z, k) for provider in (ours, theirs))
    np.testing.assert_allclose(found, truth, rtol=3e-3)


def test_two_massive_neutrinos_are_refused():
    with pytest.raises(LoggedError, match="num_massive_neutrinos"):
        model(EMULATED, 2)


def test_the_twins_differ_only_in_their_neutrinos():
    three, one = emuherd.load("beyond-lcdm"), emuherd.load("beyond-lcdm-1nu")
    assert (list(three), three.space.varied) == (list(one), one.space.varied)
    settings = three.provenance["camb_settings"]
    assert settings["num_massive_neutrinos"] == 3
    assert one.provenance["camb_settings"] == settings | {"num_massive_neutrinos": 1}
