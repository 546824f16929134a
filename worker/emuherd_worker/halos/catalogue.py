"""The halos of one snapshot: a row for each friends-of-friends group that is large enough."""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.simulations.catalogue import COLUMNS, CONCENTRATIONS
from emuherd.jobs.simulations.treepm import HaloFinding
from emuherd_worker.halos.fof import fof_labels
from emuherd_worker.halos.overdensity import measure_spheres
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.kdtree import KdTrees

#: A concentration needs so many particles, and a radius of so many softening lengths. A cut on the
#: scale radius itself would keep only the low ones.
_MIN_PARTICLES, _MIN_SOFTENINGS = 500, 8
_CONCENTRATIONS = np.geomspace(*CONCENTRATIONS, 200)


@dataclass(frozen=True)
class FofGroups:
    """The groups of a snapshot, largest first. Lengths are the trees', and masses are in particles.

    Attributes
    ----------
    members, starts
        Each group's particles in turn, as indices in the trees' order, and where each group begins.
    centres
        The density peaks, of shape (3, groups).
    in_sphere
        The number of particles in each overdensity sphere.
    concentrations
        NFW concentrations, or 0 where the halo isn't resolved.
    """

    members: Array
    starts: Array
    centres: Array
    in_sphere: Array
    concentrations: Array

    @property
    def sizes(self) -> Array:
        """The number of particles in each group."""
        return np.diff(self.starts)

    def means(self, vectors: Array) -> Array:
        """Average vectors of shape (3, particles), in the trees' order, over each group."""
        sums = [np.add.reduceat(v[self.members], self.starts[:-1], dtype=float) for v in vectors]
        return np.array(sums) / self.sizes

    def rows(self, z: float, unit: float, mass: float, velocities: Array) -> Array:
        """Return rows of `COLUMNS`. `unit` is the trees' length in Mpc, and `mass` a particle's."""
        positions, masses = unit * self.centres, (mass * self.sizes, mass * self.in_sphere)
        redshifts = np.full(len(self.sizes), z)
        return np.transpose(
            [redshifts, *positions, *velocities, *masses, self.concentrations, self.sizes]
        )


def as_table(rows: Array) -> Array:
    """View rows of `COLUMNS` as a structured array."""
    return np.ascontiguousarray(rows).reshape(-1).view([(name, float) for name in COLUMNS])


def find_groups(
    trees: KdTrees, finding: HaloFinding, cold: float, softening: float, threads: Threads
) -> FofGroups:
    """Find the groups, and measure their spheres and concentrations.

    `cold` is the particles' mean density over the critical one. `softening` is in mean spacings.
    """
    density, fewest = finding.contrast(cold) / trees.spacing**3, finding.fewest
    labels = fof_labels(trees, finding.linking_length)
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes >= fewest)
    kept = kept[np.argsort(-sizes[kept], kind="stable")]
    members = np.flatnonzero((sizes >= fewest)[labels])
    ranks = np.empty(len(sizes), np.uint32)
    ranks[kept] = np.arange(len(kept))
    members = members[np.argsort(ranks[labels[members]], kind="stable")]
    starts = np.append(0, np.cumsum(sizes[kept]))

    spheres = measure_spheres(trees, members, starts, density, threads).T
    inside, r_half = spheres[3:]
    concentrations = nfw_concentration(r_half)
    radii = (inside / (4 / 3 * np.pi * density)) ** (1 / 3)
    resolved = (inside >= _MIN_PARTICLES) & (radii >= _MIN_SOFTENINGS * softening * trees.spacing)
    return FofGroups(members, starts, spheres[:3], inside, concentrations * resolved)


def nfw_concentration(r_half: Array) -> Array:
    """Return c of the NFW profile with this r_half / r_sphere, or 0 if it isn't from 1 to 40."""
    x = np.geomspace(0.1, 40, 2000)
    mass = np.log1p(x) - x / (1 + x)
    r_half_table = np.interp(np.interp(_CONCENTRATIONS, x, mass) / 2, mass, x) / _CONCENTRATIONS
    return np.interp(r_half, r_half_table[::-1], _CONCENTRATIONS[::-1], left=0, right=0)
