"""Find the halos that host galaxies: spheres of 200 times the mean density that overlap little.

A linking length of 0.2 joins neighbours, and the pairs that they would make near 2 Mpc are lost. So
spheres grow from the cores that a shorter one finds.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from emuherd.arrays import Array
from emuherd.jobs.simulations.hosts import LIGHTEST_HOST
from emuherd_worker.halos.fof import fof_groups
from emuherd_worker.halos.overdensity import measure_spheres
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.kdtree import KdTrees

OVERDENSITY = 200
_LINKING_LENGTH, _SMALLEST_CORE = 0.15, 6


def host_rows(
    trees: KdTrees,
    velocities_of: Callable[[Array], Array],
    particle_mass: float,
    unit: float,
    threads: Threads,
) -> Array:
    """Return rows of `HOST_COLUMNS`, the heaviest first. `unit` is the trees' length in Mpc.

    `velocities_of` takes particles' indices in the trees' order, and gives (3, particles) in km/s.
    A host's velocity and dispersion are those of its core.
    """
    members, starts = fof_groups(trees, _LINKING_LENGTH, _SMALLEST_CORE)
    density = OVERDENSITY / trees.spacing**3
    spheres = measure_spheres(trees, members, starts, np.array([density]), threads)
    centres, inside, sizes = spheres[:, :3] % trees.box_size, spheres[:, 4], np.diff(starts)
    kept = _distinct(centres, (3 * inside / (4 * np.pi * density)) ** (1 / 3), trees.box_size)
    kept = kept[inside[kept] >= LIGHTEST_HOST]
    kept = kept[np.argsort(-inside[kept], kind="stable")]

    velocities = velocities_of(members).astype(float)
    means, squares = (
        np.add.reduceat(v, starts[:-1], 1) / sizes for v in (velocities, velocities**2)
    )
    dispersion = np.sqrt((squares - means**2).mean(axis=0).clip(0) * sizes / (sizes - 1))
    return np.column_stack([unit * centres, means.T, particle_mass * inside, dispersion])[kept]


def _distinct(centres: Array, radii: Array, box: float) -> Array:
    """Return the indices of the spheres that remain, of those whose cores are listed largest first.

    Where one holds the other's centre, the smaller core gives way. Its sphere can't decide that, as
    it may have grown to hold all of its neighbour.
    """
    neighbours = KDTree(centres, boxsize=box).query_ball_point(centres, radii)
    pairs = {(min(i, j), max(i, j)) for i, near in enumerate(neighbours) for j in near if i != j}
    remains = np.ones(len(centres), dtype=bool)
    for larger, smaller in sorted(pairs):
        remains[smaller] &= ~remains[larger]
    return np.flatnonzero(remains)
