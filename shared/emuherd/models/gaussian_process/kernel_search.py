"""Choose each output's kernel by its marginal likelihood.

A few dozen points cannot settle some twenty settings for each output alone. So one kernel is first
fitted to the leading outputs together, and then serves as the prior for each. An output
that bends along an input which the others ignore is outvoted there, so the worst are tried alone.
"""

from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.models.gaussian_process.process import JITTER

_LEADING_OUTPUTS = 10
#: Log-normal priors as (mean, width) of the logarithm, for inputs that vary by about 1.
_INVERSE_SQUARED_LENGTH = (-4.0, 2.0)
_LINEAR = (0.0, 3.0)
_NUGGET = (-10.0, 3.0)
_OWN_WIDTH = 0.7
#: In ln probability: how much better an output must do without the shared kernel, to leave it.
_DECISIVE = 10.0
#: Outputs are tried alone, the worst first, until this many have gained nothing.
_ENOUGH_UNCHANGED = 3
#: How far a nugget may fall below the measured noise, in its logarithm.
_NOISE_WIDTH = 0.2
#: More points than this settle the kernels no better, and cost their cube.
MAX_SEARCHED = 250


def search_kernels(inputs: Array, outputs: Array, noises: Array) -> Array:
    """The best kernel for each output, with a nugget of at least its noise variance in `noises`."""
    chosen = np.random.default_rng(0).permutation(len(inputs))[:MAX_SEARCHED]
    inputs, outputs = inputs[chosen], outputs[chosen]
    mean, width = np.array([*[_INVERSE_SQUARED_LENGTH] * inputs.shape[1], _LINEAR, _NUGGET]).T
    likelihood = _Likelihood(inputs)
    # Nearly as many components as points span every direction, and together look like noise.
    leading = np.clip(len(inputs) // 4, 1, _LEADING_OUTPUTS)
    # From long lengths alone, the search may take a fast wave for noise.
    starts = (mean, np.append(np.zeros(inputs.shape[1]), mean[-2:]))
    tries = (likelihood.best(outputs[:, :leading], mean, width, start=start) for start in starts)
    shared = min(tries, key=lambda optimum: optimum.cost).logarithms
    if outputs.shape[1] == 1 and not noises.any():
        return np.exp([shared])
    narrow = np.append(np.full(inputs.shape[1], _OWN_WIDTH), width[-2:])
    columns = list(zip(outputs.T[..., None], noises, strict=True))
    optima = [likelihood.best(column, shared, narrow, noise) for column, noise in columns]
    unchanged = 0
    for worst in np.argsort(
        [-optimum.cost for optimum in optima]
    ):  # Cost grows with an output's errors.
        column, noise = columns[worst]
        alone = likelihood.best(column, mean, width, noise)
        if alone.cost < optima[worst].cost - _DECISIVE:
            optima[worst] = alone
        elif (unchanged := unchanged + 1) == _ENOUGH_UNCHANGED:
            break
    return np.exp([optimum.logarithms for optimum in optima])


class _Optimum(NamedTuple):
    logarithms: Array
    #: Minus ln of the likelihood times the prior.
    cost: float


class _Likelihood:
    """The marginal likelihood of kernels, for outputs at fixed inputs."""

    def __init__(self, inputs: Array) -> None:
        self._size = len(inputs)
        self._squares = ((inputs[:, None] - inputs) ** 2).reshape(self._size**2, -1)
        self._products = 1 + inputs @ inputs.T

    def best(
        self,
        outputs: Array,
        mean: Array,
        width: Array,
        noise: float = 0,
        start: Array | None = None,
    ) -> _Optimum:
        from scipy.optimize import minimize  # Predicting needs no SciPy.

        def cost(standardised: Array) -> tuple[float, Array]:
            value, gradient = self._cost(np.exp(mean + width * standardised), outputs, noise)
            return value + standardised @ standardised / 2, gradient * width + standardised

        bounds = np.column_stack([-22 - mean, 6 - mean]) / width[:, None]
        options = {"ftol": 1e-7, "gtol": 1e-2}
        first = 0 * mean if start is None else (start - mean) / width
        result = minimize(cost, first, jac=True, bounds=bounds, options=options)
        return _Optimum(mean + width * result.x, result.fun)

    def _cost(self, kernel: Array, outputs: Array, noise: float) -> tuple[float, Array]:
        """Minus ln likelihood with each amplitude at its best, and its gradient in ln kernel."""
        from scipy.linalg import cho_factor, cho_solve

        size, count = outputs.shape
        r = np.sqrt(5 * self._squares @ kernel[:-2]).reshape(size, size)
        decay = np.exp(-r)
        identity = np.eye(size)
        matrix = (1 + r + r * r / 3) * decay + kernel[-2] * self._products
        factor = cho_factor(matrix + (kernel[-1] + JITTER) * identity, check_finite=False)
        inverse = cho_solve(factor, identity, check_finite=False)
        weights = inverse @ outputs
        fits = (weights * outputs).sum(axis=0) + np.finfo(float).tiny
        value = size / 2 * np.log(fits).sum() + count * np.log(factor[0].diagonal()).sum()
        change = (count * inverse - size * (weights / fits) @ weights.T) / 2
        shortfall = max(np.log(noise * size / (kernel[-1] * fits)).mean(), 0) if noise else 0
        if pull := shortfall / _NOISE_WIDTH**2:
            value += pull * shortfall / 2
            change += pull / count * (weights / fits) @ weights.T
        lengths = (change * (-5 / 6) * (1 + r) * decay).ravel() @ self._squares
        gradient = kernel * np.append(lengths, [(change * self._products).sum(), change.trace()])
        gradient[-1] -= pull
        return value, gradient
