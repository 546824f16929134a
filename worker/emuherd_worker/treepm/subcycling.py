"""Shorter time steps for the short-range forces among the most strongly accelerated particles.

A long step has kicked every pair of particles at its two ends. For the pairs within a set of fast
particles, those kicks are undone and spread over substeps, and so on for faster sets within it (the
Hamiltonian splitting of Pelupessy et al. 2012). A set's trees hold no other particles, so a
cluster's core costs only its own, and each pair's kicks stay equal and opposite.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.treepm.solver import TreeSolver

_SUBSTEPS = 3
#: It bounds a step's cost, whatever the clustering.
_MAX_DEPTH = 3


@dataclass(frozen=True)
class Subcycler:
    """Drifts the particles through one long step. Lengths are in cells, and time is D.

    Attributes
    ----------
    size, softening, mass
        The side of the box, and a particle's softening radius and mass, as `short_range_force` has.
    coupling
        The acceleration that a unit of short-range force gives.
    bend
        In one step, the force may deflect a particle by this many softening lengths.
    """

    size: int
    softening: float
    mass: float
    coupling: float
    bend: float
    solver: TreeSolver[Any]

    def needs_substeps(self, force: Array, dt: float) -> Array:
        """Return the indices of the particles for which a step of `dt` is too long."""
        with np.errstate(divide="ignore"):
            limit = np.divide(2 * self.bend * self.softening, self.coupling * dt**2)
        return self.solver.indices_above(force, np.float32(limit**2))

    def drift(
        self, position: Array, velocity: Array, fast: Array, dt: float, depth: int = 0
    ) -> None:
        """Advance the particles by `dt` in place, with substeps for those whose indices are `fast`.

        The caller applies their mutual force at both ends of the step.
        """
        solver, sub_dt = self.solver, dt / _SUBSTEPS
        (x, v), origins = solver.gather(fast, position, velocity), fast[None]
        solver.device.drift(position, velocity, dt, self.size)
        if not len(fast):
            return
        for i in range(_SUBSTEPS + 1):
            trees = solver.build(x, self.size)
            x, v, origins = solver.gather(trees.order, x, v, origins)
            force = solver.force(trees, self.softening, self.mass)
            weight = sub_dt if 0 < i < _SUBSTEPS else (sub_dt - dt) / 2
            v += np.float32(self.coupling * weight) * force
            if i < _SUBSTEPS:
                faster = self.needs_substeps(force, sub_dt) if depth + 1 < _MAX_DEPTH else fast[:0]
                self.drift(x, v, faster, sub_dt, depth + 1)
        solver.scatter(origins[0], x, position)
        solver.scatter(origins[0], v, velocity)
