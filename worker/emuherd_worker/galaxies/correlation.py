"""Correlation functions from pair counts: xi, wp, and the multipoles in redshift space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from statistics import fmean

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.galaxies.pairs import columns_per_side, count_pairs, in_columns

#: The rows of every array here.
STATISTICS = ("xi", "wp", "xi0", "xi2")
_MU_EDGES = np.linspace(0, 1, 51)
#: Five times the second Legendre polynomial, averaged over each bin of mu.
_QUADRUPOLE = 5 * np.diff(_MU_EDGES**3 - _MU_EDGES) / 2 / np.diff(_MU_EDGES)


@dataclass(frozen=True, eq=False)
class Tracers:
    """Points in a box, and how far each moves in redshift space if seen along each axis, in Mpc."""

    position: Array
    shift: Array

    def seen_along(self, axis: int, *, moved: bool) -> Array:
        """The positions, turned so that this axis is z. They may lie outside the box."""
        turned = np.roll(self.position, 2 - axis, axis=1)
        turned[:, 2] += moved * self.shift[:, axis]
        return turned


@dataclass(frozen=True, eq=False)
class SeparationBins:
    """Bins of separation in Mpc. wp takes the pairs within `pimax` along the line of sight.

    Every count is a mean over the box's three axes as lines of sight.
    """

    edges: Array
    pimax: float

    @cached_property
    def r(self) -> Array:
        """The separation at which a function that falls as 1/r^2 has its mean over each bin."""
        return np.sqrt(np.diff(self.edges**3) / 3 / np.diff(self.edges))

    def count(self, sets: Sequence[Tracers], box: float) -> Array:
        """Count the ordered pairs of every two sets, as (sets, sets, STATISTICS, bins)."""
        counts = np.zeros((len(sets), len(sets), len(STATISTICS), len(self.r)))
        counts[:, :, 0] = self._between(sets, box, 2, moved=False)[..., 0]
        for axis in range(3):
            counts[:, :, 1] += self._between(sets, box, axis, self.pimax, moved=False)[..., 0] / 3
            by_mu = self._between(sets, box, axis, moved=True)
            counts[:, :, 2] += by_mu.sum(axis=-1) / 3
            counts[:, :, 3] += by_mu @ _QUADRUPOLE / 3
        return counts

    def count_listed(self, pairs: Tracers) -> Array:
        """Count as `count` does, for pairs whose differences are listed: (STATISTICS, bins)."""
        counts = np.zeros((len(STATISTICS), len(self.r)))
        counts[0] = np.histogram(np.linalg.norm(pairs.position, axis=1), self.edges)[0]
        for axis in range(3):
            x, y, z = pairs.seen_along(axis, moved=False).T
            counts[1] += np.histogram(np.hypot(x, y)[abs(z) < self.pimax], self.edges)[0] / 3
            z = pairs.seen_along(axis, moved=True)[:, 2]
            s = np.sqrt(x * x + y * y + z * z)
            mu = np.minimum(_MU_EDGES.searchsorted(abs(z) / s, "right"), len(_QUADRUPOLE)) - 1
            counts[2] += np.histogram(s, self.edges)[0] / 3
            counts[3] += np.histogram(s, self.edges, weights=_QUADRUPOLE[mu])[0] / 3
        return counts

    def correlations(self, volumes: Array) -> Array:
        """The STATISTICS, from counts over the number of random pairs in 1 Mpc^3."""
        return self.excess(volumes) - np.array([[1], [2 * self.pimax], [1], [0]])

    def excess(self, volumes: Array) -> Array:
        """What such counts add to the STATISTICS."""
        shell, ring = 4 / 3 * np.pi * np.diff(self.edges**3), np.pi * np.diff(self.edges**2)
        return volumes / np.array([shell, ring, shell, shell])

    def _between(
        self, sets: Sequence[Tracers], box: float, axis: int, pimax: float = 0, *, moved: bool
    ) -> Array:
        reach, depth = self.edges[-1], pimax or self.edges[-1]
        side = columns_per_side(fmean(len(each.position) for each in sets), box, reach, depth)
        columns = [
            in_columns(each.seen_along(axis, moved=moved) % box, box, side, depth) for each in sets
        ]
        mu_bins = len(_QUADRUPOLE) if moved else 1
        counts = np.zeros((len(sets), len(sets), len(self.r), mu_bins))
        for i, j in combinations_with_replacement(range(len(sets)), 2):
            found = count_pairs(
                columns[i], None if i == j else columns[j], self.edges, pimax, mu_bins
            )
            counts[i, j] += found
            counts[j, i] += found
        return counts


def edges_around(r: Array) -> Array:
    """Return the bins whose `SeparationBins.r` are these, which must be even in ln r."""
    ratio = (r[-1] / r[0]) ** (1 / (len(r) - 1))
    return r[0] * ratio ** np.arange(len(r) + 1) / np.sqrt((1 + ratio + ratio**2) / 3)
