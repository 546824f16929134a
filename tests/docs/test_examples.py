"""The how-tos' scripts in examples/, against Cobaya's likelihoods, CAMB and Planck's results."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import camb
import cobaya
import jax
import numpy as np
import pytest
from scipy.optimize import least_squares

from emuherd_coordinator.inference.sampling import read_analysis

EXAMPLES = Path(__file__).parents[2] / "examples"
#: Planck 2018 VI, Table 2, TT,TE,EE+lowE.
PUBLISHED = {"ombh2": (0.02236, 0.00015), "omch2": (0.1202, 0.0014), "ns": (0.9649, 0.0044)}
PUBLISHED |= {"theta_MC_100": (1.04090, 0.00031), "H0": (67.27, 0.60), "tau": (0.0544, 0.0075)}


def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.fixture
def nuts():
    """The script turns double precision on for the whole process."""
    before = jax.config.jax_enable_x64
    yield example("planck_nuts")
    jax.config.update("jax_enable_x64", before)


@pytest.mark.needs("data")
def test_nuts_samples_the_posterior_of_emuherd_sample_planck(nuts, data):
    folders = data / "cobaya", data / "planck-low-ell"
    residuals = nuts.planck_residuals(*folders)
    chain, divergences = nuts.sample(residuals, draws=600)
    assert divergences == 0

    model = cobaya.get_model(read_analysis("planck", *folders), debug=40)
    assert set(model.parameterization.sampled_params()) == set(chain)
    rows = np.transpose(list(chain.values()))[::50]
    theirs = np.array([model.logpost(dict(zip(chain, row, strict=True))) for row in rows])
    ours = np.array([-np.sum(np.square(residuals(row))) / 2 for row in rows])
    assert np.ptp(theirs) > 1
    assert np.ptp(ours - theirs) < 1e-6

    chain = nuts.with_derived(chain)
    for name, (mean, std) in PUBLISHED.items():
        assert chain[name].mean() == pytest.approx(mean, abs=0.3 * std), name
        # The compressed data below ell = 30 widen tau by a fifth.
        assert chain[name].std() == pytest.approx(std * (1.2 if name == "tau" else 1), rel=0.2)


@pytest.mark.needs("data")
def test_emcee_finds_the_posterior_that_cambs_distances_give(data):
    bao = example("bao_emcee")
    desi = bao.Desi(data / "cobaya")
    samples, _ = bao.sample(desi, steps=600, burn_in=150)

    folder = data / "cobaya/data/bao_data/desi_bao_dr2"
    table = np.genfromtxt(next(folder.glob("*_mean.txt")), dtype=None, names="z, value, kind")
    root = np.linalg.cholesky(np.loadtxt(next(folder.glob("*_cov.txt"))))
    names, scales = ["ombh2", "omch2", "H0", "w"], np.array([1e-4, 1e-3, 0.3, 0.02])

    def residuals(steps):
        values = dict(zip(names, [0.0224, 0.117, 68, -1] + steps * scales, strict=True))
        universe = camb.get_background(camb.set_params(**values, mnu=0.06))
        across = universe.comoving_radial_distance(table["z"])
        along = 1 / universe.h_of_z(table["z"])
        kinds = {"DM": across, "DH": along, "DV": np.cbrt(table["z"] * across**2 * along)}
        model = np.array([kinds[kind[:2]][row] for row, kind in enumerate(table["kind"])])
        misfit = model / universe.get_derived_params()["rdrag"] - table["value"]
        values["theta_MC_100"] = 100 * universe.cosmomc_theta()
        priors = [(values[name] - mean) / std for name, (mean, std) in bao.PRIORS.items()]
        return np.append(np.linalg.solve(root, misfit), priors)

    def slopes(steps):
        here = residuals(steps)
        return np.transpose([(residuals(steps + step) - here) / 0.1 for step in 0.1 * np.eye(4)])

    peak = least_squares(residuals, np.zeros(4), slopes, ftol=1e-4)
    means = [0.0224, 0.117, 68, -1] + peak.x * scales
    stds = scales * np.sqrt(np.diag(np.linalg.inv(peak.jac.T @ peak.jac)))
    for name, mean, std in zip(names, means, stds, strict=True):
        assert samples[name].mean() == pytest.approx(mean, abs=0.2 * std), name
        assert samples[name].std() == pytest.approx(std, rel=0.1), name


@pytest.mark.needs("data")
def test_a_walker_outside_the_region_costs_the_others_nothing(data):
    bao = example("bao_emcee")
    desi, inside = bao.Desi(data / "cobaya"), [0.0224, 0.12, 1.041, -1.0]
    # The last is in the box, but its H0 would be over 100.
    rows = np.array([[0.0224, 0.12, 1.041, -2.0], inside, [0.0224, 0.07, 1.07, -1.4]])
    [alone] = bao.log_posterior(rows[1:2], desi)
    assert -100 < alone < 0
    assert bao.log_posterior(rows, desi) == pytest.approx([-np.inf, alone, -np.inf])
    assert bao.log_posterior(rows[::2], desi).tolist() == [-np.inf, -np.inf]


def test_the_fisher_forecast_is_the_one_from_cambs_differences():
    """By the covariance of the measured spectra, where the script takes that of the maps."""
    fisher, ell = example("cmb_fisher"), np.arange(30, 1501)
    steps = {"ombh2": 2e-4, "omch2": 1e-3, "H0": 0.2, "tau": 0.004, "logA": 0.01, "ns": 0.005}

    def spectra(**moved):
        values = fisher.FIDUCIAL | moved
        values["As"] = 1e-10 * np.exp(values.pop("logA"))
        results = camb.get_results(camb.set_params(**values, lmax=1800, lens_potential_accuracy=1))
        return results.get_total_cls(1500, "muK", raw_cl=True)[ell][:, [0, 3, 1]]

    ends = np.array(
        [
            [spectra(**{n: fisher.FIDUCIAL[n] + s}) for s in (-step, step)]
            for n, step in steps.items()
        ]
    )
    slopes = (ends[:, 1] - ends[:, 0]) / (2 * np.array([*steps.values()]))[:, None, None]
    width = np.radians(1.4 / 60) / 2.3548
    noise = np.radians(6 / 60) ** 2 * np.exp(ell * (ell + 1) * width**2)
    tt, te, ee = ends.mean(axis=(0, 1)).T + np.outer([1, 0, 2], noise)
    covariance = np.array(
        [
            [tt * tt, tt * te, te * te],
            [tt * te, (te * te + tt * ee) / 2, te * ee],
            [te * te, te * ee, ee * ee],
        ]
    ) * (2 / (0.4 * (2 * ell + 1)))
    matrix = np.einsum("ali,lij,blj->ab", slopes, np.linalg.inv(covariance.T), slopes)
    matrix[3, 3] += 0.007**-2
    expected = dict(zip(steps, np.sqrt(np.diag(np.linalg.inv(matrix))), strict=True))
    assert fisher.forecast(fisher.FIDUCIAL, ell) == pytest.approx(expected, rel=0.03)
