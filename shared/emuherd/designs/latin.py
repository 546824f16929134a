"""Symmetric Latin hypercubes (Ye, Li and Sudjianto 2000), as for Mira-Titan's massless edge."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.designs.cube import Allowed, DesignError, anywhere, check_sizes

MOST_POINTS = 500
_EXCHANGES = 3000


def symmetric_latin_hypercube(
    size: int, dimensions: int, seed: int | Sequence[int], allowed: Allowed = anywhere
) -> Array:
    """Each coordinate takes `size` even levels from 0 to 1 once; each point has a mirror image."""
    check_sizes([size], MOST_POINTS)
    if size < 2:
        raise DesignError("A symmetric Latin hypercube needs at least 2 points a tier.")
    rng = np.random.default_rng(seed)
    pairs = size // 2
    offsets = 0.5 - np.arange(pairs) / (size - 1)
    half = rng.permuted(np.tile(offsets[:, None], dimensions), axis=0)
    half *= rng.choice([-1, 1], half.shape)

    def whole(half: Array) -> Array:
        return 0.5 + np.concatenate([half, -half, np.zeros((size % 2, dimensions))])

    def badness(half: Array) -> tuple[int, float]:
        # The sum of a high inverse power is a smooth stand-in for the smallest distance.
        points = whole(half)
        squares = scipy.spatial.distance.pdist(points, "sqeuclidean")
        return int((~allowed(points)).sum()), float((squares**-5).sum())

    least = badness(half)
    for _ in range(_EXCHANGES):
        trial = half.copy()
        column, rows = rng.integers(dimensions), rng.integers(pairs, size=2)
        trial[rows, column] = trial[rows[::-1], column]
        trial[rows[0], column] *= rng.choice([-1, 1])
        if (score := badness(trial)) <= least:
            half, least = trial, score
    if least[0]:
        raise DesignError(
            f"No symmetric Latin hypercube of {size} points fits inside the constraints; "
            "use the sobol method or a table of points."
        )
    return whole(half)


def latin_tiers(
    sizes: Sequence[int], dimensions: int, seed: int, allowed: Allowed = anywhere
) -> list[Array]:
    """One hypercube a tier. Later ones shrink and shift, or they would share points."""
    check_sizes(sizes, MOST_POINTS)
    tiers = []
    for tier, (before, total) in enumerate(pairwise([0, *sizes])):
        room = min(tier, 1) / (total - before)
        shift = room * np.random.default_rng([seed, tier]).random(dimensions)

        def place(points: Array, room: float = room, shift: Array = shift) -> Array:
            return shift + (1 - room) * points

        points = symmetric_latin_hypercube(
            total - before, dimensions, [seed, tier], lambda points: allowed(place(points))
        )
        tiers.append(place(points))
    return tiers
