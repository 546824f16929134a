"""The one mesh, which holds the density, its transform and the potential in turn.

Transforms are real along every axis and in place: a cosine and a sine coefficient for each
wavenumber. They go a slab at a time, which stays in the cache, so a solve passes through memory
three times and not seven.
"""

from collections.abc import Callable
from typing import Protocol

import ducc0
import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.power import Shells
from emuherd_worker.nbody.steps import Step

_SLAB_BYTES = 2**20


class Kernel(Protocol):
    def apply(self, sheets: Array, first: int, scale: float) -> None:
        """Multiply coefficients, which begin at the index `first` of the mesh's second axis."""


class Mesh:
    """Positions and velocities are float32 of shape (3, particles), in cells."""

    def __init__(self, size: int, threads: Threads) -> None:
        self.size, self._threads = size, threads
        self._cells = np.empty((size + 3,) * 3, np.float32)
        self._inner = self._cells[1:-2, 1:-2, 1:-2]
        self._thickness = max(1, _SLAB_BYTES // (4 * size**2))

    def deposit(self, position: Array) -> Array:
        """The mass in each cell, in particles. The next solve overwrites it."""
        cells, size = self._cells, self.size

        def fill(start: int, stop: int) -> None:
            planes = cells[start + 1 : stop + 1]
            planes.fill(0)
            cic.deposit(position, cells, start, stop)
            for plane in planes:
                plane[1] += plane[size + 1]
                plane[:, 1] += plane[:, size + 1]

        self._threads.share(fill, size + 1)
        cells[1] += cells[size + 1]
        return self._inner

    def solve(self, position: Array, green: Kernel, shells: Shells | None = None) -> None:
        """Find the particles' potential, and on the way add their power to any `shells`."""
        inner, cells, size = self._inner, self._cells, self.size
        # It covers the mean density, the inverse transform's sum and the difference's two cells.
        scale = 0.5 / position.shape[1]

        def use(sheets: Array, slab: slice) -> None:
            if shells:
                shells.add(sheets, slab.start)
            green.apply(sheets, slab.start, scale)
            _transform(sheets[..., :size], (0,), inner[:, slab], forward=False)

        def backward(start: int, stop: int) -> None:
            for slab in self._slabs(start, stop):
                _transform(inner[slab], (1, 2), inner[slab], forward=False)
                cic.fill_ghosts(cells, slab.start, slab.stop)

        self._with_coefficients(position, use, size)
        self._threads.share(backward, size, self._thickness)
        cells[0], cells[-2:] = cells[-3], cells[1:3]

    def measure(self, position: Array, shells: Shells) -> None:
        """Add the particles' power to `shells`. The potential is lost."""
        self._with_coefficients(position, lambda s, slab: shells.add(s, slab.start), shells.sheets)

    def advance(self, position: Array, velocity: Array, step: Step) -> None:
        """Kick and drift in the potential of the last solve."""
        factors = np.array([step.keep, step.pull, step.drift], np.float32)
        self._threads.share(
            lambda a, b: cic.kick_and_drift(position, velocity, self._cells, factors, a, b),
            position.shape[1],
            grain=2**13,
        )

    def _with_coefficients(
        self, position: Array, use: Callable[[Array, slice], None], count: int
    ) -> None:
        """Pass the density's transform to `use`, by slabs, as far as `count` on its second axis."""
        inner, size = self.deposit(position), self.size

        def forward(start: int, stop: int) -> None:
            for slab in self._slabs(start, stop):
                _transform(inner[slab], (2, 1), inner[slab], forward=True)

        def across(start: int, stop: int) -> None:
            # Padded, so that a column's values don't all compete for one line of the cache.
            sheets = np.empty((size, self._thickness, size + 4), np.float32)
            for slab in self._slabs(start, stop):
                if slab.stop - slab.start < self._thickness:
                    sheets = sheets[:, : slab.stop - slab.start].copy()
                _transform(inner[:, slab], (0,), sheets[..., :size], forward=True)
                use(sheets, slab)

        self._threads.share(forward, size, self._thickness)
        self._threads.share(across, count, self._thickness)

    def _slabs(self, start: int, stop: int) -> list[slice]:
        starts = range(start, stop, self._thickness)
        return [slice(first, min(first + self._thickness, stop)) for first in starts]


def _transform(values: Array, axes: tuple[int, ...], out: Array, *, forward: bool) -> None:
    ducc0.fft.r2r_fftpack(values, axes, forward, forward, out=out)
