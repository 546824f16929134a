import camb
import numpy as np
import pytest

from emuherd.jobs import results
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd_worker.jobs.cmb import run
from tests.reference import PLANCK, cmb_results, cmb_spectra, cosmic_std

JOB = CmbJob(lmax=400, tensors=True, lens_potential_accuracy=1, k=(0.001, 0.5), z=(0.5, 3))
OUTPUTS = {each.name: each for each in JOB.outputs({})}


def test_the_job_gives_what_its_camb_settings_give():
    point = PLANCK | {"omk": -0.02, "r": 0.2, "w": -0.9}
    found = results.decode(results.encode(run(JOB, point | {"mnu": 0.1}, {})), OUTPUTS)
    truth = cmb_results(point, JOB.provenance({"mnu": 0.1})["camb_settings"])
    spectra = cmb_spectra(truth, 400)
    for name in spectra:
        assert np.abs((found[name] - spectra[name]) / cosmic_std(spectra, name)).max() < 0.005
    ell = OUTPUTS["bb_tensor"].axes[0].values[:100].astype(int)
    parts = found["bb_scalar"][:100] + 0.2 * found["bb_tensor"][:100]
    np.testing.assert_allclose(parts, found["bb"][ell - 2], rtol=1e-12)
    np.testing.assert_allclose(found["pp"], truth.get_lens_potential_cls(400)[2:, 0], rtol=1e-3)

    z, k = OUTPUTS["hubble"].axes[0].values, OUTPUTS["transfer"].axes[0].values
    np.testing.assert_allclose(found["hubble"], truth.hubble_parameter(z), rtol=2e-5)
    np.testing.assert_allclose(
        found["luminosity_distance"], truth.luminosity_distance(z), rtol=2e-5
    )
    power = truth.get_matter_power_interpolator(nonlinear=False, hubble_units=False, k_hunit=False)
    expected = 2 * np.pi**2 * k * found["transfer"] ** 2 * truth.Params.scalar_power(k)
    np.testing.assert_allclose(expected, power.P(0, k), rtol=3e-3)
    assert found["sigma8"] == pytest.approx(truth.get_sigma8_0(), rel=1e-4)
    assert found["omegam"] + found["omega_de"] == pytest.approx(1.02, abs=2e-4)


def test_early_reionisation_leaves_curved_tensors_sound():
    """In one plain call, CAMB 2.0.5 gives this model negative power at some multipoles."""
    point = PLANCK | {
        "ombh2": 0.0194,
        "omch2": 0.19,
        "tau": 0.51,
        "w": -0.34,
        "r": 1.0,
        "mnu": 0.06,
    }
    curved, flat = (
        run(JOB, point | {"omk": omk, "theta_MC_100": 1.058}, {})["tt_tensor"][20:60]
        for omk in (-0.093, 0.0)
    )
    np.testing.assert_allclose(curved, flat, rtol=0.05)  # The same angles, so nearly the same.


@pytest.mark.parametrize("lmax", [3000, 5000])
def test_lensing_is_at_cambs_default_accuracy(lmax):
    job = CmbJob(lmax=lmax)
    ours, usual = (
        camb.CAMBparams().set_for_lmax(job.camb_lmax, lens_potential_accuracy=each).max_eta_k
        for each in (job.lens_potential_accuracy, None)
    )
    assert ours == pytest.approx(usual, rel=1e-3)
