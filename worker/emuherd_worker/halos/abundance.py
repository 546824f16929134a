"""Join the halo counts of nested boxes: in bins, and as a smooth function of mass and redshift.

The smooth one is a published fit times the exponential of a polynomial in the peak height and
ln(1 + z), whose terms are the likeliest for the counts. Each box is compared with what the fit
gives without the waves that are too long for it (Reed et al. 2007).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel

from emuherd.arrays import Array

#: From masses, redshifts and a box's side: the fit's ln dn/dlnM, and the peak height. Each (M, z).
Reference = Callable[[Array, Array, float], tuple[Array, Array]]

#: Each term's powers of the peak height and of time, and the width of its prior.
_TERMS = np.array(
    [(0, 0, 2.0), (1, 0, 1.0), (2, 0, 0.1), (3, 0, 0.01), (0, 1, 0.3), (1, 1, 0.1), (0, 2, 0.05)]
)
#: Outputs see the same halos again and again, and say as much as this many times fewer.
_REPEATS = 2.0
#: No box holds a halo this heavy, in solar masses.
_BEYOND = 1e16


@dataclass(frozen=True)
class HaloCounts:
    """Of one box's resolved halos, over all its realisations."""

    side: float
    volume: float
    mass: Array
    z: Array
    #: (mass, z): how many are at least that heavy.
    above: Array


def smooth(
    boxes: Sequence[HaloCounts], reference: Reference, mass: Array, z: Array
) -> tuple[Array, Array]:
    """dn/dlnM as (mass, z), and its fractional errors, whose squares add along a last axis."""
    counted, expected, terms = map(
        np.concatenate, zip(*(_bins(b, reference) for b in boxes), strict=True)
    )

    def means(weights: Array) -> Array:
        return expected * np.exp(terms @ weights)

    def precision(weights: Array) -> Array:
        return (terms.T * means(weights)) @ terms / _REPEATS + np.eye(len(weights))

    weights = minimize(
        lambda w: (means(w).sum() - counted @ terms @ w) / _REPEATS + w @ w / 2,
        np.zeros(len(_TERMS)),
        jac=lambda w: (means(w) - counted) @ terms / _REPEATS + w,
        hess=precision,
        method="trust-exact",
        options={"gtol": 1e-7},
    ).x
    log_fit, height = reference(mass, z, np.inf)
    wanted, errors = _terms(height, z), np.linalg.cholesky(np.linalg.inv(precision(weights)))
    return np.exp(log_fit + wanted @ weights), wanted @ errors


def binned(boxes: Sequence[HaloCounts], edges: Array) -> tuple[Array, Array]:
    """dn/dlnM as (bins, z), and its Poisson error, which is one halo's in an empty bin.

    Both are 0 where no box resolves a bin.
    """
    counts, volumes = np.zeros((len(edges) - 1, len(boxes[0].z))), np.zeros((len(edges) - 1, 1))
    for box in boxes:
        resolved = edges[:-1, None] >= box.mass[0]
        above = [np.interp(np.log(edges), np.log(box.mass), each, right=0) for each in box.above.T]
        counts -= resolved * np.diff(above).T
        volumes += resolved * box.volume
    each = 1 / np.where(volumes > 0, volumes, np.inf) / np.diff(np.log(edges))[:, None]
    return counts * each, np.sqrt(np.maximum(counts, 1)) * each


def _bins(box: HaloCounts, reference: Reference) -> tuple[Array, Array, Array]:
    """For each bin and redshift: its halos, what the fit expects, and the polynomial's terms."""
    mass, above = (each[box.mass < _BEYOND] for each in (box.mass, box.above))
    log_fit, height = reference(mass, box.z, box.side)
    widths = np.diff(np.log(mass))[:, None]
    expected = box.volume * widths * np.exp(log_fit[:-1]) * exprel(np.diff(log_fit, axis=0))
    terms = _terms((height[1:] + height[:-1]) / 2, box.z)
    return -np.diff(above, axis=0).ravel(), expected.ravel(), terms.reshape(-1, len(_TERMS))


def _terms(height: Array, z: Array) -> Array:
    """Each in units of its prior. They level off among peaks too rare for any box to count."""
    x, t = 3 * np.tanh((height - 2.2) / 1.3 / 3), np.log1p(z) / 0.4 - 1
    return x[..., None] ** _TERMS[:, 0] * t[:, None] ** _TERMS[:, 1] * _TERMS[:, 2]
