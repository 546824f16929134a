"""Ridge regression on polynomial terms, in blocks of points so that memory stays bounded.

It goes by QR, as the normal equations would square a condition number of 10^7.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.models.polynomial.legendre import Terms

_BLOCK = 4000


class Solution(NamedTuple):
    """A ridge regression, with its left-out errors."""

    coefficients: Array  # (terms, outputs)
    errors: Array  # (points, outputs): each point predicted from the others, less its true value.
    spreads: Array  # (points,): the expected size of those errors over the noise's.


def triangular_factor(terms: Terms, points: Array, outputs: Array, ridges: Array) -> Array:
    """R of the design matrix with its ridges, and beside it Q^T times the outputs."""
    factor = np.hstack([np.diag(ridges), np.zeros((len(ridges), outputs.shape[1]))])
    for rows in _blocks(points):
        stacked = np.vstack([np.hstack([terms(points[rows]), outputs[rows]]), factor])
        factor = np.asarray(np.linalg.qr(stacked, mode="r"))[: len(ridges)]
    return factor


def solve_ridge(
    terms: Terms, points: Array, outputs: Array, ridges: Array, groups: Sequence[Array]
) -> Solution:
    """Solve for the coefficients, and find the errors with each point or group left out."""
    from scipy.linalg import solve_triangular  # Predicting needs no SciPy.

    r, projected = np.hsplit(triangular_factor(terms, points, outputs, ridges), [len(ridges)])
    errors, freedom = np.empty_like(outputs), np.empty(len(points))
    for rows in _blocks(points):
        q = solve_triangular(r, terms(points[rows]).T, trans="T").T
        errors[rows] = q @ projected - outputs[rows]
        freedom[rows] = np.maximum(1 - (q * q).sum(axis=1), 1e-15)
    left_out, variances = errors / freedom[:, None], 1 / freedom
    for group in groups:  # The inverse of 1 - q q^T, which is small in q's own axes.
        q = solve_triangular(r, terms(points[group]).T, trans="T").T
        axes, sizes, _ = np.linalg.svd(q, full_matrices=False)
        gains = axes * (sizes**2 / np.maximum(1 - sizes**2, 1e-15))
        left_out[group] = errors[group] + gains @ (axes.T @ errors[group])
        variances[group] = 1 + np.vecdot(gains, axes)
    return Solution(solve_triangular(r, projected), left_out, np.sqrt(variances))


def _blocks(points: Array) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, len(points), _BLOCK)]
