"""The mesh, whose one array holds the density, its Fourier transform and the potential in turn.

Transforms are real along every axis and in place, with a cosine and a sine coefficient for each
wavenumber. They go a slab at a time, which stays in the cache, so a solve passes through memory
three times and not seven.
"""

from collections.abc import Callable

import ducc0
import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.greens_function import GreensFunction
from emuherd_worker.nbody.power import ShellSums
from emuherd_worker.nbody.steps import KickDrift

_SLAB_BYTES = 2**20


def potential_scale(position: Array) -> float:
    """The factor that divides by the mean density, the FFTs' size and a difference's two cells."""
    return 0.5 / position.shape[1]


class Mesh:
    """A periodic mesh of `size` cells a side, for solving Poisson's equation.

    Its methods take positions and velocities as float32 of shape (3, particles), in cells.
    """

    def __init__(self, size: int, threads: Threads) -> None:
        self.size, self._threads = size, threads
        self._cells = np.empty((size + 3,) * 3, np.float32)
        self._inner = self._cells[1:-2, 1:-2, 1:-2]
        self._thickness = max(1, _SLAB_BYTES // (4 * size**2))

    def deposit(self, position: Array) -> Array:
        """Return the mass in each cell, in particles. The next solve overwrites it."""
        cells, size = self._cells, self.size

        def fill(start: int, stop: int) -> None:
            planes = cells[start + 1 : stop + 1]
            planes.fill(0)
            cic.deposit(position, cells, start, stop)
            for plane in planes:
                plane[1] += plane[size + 1]
                plane[:, 1] += plane[:, size + 1]

        self._threads.parallel_for(fill, size + 1)
        cells[1] += cells[size + 1]
        return self._inner

    def solve(
        self, position: Array, green: GreensFunction, shells: ShellSums | None = None
    ) -> None:
        """Find the particles' potential, and add their power to `shells` if that is given."""
        inner, cells, size = self._inner, self._cells, self.size
        scale = potential_scale(position)

        def consume(modes: Array, slab: slice) -> None:
            if shells:
                shells.add(modes, slab.start)
            green.apply(modes, slab.start, scale)
            _transform(modes[..., :size], (0,), inner[:, slab], forward=False)

        def backward(start: int, stop: int) -> None:
            for slab in self._slabs(start, stop):
                _transform(inner[slab], (1, 2), inner[slab], forward=False)
                cic.fill_ghosts(cells, slab.start, slab.stop)

        self._transform_density(position, consume, size)
        self._threads.parallel_for(backward, size, grain=self._thickness)
        cells[0], cells[-2:] = cells[-3], cells[1:3]

    def measure(self, position: Array, shells: ShellSums) -> None:
        """Add the particles' power to `shells`. This overwrites the potential."""
        self._transform_density(position, lambda s, slab: shells.add(s, slab.start), shells.rows)

    def advance(self, position: Array, velocity: Array, step: KickDrift) -> None:
        """Kick and drift in the potential of the last solve."""
        factors = np.array([step.alpha, step.kick, step.drift], np.float32)
        arrays = position, velocity, self._cells, factors
        self._threads.parallel_for(cic.kick_and_drift, position.shape[1], *arrays, grain=2**13)

    def _transform_density(
        self, position: Array, consume: Callable[[Array, slice], None], count: int
    ) -> None:
        """Pass slabs of the density's modes to `consume`, up to `count` on the second axis."""
        inner, size = self.deposit(position), self.size

        def forward(start: int, stop: int) -> None:
            for slab in self._slabs(start, stop):
                _transform(inner[slab], (2, 1), inner[slab], forward=True)

        def along_x(start: int, stop: int) -> None:
            # Padded, so that a column's values don't all compete for one line of the cache.
            modes = np.empty((size, self._thickness, size + 4), np.float32)
            for slab in self._slabs(start, stop):
                if slab.stop - slab.start < self._thickness:
                    modes = modes[:, : slab.stop - slab.start].copy()
                _transform(inner[:, slab], (0,), modes[..., :size], forward=True)
                consume(modes, slab)

        self._threads.parallel_for(forward, size, grain=self._thickness)
        self._threads.parallel_for(along_x, count, grain=self._thickness)

    def _slabs(self, start: int, stop: int) -> list[slice]:
        starts = range(start, stop, self._thickness)
        return [slice(first, min(first + self._thickness, stop)) for first in starts]


def _transform(values: Array, axes: tuple[int, ...], out: Array, *, forward: bool) -> None:
    ducc0.fft.r2r_fftpack(values, axes, forward, forward, out=out)
