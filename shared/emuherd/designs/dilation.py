"""Lattices that hold a rotated copy of themselves at half the density.

Heitmann et al. (2016), section 3.3: a basis G and an integer dilation K with Q G = G K, for a
scaled rotation Q. K is the companion matrix of x^d + C x^(d/2) + 2, or of x^d + 2 for odd d.
"""

from functools import cache

import numpy as np

from emuherd.arrays import Array
from emuherd.designs.enumeration import indices_in_ball

_WIDE_ROUNDS = 60
_HERMITE_BOUND = 1.7  # Up to 12 dimensions, a lattice of unit determinant has a shorter vector.


@cache
def best_basis(dimensions: int) -> tuple[Array, Array]:
    """Return the basis of unit determinant with the longest shortest vector, and its dilation."""
    middles = (0,) if dimensions % 2 else (0, 1, 2)
    _, basis, dilation = max(
        (_tune_scales(dimensions, c) for c in middles), key=lambda trial: trial[0]
    )
    return basis, dilation


def coset_labels(indices: Array, dilation: Array, levels: int) -> Array:
    """Label each point by the coarser lattices that it lies on.

    Two points share the lattice that is l levels coarser if their labels' last l bits agree.
    """
    inverse = np.linalg.inv(dilation)
    labels = np.zeros(len(indices), dtype=np.int64)
    for level in range(levels):
        bit = indices[:, 0] % 2
        labels += bit << level
        even = np.column_stack([indices[:, 0] - bit, indices[:, 1:]])
        indices = np.rint(even @ inverse.T).astype(np.int64)
    return labels


def _tune_scales(dimensions: int, middle: int) -> tuple[float, Array, Array]:
    """Scale each plane of the eigenbasis for the longest shortest vector, given C = `middle`.

    Returns that length, the basis and the dilation.
    """
    dilation = np.eye(dimensions, k=-1, dtype=np.int64)
    dilation[0, -1] = -2
    dilation[dimensions // 2, -1] -= middle
    basis, planes = _eigenbasis(dimensions, middle)

    # Q turns each plane by itself, so each plane's scale is free. The short vectors met so far
    # bound every trial from above, and only the most promising trial is measured.
    rng = np.random.default_rng(0)
    short_vectors = basis.T**2
    best, shortest = np.zeros(dimensions), 0.0
    for round_, spread in enumerate([0.6] * _WIDE_ROUNDS + list(np.geomspace(0.2, 0.002, 20))):
        trials = spread * rng.normal(size=(500, planes[-1] + 1))[:, planes]
        trials += best if round_ >= _WIDE_ROUNDS else 0
        trials -= trials.mean(axis=1, keepdims=True)
        bounds = np.sqrt((short_vectors @ np.exp(2 * trials.T)).min(axis=0))
        if bounds.max() <= shortest:
            continue
        scales = np.exp(trial := trials[bounds.argmax()])
        radius = 1.001 * min(bounds.max(), _HERMITE_BOUND)
        indices = indices_in_ball(scales[:, None] * basis, np.zeros(dimensions), radius)
        squares = (indices[indices.any(axis=1)] @ basis.T) ** 2
        short_vectors = np.concatenate([short_vectors, squares])
        if (length := float(np.sqrt((squares @ scales**2).min()))) > shortest:
            best, shortest = trial, length
    return shortest, np.exp(best)[:, None] * basis, dilation


def _eigenbasis(dimensions: int, middle: int) -> tuple[Array, Array]:
    """Return real and imaginary parts of (1, x, x^2, ...) for the roots x, and each row's plane.

    The roots are in closed form, so that their order doesn't depend on the linear algebra library.
    """
    count = dimensions // 2
    if dimensions % 2:
        angles = np.pi * (2 * np.arange(count + 1) + 1) / dimensions
    else:
        angles = (np.arccos(-middle / np.sqrt(8)) + 2 * np.pi * np.arange(count)) / count
    powers = (2 ** (1 / dimensions) * np.exp(1j * angles))[:, None] ** np.arange(dimensions)
    basis = np.stack([powers.real, powers.imag], axis=1).reshape(-1, dimensions)[:dimensions]
    return basis / abs(np.linalg.det(basis)) ** (1 / dimensions), np.arange(dimensions) // 2
