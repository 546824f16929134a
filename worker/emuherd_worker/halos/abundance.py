"""The halo mass function from the counts of nested boxes: in bins, and as a smooth function.

The smooth one is a published fit times the exponential of a polynomial in the peak height nu and
ln(1 + z). Its coefficients maximise the counts' Poisson likelihood, under Gaussian priors. Each box
is compared with what the fit gives without the waves too long for it (Reed et al. 2007).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel

from emuherd.arrays import Array

#: From masses, redshifts and a box's side: the fit's ln dn/dlnM, and the peak height. Each (M, z).
Reference = Callable[[Array, Array, float], tuple[Array, Array]]

#: Each term's powers of the peak height and of ln(1 + z), and the width of its prior.
_TERMS = np.array(
    [(0, 0, 2.0), (1, 0, 1.0), (2, 0, 0.1), (3, 0, 0.01), (0, 1, 0.3), (1, 1, 0.1), (0, 2, 0.05)]
)
#: Successive outputs hold the same halos, so the log-likelihood is divided by this.
_REDUNDANCY = 2.0
#: No box holds a halo this heavy, in solar masses.
_MAX_MASS = 1e16


@dataclass(frozen=True)
class HaloCounts:
    """Cumulative counts of one box's resolved halos, summed over its realisations.

    Attributes
    ----------
    side, volume
        The side of the box in Mpc, and the volume of all its realisations in Mpc^3.
    above
        Shape (mass, z): how many halos are at least that heavy.
    """

    side: float
    volume: float
    mass: Array
    z: Array
    above: Array


def smooth(
    boxes: Sequence[HaloCounts], reference: Reference, mass: Array, z: Array
) -> tuple[Array, Array]:
    """Return dn/dlnM as (mass, z), and fractional errors whose squares add along a last axis."""
    counted, expected, terms = map(
        np.concatenate, zip(*(_bins(b, reference) for b in boxes), strict=True)
    )

    def predicted(weights: Array) -> Array:
        return expected * np.exp(terms @ weights)

    def precision(weights: Array) -> Array:
        return (terms.T * predicted(weights)) @ terms / _REDUNDANCY + np.eye(len(weights))

    weights = minimize(
        lambda w: (predicted(w).sum() - counted @ terms @ w) / _REDUNDANCY + w @ w / 2,
        np.zeros(len(_TERMS)),
        jac=lambda w: (predicted(w) - counted) @ terms / _REDUNDANCY + w,
        hess=precision,
        method="trust-exact",
        options={"gtol": 1e-7},
    ).x
    log_fit, nu = reference(mass, z, np.inf)
    basis, errors = _terms(nu, z), np.linalg.cholesky(np.linalg.inv(precision(weights)))
    return np.exp(log_fit + basis @ weights), basis @ errors


def binned(boxes: Sequence[HaloCounts], edges: Array) -> tuple[Array, Array]:
    """Return dn/dlnM as (bins, z), and its Poisson error, which is one halo's in an empty bin.

    Both are 0 where no box resolves a bin.
    """
    counts, volumes = np.zeros((len(edges) - 1, len(boxes[0].z))), np.zeros((len(edges) - 1, 1))
    for box in boxes:
        resolved = edges[:-1, None] >= box.mass[0]
        above = [np.interp(np.log(edges), np.log(box.mass), at_z, right=0) for at_z in box.above.T]
        counts -= resolved * np.diff(above).T
        volumes += resolved * box.volume
    per_halo = 1 / np.where(volumes > 0, volumes, np.inf) / np.diff(np.log(edges))[:, None]
    return counts * per_halo, np.sqrt(np.maximum(counts, 1)) * per_halo


def _bins(box: HaloCounts, reference: Reference) -> tuple[Array, Array, Array]:
    """Return, for each bin and redshift, the count, the fit's count and the polynomial's terms."""
    mass, above = (values[box.mass < _MAX_MASS] for values in (box.mass, box.above))
    log_fit, nu = reference(mass, box.z, box.side)
    widths = np.diff(np.log(mass))[:, None]
    expected = box.volume * widths * np.exp(log_fit[:-1]) * exprel(np.diff(log_fit, axis=0))
    terms = _terms((nu[1:] + nu[:-1]) / 2, box.z)
    return -np.diff(above, axis=0).ravel(), expected.ravel(), terms.reshape(-1, len(_TERMS))


def _terms(nu: Array, z: Array) -> Array:
    """Return the terms, scaled by their priors. They level off at nu too high for any box."""
    x, t = 3 * np.tanh((nu - 2.2) / 1.3 / 3), np.log1p(z) / 0.4 - 1
    return x[..., None] ** _TERMS[:, 0] * t[:, None] ** _TERMS[:, 1] * _TERMS[:, 2]
