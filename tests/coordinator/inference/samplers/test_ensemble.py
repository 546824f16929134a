"""The ensemble sampler, on densities whose moments are known."""

import numpy as np
import pytest

from emuherd_coordinator.inference.samplers.ensemble import gelman_rubin, sample_ensemble


def sample(log_density, peak, covariance):
    def in_cube(x):
        return np.where(((x >= 0) & (x <= 1)).all(axis=1), log_density(x), -np.inf)

    chain = sample_ensemble(in_cube, np.array(peak), covariance, np.random.default_rng(1))
    assert chain.converged
    np.testing.assert_allclose(chain.log_densities, log_density(chain.x), atol=1e-6)
    return chain.x


@pytest.mark.parametrize("misjudged", [1e-4, 1, 100])
def test_a_thin_gaussian_has_its_covariance_whatever_the_first_guess(misjudged):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    root = np.geomspace(1e-5, 1e-2, 8)[:, None] * turn

    def whitened(x):
        return np.linalg.solve(root.T, (x - 0.5).T).T

    x = sample(lambda x: -(whitened(x) ** 2).sum(axis=1) / 2, [0.5] * 8, misjudged * root.T @ root)
    np.testing.assert_allclose(whitened(x).mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(whitened(x).T), np.eye(8), atol=0.1)


def test_a_peak_in_a_corner_and_a_flat_direction():
    x = sample(lambda x: -50 * x[:, 0] - 200 * (1 - x[:, 1]), [0, 1, 0.5], np.eye(3) / 12)
    np.testing.assert_allclose(abs(x.mean(axis=0) - [0, 1, 0]), [1 / 50, 1 / 200, 0.5], rtol=0.07)
    np.testing.assert_allclose(x.std(axis=0), [1 / 50, 1 / 200, 12**-0.5], rtol=0.1)


def test_a_bent_ridge_is_followed_into_its_tails():
    def whitened(x):
        along = (x[:, 0] - 0.5) / 0.05
        return np.array([along, (x[:, 1] - 0.2 - 0.02 * along**2) / 0.005])

    x = sample(lambda x: -(whitened(x) ** 2).sum(axis=0) / 2, [0.5, 0.2], np.diag([25e-4, 25e-6]))
    np.testing.assert_allclose(whitened(x).std(axis=1), 1, atol=0.07)


def test_r_minus_1_sees_drift_spreading_and_walkers_that_stay_apart():
    x = np.random.default_rng(0).normal(size=(40, 256, 3))
    time, place = np.linspace(0, 1, 40)[:, None, None], np.linspace(0, 1, 256)[:, None]
    assert gelman_rubin(x)[0] < 0.005
    assert min(gelman_rubin(bad)[0] for bad in (x + time, x * (1 + time), x + place)) > 0.02
