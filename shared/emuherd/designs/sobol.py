"""Scrambled Sobol points: any sizes in any number of dimensions."""

from collections.abc import Sequence

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.designs.cube import Allowed, allowed_fraction, anywhere, check_sizes


def sobol_tiers(
    sizes: Sequence[int], dimensions: int, seed: int, allowed: Allowed = anywhere
) -> list[Array]:
    """Cut the allowed points of one sequence into tiers, so a later tier moves no earlier one."""
    check_sizes(sizes, limit=200_000)
    allowed_fraction(dimensions, allowed)  # It refuses constraints that would stall the loop.
    sequence = scipy.stats.qmc.Sobol(dimensions, rng=seed)
    blocks: list[Array] = []
    while sum(map(len, blocks)) < sizes[-1]:
        block = sequence.random(4096)
        blocks.append(block[allowed(block)])
    return np.split(np.concatenate(blocks), sizes)[:-1]
