"""`hmcode-feedback` against CAMB, in Python and under a shear likelihood."""

import numpy as np
import pytest
from cobaya.model import get_model

import emuherd
from tests.reference import feedback_spectra

EMULATOR = emuherd.load("hmcode-feedback")
USUAL = {"ombh2": 0.0224, "omch2": 0.12, "H0": 68, "logA": 3.0, "ns": 0.965, "mnu": 0.06}
USUAL |= {"w": -1.0, "wa": 0.0, "HMCode_logT_AGN": 7.8}
FAR = USUAL | {"omch2": 0.21, "H0": 79, "logA": 2.1, "mnu": 0.45, "w": -0.55, "wa": -2.1}


@pytest.mark.parametrize("point", [USUAL, FAR | {"HMCode_logT_AGN": 7.4}])
def test_its_spectra_are_cambs(point):
    k, z = np.geomspace(1e-4, 10, 60), np.linspace(0, 4, 6)
    truth = feedback_spectra(point, k, z)
    np.testing.assert_allclose(EMULATOR["linear_pk"](point, k=k, z=z), truth["linear_pk"], 2e-3)
    errors = np.abs(EMULATOR["nonlinear_pk"](point, k=k, z=z) / truth["nonlinear_pk"] - 1)
    assert (errors < 0.01).mean() > 0.99
    assert errors.max() < 0.02


@pytest.mark.needs("data")
def test_it_stands_in_for_camb_under_cosmic_shear(data):
    extra_args = {"halofit_version": "mead2020_feedback", "num_massive_neutrinos": 3}
    params = {name: USUAL[name] for name in ("ombh2", "H0", "ns", "HMCode_logT_AGN")}
    info = {
        "likelihood": {"des_y1.shear": {"dataset_file": "DES_Y3_shear.dataset"}},
        "params": params | {"omch2": 0.12, "As": 1.95e-9, "sigma8": None},
        "packages_path": str(data / "cobaya"),
    }
    ours, theirs = (
        get_model(info | {"theory": {name: options | {"extra_args": extra_args}}})
        for name, options in (
            ("emuherd.cobaya.EmulatorTheory", {"emulator": "hmcode-feedback"}),
            ("camb", {}),
        )
    )
    nuisance = ours.prior.reference(random_state=1)
    found, truth = ours.logposterior(nuisance), theirs.logposterior(nuisance)
    assert found.loglike == pytest.approx(truth.loglike, abs=0.1)
    assert found.derived[0] == pytest.approx(truth.derived[0], rel=1e-3)


@pytest.mark.parametrize(("extra_args", "end"), [({}, 5), ({"kmax": 20}, 20)])
def test_it_is_extrapolated_from_where_camb_would_end(extra_args, end):
    extra_args |= {"halofit_version": "mead2020_feedback", "num_massive_neutrinos": 3}
    theory = {"emulator": "hmcode-feedback", "extra_args": extra_args}
    info = {"theory": {"emuherd.cobaya.EmulatorTheory": theory}, "likelihood": {"one": None}}
    model = get_model(info | {"params": {n: v for n, v in USUAL.items() if n != "wa"}})
    model.add_requirements({"Pk_interpolator": {"z": [0, 1], "k_max": 5}})
    model.logposterior({})
    assert model.provider.get_Pk_interpolator().input_kmax == 50
    assert end <= model.provider.get_Pk_interpolator(extrap_kmax=100).input_kmax < 1.11 * end
