"""Gaussian processes for several outputs at the same inputs, each with its own kernel.

The kernel is Matern 5/2 with one length an input, plus a linear term and a nugget.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emuherd.arrays import Array, PickledAsFields
from emuherd.numerics.formulas import namespace

#: Keeps the covariance positive definite when the nugget and the distances are tiny.
JITTER = 1e-10
#: Keeps derivatives finite at a training point, where the distance is the root of zero.
_LEAST_SQUARE = 1e-20
#: The variance takes memory as the square of its points, so past this many it goes by a sample.
#: That overstates it by a factor, which cross-validation takes out. The mean uses every point.
_MAX_FOR_VARIANCE = 2000


def matern(squared_distances: Array) -> Array:
    """(1 + r + r^2 / 3) exp(-r), for r^2 = 5 d^2."""
    xp = namespace(squared_distances)
    r = xp.sqrt(5.0 * squared_distances)
    correlation = 5 / 3 * squared_distances
    correlation += r
    correlation += 1.0
    correlation *= xp.exp(-r)
    if xp is np:
        return correlation
    # Near zero, second derivatives of that are lost to rounding. Those of its series are not.
    series = 1 - 5 / 6 * squared_distances + 25 / 24 * squared_distances**2
    return xp.where(squared_distances < 1e-8, series, correlation)


def covariance(inputs: Array, kernel: Array) -> Array:
    """The covariance matrix among some inputs, at unit amplitude.

    `kernel` holds each input's inverse squared length, then the linear term, then the nugget.
    """
    scaled = inputs * np.sqrt(kernel[:-2])
    norms = (scaled**2).sum(axis=1)
    squared = np.maximum(norms[:, None] + norms - 2 * scaled @ scaled.T, 0)
    matrix: Array = matern(squared) + kernel[-2] * (1 + inputs @ inputs.T)
    return matrix + (kernel[-1] + JITTER) * np.eye(len(inputs))


def _left_out(
    inputs: Array, kernel: Array, weights: Array, groups: Sequence[Array]
) -> tuple[Array, Array]:
    """One output's errors at left-out points, and their variances at unit amplitude."""
    precision = np.linalg.inv(covariance(inputs, kernel))
    variances = 1 / precision.diagonal()
    errors = -weights * variances
    for rows in groups:
        block = np.linalg.inv(precision[np.ix_(rows, rows)])
        errors[rows], variances[rows] = -block @ weights[rows], np.abs(block.diagonal())
    return errors, variances


@dataclass(frozen=True)
class GaussianProcess(PickledAsFields):
    """Several Gaussian processes that have been conditioned on values at the same inputs."""

    inputs: Array  # (points, inputs), centred.
    kernels: Array  # (outputs, inputs + 2)
    amplitudes: Array  # (outputs,), variances.
    weights: Array  # (outputs, points): the inverse covariance times the training values.

    @classmethod
    def condition(cls, inputs: Array, outputs: Array, kernels: Array) -> "GaussianProcess":
        """Condition on outputs of shape (points, outputs), with these kernels."""
        weights = np.array(
            [
                np.linalg.solve(covariance(inputs, kernel), column)
                for kernel, column in zip(kernels, outputs.T, strict=True)
            ]
        )
        return cls(inputs, kernels, (weights * outputs.T).mean(axis=1), weights)

    def mean(self, x: Array) -> Array:
        offsets, slopes = self._linear
        local = (self._correlations(x)[..., None, :] @ self.weights[..., None])[..., 0, 0]
        return local + x.dot(slopes.T) + offsets

    def variance(self, x: Array) -> Array:
        linear, nugget = self.kernels[:, -2], self.kernels[:, -1]
        shared = self._correlations(x) + linear[:, None] * (1 + x @ self._columns)[..., None, :]
        shared = shared[..., :: self._stride]
        # With the batch inside, each output's matrix is read once for all points.
        whitened = shared.reshape(-1, *shared.shape[-2:]).swapaxes(0, 1) @ self._whiteners.mT
        explained = (whitened * whitened).sum(axis=-1).T.reshape(shared.shape[:-1])
        prior = 1 + linear * (1 + (x * x).sum(axis=-1, keepdims=True))
        return self.amplitudes * (namespace(x).maximum(prior - explained, 0) + nugget)

    def covariance_among(self, places: Array, output: int) -> Array:
        """The covariance of one output's errors among some places, without its nugget."""
        sample = self.inputs[:: self._stride]
        count, kernel = len(sample), np.append(self.kernels[output, :-1], 0)
        whole = covariance(np.vstack([sample, places]), kernel)
        explained = self._whiteners[output] @ whole[:count, count:]
        return self.amplitudes[output] * (whole[count:, count:] - explained.T @ explained)

    def leave_one_out(self, groups: Sequence[Array] = ()) -> tuple[Array, Array]:
        """Error and variance at each point, from all others (Rasmussen and Williams, eq. 5.12).

        The rows of each of the `groups` are left out together.
        """
        found = [
            _left_out(self.inputs, *output, groups)
            for output in zip(self.kernels, self.weights, strict=True)
        ]
        errors, spreads = np.transpose(found, (1, 2, 0))
        points = len(self.inputs)
        others = (points * self.amplitudes - errors**2 / spreads) / (points - 1)
        if self._stride == 1 or groups:
            return errors, (self.amplitudes if groups else np.maximum(others, 0)) * spreads
        outputs, sample = range(len(self.kernels)), self.inputs[:: self._stride]
        variances = np.column_stack([self._variance_at_inputs(output) for output in outputs])
        sampled = [_left_out(sample, kernel, sample[:, 0], ())[1] for kernel in self.kernels]
        variances[:: self._stride] = self.amplitudes * np.transpose(sampled)
        return errors, variances

    def _variance_at_inputs(self, output: int) -> Array:
        """One output's `variance` at all training points, in one product."""
        whole = covariance(self.inputs, self.kernels[output])
        explained = ((self._whiteners[output] @ whole[:: self._stride]) ** 2).sum(axis=0)
        return self.amplitudes[output] * np.maximum(whole.diagonal() - explained, 0)

    @cached_property
    def _stride(self) -> int:
        return math.ceil(len(self.inputs) / _MAX_FOR_VARIANCE)

    def _correlations(self, x: Array) -> Array:
        offsets = self._columns - x[..., None]
        return matern(self._inverse_squared_lengths @ (offsets * offsets + _LEAST_SQUARE))

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.inputs.T)

    @cached_property
    def _inverse_squared_lengths(self) -> Array:
        return np.ascontiguousarray(self.kernels[:, :-2])

    @cached_property
    def _linear(self) -> tuple[Array, Array]:
        weighted = self.kernels[:, -2, None] * self.weights
        return weighted.sum(axis=1), weighted @ self.inputs

    @cached_property
    def _whiteners(self) -> Array:
        """Inverse Cholesky factors. They are large, so they are made on first use."""
        sample = self.inputs[:: self._stride]
        whiteners = np.empty((len(self.kernels), len(sample), len(sample)))
        for whitener, kernel in zip(whiteners, self.kernels, strict=True):
            whitener[:] = np.linalg.inv(np.linalg.cholesky(covariance(sample, kernel)))
        return whiteners
