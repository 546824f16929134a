"""What a periodic box's few long waves leave out of the correlation functions, in linear theory."""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import spherical_jn

from emuherd.arrays import Array

#: The difference is taken between spectra that fade out around this multiple of 2 pi / box.
_FADE, _REACH = 3, 9


def missing_correlations(r: Array, pimax: float, box: float, k: Array, power: Array) -> Array:
    """Return xi, wp, xi0 and xi2 of all waves less those of the box's, as (3, 4, r).

    The first axis has the terms in b^2, in b f and in f^2 of Kaiser's (b + f mu^2)^2.
    """
    fundamental, n = 2 * np.pi / box, np.arange(-_REACH, _REACH + 1)
    modes = np.stack(np.meshgrid(n, n, n), axis=-1).reshape(-1, 3)
    modes = modes[modes.any(axis=1)]
    lengths, places = np.unique(np.linalg.norm(modes, axis=1), return_inverse=True)
    mu, (nodes, weights) = modes[:, 2] / lengths[places], leggauss(4)
    in_box = [np.bincount(places, term) for term in _angular_terms(mu).reshape(6, -1)]

    step = 0.02
    all_lengths = np.arange(step / 2, _REACH, step)
    in_all = np.outer(_angular_terms(nodes) @ weights / 2, 4 * np.pi * all_lengths**2 * step)

    lengths = np.append(all_lengths, lengths)
    at = fundamental * lengths
    faded = np.exp(np.interp(np.log(at), np.log(k), np.log(power)) - (lengths / _FADE) ** 2)
    monopole, quadrupole = (np.hstack([in_all, -np.array(in_box)]) * faded / box**3).reshape(
        2, 3, -1
    )
    depths, depth_weights = leggauss(12)
    along = np.hypot(r[:, None], pimax * depths)
    projected = pimax * spherical_jn(0, at[:, None, None] * along) @ depth_weights
    j0, j2 = (spherical_jn(order, np.outer(at, r)) for order in (0, 2))
    real = monopole * np.array([[1], [0], [0]])
    return np.stack([real @ j0, real @ projected, monopole @ j0, -5 * quadrupole @ j2], axis=1)


def _angular_terms(mu: Array) -> Array:
    """1, 2 mu^2 and mu^4, times L0 and times L2, as (2, 3, mu)."""
    kaiser = np.array([np.ones_like(mu), 2 * mu**2, mu**4])
    return np.array([kaiser, kaiser * (1.5 * mu**2 - 0.5)])
