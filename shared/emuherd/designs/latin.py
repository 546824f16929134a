"""Symmetric Latin hypercubes (Ye, Li and Sudjianto 2000), as for Mira-Titan's massless edge."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.designs.cube import Allowed, DesignError, anywhere, check_sizes

_MAX_POINTS = 500
_EXCHANGES = 3000


def symmetric_latin_hypercube(
    size: int, dimensions: int, seed: int | Sequence[int], allowed: Allowed = anywhere
) -> Array:
    """Return well-spaced points, of shape (size, dimensions), each with its mirror image.

    Each coordinate takes each of `size` even levels from 0 to 1 once.
    """
    check_sizes([size], _MAX_POINTS)
    if size < 2:
        raise DesignError("A symmetric Latin hypercube needs at least 2 points a tier.")
    rng = np.random.default_rng(seed)
    pairs = size // 2
    offsets = 0.5 - np.arange(pairs) / (size - 1)
    half = rng.permuted(np.tile(offsets[:, None], dimensions), axis=0)
    half *= rng.choice([-1, 1], half.shape)

    def mirrored(half: Array) -> Array:
        return 0.5 + np.concatenate([half, -half, np.zeros((size % 2, dimensions))])

    def penalty(half: Array) -> tuple[int, float]:
        # The sum of a high inverse power is a smooth stand-in for the smallest distance.
        points = mirrored(half)
        squares = scipy.spatial.distance.pdist(points, "sqeuclidean")
        return int((~allowed(points)).sum()), float((squares**-5).sum())

    best = penalty(half)
    for _ in range(_EXCHANGES):
        trial = half.copy()
        column, rows = rng.integers(dimensions), rng.integers(pairs, size=2)
        trial[rows, column] = trial[rows[::-1], column]
        trial[rows[0], column] *= rng.choice([-1, 1])
        if (score := penalty(trial)) <= best:
            half, best = trial, score
    if best[0]:
        raise DesignError(
            f"No symmetric Latin hypercube of {size} points fits inside the constraints; "
            "use the sobol method or a table of points."
        )
    return mirrored(half)


def latin_tiers(
    sizes: Sequence[int], dimensions: int, seed: int, allowed: Allowed = anywhere
) -> list[Array]:
    """Return a hypercube for each tier. Later ones shrink and shift, so as to share no points."""
    check_sizes(sizes, _MAX_POINTS)
    tiers = []
    for tier, (before, total) in enumerate(pairwise([0, *sizes])):
        margin = min(tier, 1) / (total - before)
        shift = margin * np.random.default_rng([seed, tier]).random(dimensions)

        def place(points: Array, margin: float = margin, shift: Array = shift) -> Array:
            return shift + (1 - margin) * points

        points = symmetric_latin_hypercube(
            total - before, dimensions, [seed, tier], lambda points: allowed(place(points))
        )
        tiers.append(place(points))
    return tiers
