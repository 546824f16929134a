"""Shorter steps, for the short-range forces among the particles that are pulled hardest.

A long step has kicked every pair of particles at its two ends. For the pairs within a set of fast
particles, those kicks are taken back and spread over shorter steps, and so on for faster sets
within it (Pelupessy et al. 2012). A set's forest holds nothing else, so a cluster's core costs only
its own particles, and each pair's kicks stay equal and opposite.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads, kernel
from emuherd_worker.nbody.trees.forest import plant
from emuherd_worker.treepm.short_range import short_range

_PARTS = 3
#: It bounds a step's cost, whatever the clustering.
_DEEPEST = 3


@dataclass(frozen=True)
class Drifter:
    """Lengths are in cells, and time is the growth factor."""

    size: int
    softening: float
    mass: float
    #: The acceleration that a unit of short-range force gives.
    coupling: float
    #: In a step, the force may bend a particle's path by this many softening lengths.
    bend: float
    threads: Threads

    def fast(self, force: Array, span: float) -> Array:
        """The places of the particles for which the span is too long."""
        with np.errstate(divide="ignore"):
            limit = np.divide(2 * self.bend * self.softening, self.coupling * span**2)
        return _above(force, np.float32(limit**2))

    def drift(
        self, position: Array, velocity: Array, fast: Array, span: float, depth: int = 0
    ) -> None:
        """In place, over a span at whose ends these particles' mutual force is applied."""
        places, speeds = position.take(fast, axis=1), velocity.take(fast, axis=1)
        for axis in range(3):
            cic.drift(position[axis], velocity[axis], span, self.size)
        if not len(fast):
            return
        short = span / _PARTS
        for node in range(_PARTS + 1):
            forest = plant(places, self.size, self.threads)
            places, speeds = places.take(forest.order, axis=1), speeds.take(forest.order, axis=1)
            fast = fast[forest.order]
            force = short_range(forest, self.softening, self.mass, self.threads)
            weight = short if 0 < node < _PARTS else (short - span) / 2
            speeds += np.float32(self.coupling * weight) * force
            if node < _PARTS:
                faster = self.fast(force, short) if depth + 1 < _DEEPEST else fast[:0]
                self.drift(places, speeds, faster, short, depth + 1)
        for axis in range(3):
            position[axis, fast], velocity[axis, fast] = places[axis], speeds[axis]


@kernel
def _above(force: Array, squared: np.float32) -> Array:
    return np.flatnonzero(force[0] * force[0] + force[1] * force[1] + force[2] * force[2] > squared)
