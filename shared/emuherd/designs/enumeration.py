"""List a lattice's points in a cube or a ball: Algorithm 1 of Heitmann et al. (2016)."""

import numpy as np

from emuherd.arrays import Array


def indices_in_ball(
    basis: Array, origin: Array, radius: float, half_width: float = np.inf
) -> Array:
    """Return the integer rows k with |basis k + origin| <= radius.

    They are built one dimension at a time. With `half_width`, branches that cannot reach that
    centred cube are cut as early as possible. The ball around a 12-cube is a thousand times
    larger than the cube.
    """
    rotation, triangle = np.linalg.qr(basis)
    offset = rotation.T @ origin
    indices = np.zeros((1, 0), dtype=np.int64)
    partial = np.zeros((1, len(origin)))  # The part of each point that is already decided.
    squared = np.zeros(1)
    for row in reversed(range(len(origin))):
        step = triangle[row, row]
        start = indices @ triangle[row, row + 1 :] + offset[row]
        reach = np.sqrt(np.maximum(radius**2 - squared, 0)) / abs(step)
        first = np.ceil(-start / step - reach).astype(np.int64)
        counts = np.maximum(np.floor(-start / step + reach).astype(np.int64) - first + 1, 0)
        parent = np.repeat(np.arange(len(indices)), counts)
        index = first[parent] + np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]
        coordinate = start[parent] + step * index
        partial = partial[parent] + np.outer(coordinate, rotation[:, row])
        squared = squared[parent] + coordinate**2
        # Along a unit vector v the cube reaches as far as half_width times v's 1-norm.
        near = squared / half_width <= np.abs(partial).sum(axis=1) + 1e-9
        indices = np.column_stack([index, indices[parent]])[near]
        partial, squared = partial[near], squared[near]
    return indices


def indices_in_cube(basis: Array, origin: Array, half_width: float) -> Array:
    """Return the integer rows k with all coordinates of basis k + origin within `half_width`."""
    indices = indices_in_ball(basis, origin, half_width * np.sqrt(len(origin)), half_width)
    return indices[np.abs(indices @ basis.T + origin).max(axis=1) <= half_width]
