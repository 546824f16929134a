"""The halos of one snapshot: a row for each friends-of-friends group that is large enough."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.simulations.catalogue import CONCENTRATIONS, least_for_concentration
from emuherd.jobs.simulations.treepm import HaloFinding
from emuherd_worker.halos.bias import halo_biases
from emuherd_worker.halos.concentration import nfw_mass
from emuherd_worker.halos.fof import fof_groups
from emuherd_worker.halos.overdensity import measure_spheres
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.kdtree import KdTrees

_CONCENTRATIONS = np.geomspace(*CONCENTRATIONS, 200)


@dataclass(frozen=True)
class FofGroups:
    """The groups of a snapshot, largest first. Lengths are in Mpc, and masses in particles.

    Attributes
    ----------
    members, starts
        Each group's particles in turn, as indices in the trees' order, and where each group begins.
    centres
        The density peaks, of shape (3, groups).
    in_spheres
        The number of particles in each overdensity sphere, of shape (definitions, groups).
    concentrations
        NFW concentrations, or 0 where the halo isn't resolved.
    biases
        One row of them with `halo_statistics`, and else no row.
    """

    members: Array
    starts: Array
    centres: Array
    in_spheres: Array
    concentrations: Array
    biases: Array

    @property
    def sizes(self) -> Array:
        """The number of particles in each group."""
        return np.diff(self.starts)

    def means(self, vectors: Array) -> Array:
        """Average vectors of shape (3, particles), in the trees' order, over each group."""
        sums = [np.add.reduceat(v[self.members], self.starts[:-1], dtype=float) for v in vectors]
        return np.array(sums) / self.sizes

    def rows(self, z: float, mass: float, velocities: Array) -> Array:
        """Return rows of the halo finding's `columns`. `mass` is that of a particle."""
        so_mass, *other_masses = mass * self.in_spheres
        columns = (
            np.full(len(self.sizes), z),
            *self.centres,
            *velocities,
            mass * self.sizes,
            so_mass,
        )
        return np.transpose(
            [*columns, self.concentrations, self.sizes, *other_masses, *self.biases]
        )


def as_table(rows: Array, columns: Iterable[str]) -> Array:
    """View rows of these columns as a structured array."""
    return np.ascontiguousarray(rows).reshape(-1).view([(name, float) for name in columns])


def find_groups(
    trees: KdTrees,
    finding: HaloFinding,
    cold: float,
    softening: float,
    unit: float,
    threads: Threads,
) -> FofGroups:
    """Find the groups, and measure their spheres, concentrations and any biases.

    `cold` is the particles' mean density over the critical one. `softening` is in mean spacings,
    and `unit` is the trees' length in Mpc.
    """
    contrasts = np.array(list(finding.contrasts(cold).values()))
    members, starts = fof_groups(trees, finding.linking_length, finding.fewest)
    spheres = measure_spheres(trees, members, starts, contrasts / trees.spacing**3, threads).T
    centres, r_half, inside = spheres[:3], spheres[3], spheres[4:]
    resolved = inside[0] >= least_for_concentration(contrasts[0], softening)
    biases = halo_biases(trees, centres, unit)[None] if finding.halo_statistics else inside[:0]
    concentrations = nfw_concentration(r_half) * resolved
    return FofGroups(members, starts, unit * centres, inside, concentrations, biases)


def nfw_concentration(r_half: Array) -> Array:
    """Return c of the NFW profile with this r_half / r_sphere, or 0 if it isn't from 1 to 40."""
    x = np.geomspace(0.1, 40, 2000)
    mass = nfw_mass(x)
    r_half_table = np.interp(np.interp(_CONCENTRATIONS, x, mass) / 2, mass, x) / _CONCENTRATIONS
    return np.interp(r_half, r_half_table[::-1], _CONCENTRATIONS[::-1], left=0, right=0)
