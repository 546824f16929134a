"""The halos of one snapshot: a row for each friends-of-friends group that is large enough."""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.simulations.catalogue import COLUMNS, CONCENTRATIONS
from emuherd.jobs.simulations.treepm import HaloFinding
from emuherd_worker.halos.friends import link
from emuherd_worker.halos.spheres import spheres
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.forest import Forest

#: A concentration needs so many particles, and a radius of so many softening lengths. A cut on the
#: scale radius itself would keep only the low ones.
_RESOLVED, _SCALES = 500, 8
_CONCENTRATIONS = np.geomspace(*CONCENTRATIONS, 200)


@dataclass(frozen=True)
class Groups:
    """Largest first. Lengths are the forest's, and masses are numbers of particles."""

    #: Each group's particles in turn, as places in the forest's order, and where each group begins.
    members: Array
    starts: Array
    centres: Array  # (3, groups)
    in_sphere: Array
    concentrations: Array  # 0 where it isn't resolved.

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def means(self, vectors: Array) -> Array:
        """Over each group's particles, of (3, particles) in the forest's order."""
        sums = [
            np.add.reduceat(each[self.members], self.starts[:-1], dtype=float) for each in vectors
        ]
        return np.array(sums) / self.sizes

    def rows(self, z: float, unit: float, mass: float, velocities: Array) -> Array:
        """Of COLUMNS. `unit` is the forest's length in Mpc, and `mass` a particle's."""
        places, masses = unit * self.centres, (mass * self.sizes, mass * self.in_sphere)
        redshifts = np.full(len(self.sizes), z)
        return np.transpose(
            [redshifts, *places, *velocities, *masses, self.concentrations, self.sizes]
        )


def as_table(rows: Array) -> Array:
    return np.ascontiguousarray(rows).reshape(-1).view([(name, float) for name in COLUMNS])


def find_groups(
    forest: Forest, finding: HaloFinding, cold: float, softening: float, threads: Threads
) -> Groups:
    """The particles are the share `cold` of the critical density. `softening` is in spacings."""
    density, fewest = finding.contrast(cold) / forest.spacing**3, finding.fewest
    labels = link(forest, finding.linking_length)
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes >= fewest)
    kept = kept[np.argsort(-sizes[kept], kind="stable")]
    members = np.flatnonzero((sizes >= fewest)[labels])
    ranks = np.empty(len(sizes), np.uint32)
    ranks[kept] = np.arange(len(kept))
    members = members[np.argsort(ranks[labels[members]], kind="stable")]
    starts = np.append(0, np.cumsum(sizes[kept]))

    found = spheres(forest, members, starts, density, threads).T
    inside, halfway = found[3:]
    concentrations = nfw_concentration(halfway)
    radii = (inside / (4 / 3 * np.pi * density)) ** (1 / 3)
    resolved = (inside >= _RESOLVED) & (radii >= _SCALES * softening * forest.spacing)
    return Groups(members, starts, found[:3], inside, concentrations * resolved)


def nfw_concentration(halfway: Array) -> Array:
    """Of the profile with half its mass within this share of its radius; 0 if not from 1 to 40."""
    x = np.geomspace(0.1, 40, 2000)
    mass = np.log1p(x) - x / (1 + x)
    shares = np.interp(np.interp(_CONCENTRATIONS, x, mass) / 2, mass, x) / _CONCENTRATIONS
    return np.interp(halfway, shares[::-1], _CONCENTRATIONS[::-1], left=0, right=0)
