import numpy as np
import pytest
from scipy.optimize import approx_fprime

from emuherd.models.gaussian_process.fitting import fit_components, fit_processes
from emuherd.models.gaussian_process.kernel_search import _Likelihood
from emuherd.models.gaussian_process.process import GaussianProcess
from emuherd.models.model import Problem
from emuherd.models.polynomial.legendre import Terms
from emuherd.models.polynomial.partition import no_walls
from emuherd.models.polynomial.ridge import solve_ridge

RNG = np.random.default_rng(0)
INPUTS = RNG.uniform(-0.5, 0.5, (25, 3))
OUTPUTS = np.column_stack([np.sin(3 * INPUTS[:, 0]), INPUTS[:, 1] * INPUTS[:, 2]])
KERNELS = np.array([[2, 0.5, 1, 0.3, 1e-6], [0.1, 1, 3, 2, 1e-4]])


def test_leave_one_out_is_what_refitting_gives():
    errors, variances = GaussianProcess.condition(INPUTS, OUTPUTS, KERNELS).leave_one_out()
    for left in (0, 11):
        others = np.arange(25) != left
        process = GaussianProcess.condition(INPUTS[others], OUTPUTS[others], KERNELS)
        np.testing.assert_allclose(
            errors[left], process.mean(INPUTS[left]) - OUTPUTS[left], rtol=1e-6
        )
        np.testing.assert_allclose(variances[left], process.variance(INPUTS[left]), rtol=1e-5)


def test_leaving_a_group_out_is_what_refitting_gives():
    group, others = np.array([2, 3, 17]), ~np.isin(np.arange(25), [2, 3, 17])
    errors, _ = GaussianProcess.condition(INPUTS, OUTPUTS, KERNELS).leave_one_out([group])
    process = GaussianProcess.condition(INPUTS[others], OUTPUTS[others], KERNELS)
    refitted = [process.mean(each) for each in INPUTS[group]]
    np.testing.assert_allclose(errors[group], refitted - OUTPUTS[group], rtol=1e-6)

    terms, ridges = Terms(np.eye(4, k=-1, dtype=np.uint8), no_walls(3)), np.full(4, 0.1)
    errors = solve_ridge(terms, INPUTS, OUTPUTS, ridges, [group]).errors
    coefficients = solve_ridge(terms, INPUTS[others], OUTPUTS[others], ridges, []).coefficients
    np.testing.assert_allclose(errors[group], terms(INPUTS[group]) @ coefficients - OUTPUTS[group])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_likelihoods_gradient_matches_differences(noise):
    likelihood = _Likelihood(INPUTS)
    differences = approx_fprime(
        np.log(KERNELS[1]), lambda at: likelihood._cost(np.exp(at), OUTPUTS, noise)[0], 1e-6
    )
    np.testing.assert_allclose(
        likelihood._cost(KERNELS[1], OUTPUTS, noise)[1], differences, atol=2e-3
    )


@pytest.mark.parametrize("noise", [0, 0.01])
def test_error_bars_cover_unseen_points(noise):
    rng = np.random.default_rng(1)
    inputs, x = rng.random((480, 4)), np.linspace(0, 3, 40)
    values = np.sin(x * (1 + inputs[:, :1])) * inputs[:, 1:2] + np.exp(-x * inputs[:, 2:3])
    values += noise * rng.normal(size=values.shape)
    model = fit_processes(Problem.plain(inputs[:80], values[:80])).model
    errors = np.array([model.predict(each) for each in inputs[80:]]) - values[80:]
    stds = np.array([model.std(each) for each in inputs[80:]])
    assert errors.std() < 0.003 + 1.4 * noise
    assert 0.9 < (np.abs(errors) < 2 * stds).mean() < 0.995


def test_a_known_noise_is_averaged_and_not_followed():
    rng = np.random.default_rng(2)
    inputs = rng.random((20, 12))
    truth = 0.2 * inputs[:, :1] * np.ones(4)
    noisy = truth + rng.normal(0, 0.1, truth.shape)
    model = fit_components(inputs, noisy, noise=0.1 * np.eye(4))
    assert model.process.kernels[0, -1] * model.process.amplitudes[0] > 0.8 * 0.1**2
    assert np.std([model.predict(each) for each in inputs] - truth) < 0.06


def test_a_constant_stays_exact():
    model = fit_processes(Problem.plain(INPUTS, np.full((25, 3), 2.0))).model
    assert model.predict(np.zeros(3)).tolist() == [2, 2, 2]
    assert model.std(np.zeros(3)).tolist() == [0, 0, 0]
