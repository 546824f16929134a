"""Cells of the input space, by hyperplanes or by k-means, that fade smoothly into each other."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.formulas import namespace, product


def smooth_step(x: Array) -> Array:
    """0 below 0 and 1 above 1, with two continuous derivatives."""
    if type(x) is np.ndarray and x.ndim == 1 and len(x) <= 16:  # Few are quicker one by one.
        return np.array([0.0 if v <= 0 else 1.0 if v >= 1 else _quintic(v) for v in x.tolist()])
    xp = namespace(x)
    return _quintic(xp.minimum(xp.maximum(x, 0.0), 1.0))


def _quintic(x: Any) -> Any:
    return x * x * x * (10.0 + x * (6.0 * x - 15.0))


class Cells:
    """A partition. `walls` is (cells, walls, inputs + 1): each wall's offset and slopes.

    Those give 1 or more well inside the wall's cell, and 0 or less well outside.
    """

    def __init__(self, walls: Array) -> None:
        self._shape = walls.shape[:2]
        flat = walls.reshape(-1, walls.shape[-1]).T
        self._offsets, self._slopes = flat[0].copy(), flat[1:].copy()
        self._all = np.ones((len(walls), len(walls)))

    def memberships(self, x: Array) -> Array:
        """Each cell's share of the points `x`, along the last axis. The shares add up to 1."""
        sides = smooth_step(x.dot(self._slopes) + self._offsets)
        inside = product(sides.reshape(x.shape[:-1] + self._shape), -1)
        return inside / inside.dot(self._all)


def no_walls(inputs: int) -> Array:
    """The walls of a space that isn't divided."""
    return np.zeros((0, 0, inputs + 1))


def hyperplane_walls(cuts: Mapping[int, Sequence[float]], inputs: int) -> Array:
    """Walls that cut some inputs at rising places from -1 to 1. Neighbours overlap by half."""
    strips = []
    for column, places in cuts.items():
        gaps = np.diff([-1, *places, 1])
        rising = np.zeros((len(places) + 2, inputs + 1))
        rising[1:-1, 1 + column] = 1 / np.minimum(gaps[1:], gaps[:-1])
        rising[:, 0] = [1, *(0.5 - rising[1:-1, 1 + column] * places), 0]
        falling = np.eye(1, inputs + 1) - rising
        strips.append(np.stack([rising[:-1], falling[1:]], axis=1))
    return np.array([np.concatenate(cell) for cell in itertools.product(*strips)])


def cluster_walls(x: Array, count: int) -> Array:
    """Walls between k-means centres, over which one cell gives way to the other."""
    from scipy.cluster.vq import kmeans  # Predicting does without SciPy.

    centres = kmeans(x, count, iter=3, rng=0)[0]
    apart = centres[:, None] - centres
    squares = (apart**2).sum(axis=-1, keepdims=True)
    slopes = apart / np.where(squares > 0, squares, 1)
    offsets = (squares == 0) - (slopes * centres).sum(axis=-1, keepdims=True)
    return np.concatenate([offsets, slopes], axis=-1)
