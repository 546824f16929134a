"""Cloud-in-cell: mass from particles to the mesh, and the force back.

Positions are in cells, from 0 up to the mesh's size. The mesh has ghost cells, one before and two
after along each axis, so that no index wraps. Both loops would mostly wait for memory. So a batch
of particles is located first, and each one's cells are fetched well before its turn.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel
from emuherd_worker.nbody.intrinsics import central_differences, prefetch

#: Unsigned indices spare Numba's test for negative ones.
_U = np.uint64
_F = np.float32
_BATCH = 512
_AHEAD = 40


@kernel
def deposit(position: Array, cells: Array, start: int, stop: int) -> None:
    """Add a mass of 1 for each particle, to the mesh's planes from `start` up to `stop` alone.

    Each cell so has one writer, and gets its shares in the particles' order under any threading.
    """
    flat, one = cells.reshape(-1), _F(1)
    row, plane = _U(cells.shape[2]), _U(cells.shape[1] * cells.shape[2])
    low, high = _U(start + 1) * plane, _U(stop + 1) * plane
    corners, fractions = _batch_buffers()
    for first in range(0, position.shape[1], _BATCH):
        xs = position[0, first : first + _BATCH]
        if not _count_between(xs, _F(start - 1), _F(stop)):
            continue
        _locate(position, first, cells, corners, fractions)
        for p in range(len(xs)):
            soon = corners[p + _AHEAD]
            if low <= soon < high:
                for at in (soon, soon + row, soon + plane, soon + plane + row):
                    prefetch(flat, at)
            x, y, z = fractions[0, p], fractions[1, p], fractions[2, p]
            a, b, c, d = (one - y) * (one - z), (one - y) * z, y * (one - z), y * z
            for at, mass in ((corners[p], one - x), (corners[p] + plane, x)):
                if low <= at < high:
                    near, far = flat[at] + mass * a, flat[at + row] + mass * c
                    near_up, far_up = flat[at + _U(1)] + mass * b, flat[at + row + _U(1)] + mass * d
                    flat[at], flat[at + _U(1)] = near, near_up
                    flat[at + row], flat[at + row + _U(1)] = far, far_up


@kernel
def kick_and_drift(
    position: Array, velocity: Array, cells: Array, step: Array, start: int, stop: int
) -> None:
    """The force is the potential's central difference, read with the weights of the deposit.

    That pairing conserves momentum, and leaves no self-force.
    """
    flat, size, (keep, pull, span) = cells.reshape(-1), _F(len(cells) - 3), step
    row, plane = _U(cells.shape[2]), _U(cells.shape[1] * cells.shape[2])
    corners, fractions = _batch_buffers()
    force = np.empty((3, _BATCH), _F)
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        _locate(position, first, cells, corners, fractions)
        for p in range(count):
            for at in (corners[p + _AHEAD], corners[p + _AHEAD] + row):
                for line in (at - plane, at, at + plane, at + plane + plane):
                    prefetch(flat, line)
            for at in (corners[p + _AHEAD] - row, corners[p + _AHEAD] + row + row):
                prefetch(flat, at)
                prefetch(flat, at + plane)
            force[0, p], force[1, p], force[2, p] = central_differences(
                flat, corners[p], plane, row, fractions[0, p], fractions[1, p], fractions[2, p]
            )
        for axis in range(3):
            places, speeds, forces = position[axis, first:], velocity[axis, first:], force[axis]
            for p in range(count):
                speeds[p] = keep * speeds[p] + pull * forces[p]
                places[p] = _wrapped(places[p] + span * speeds[p], size)


@kernel
def fill_ghosts(cells: Array, start: int, stop: int) -> None:
    """Around each of the mesh's planes from `start` up to `stop`."""
    size = len(cells) - 3
    for plane in cells[start + 1 : stop + 1]:
        for y in range(size + 3):
            row, source = plane[y], plane[(y - 1) % size + 1]
            if not 0 < y <= size:
                for z in range(1, size + 1):
                    row[z] = source[z]
            row[0], row[size + 1], row[size + 2] = source[size], source[1], source[2]


@kernel
def wrap(places: Array, size: float) -> None:
    for p in range(len(places)):
        places[p] = _wrapped(places[p], _F(size))


@kernel
def drift(places: Array, speeds: Array, span: float, size: float) -> None:
    for p in range(len(places)):
        places[p] = _wrapped(places[p] + _F(span) * speeds[p], _F(size))


@kernel
def _wrapped(x: _F, size: _F) -> _F:
    """Always a safe index, even where rounding gives the far face or the input isn't finite."""
    x -= size * np.floor(x / size)
    return x if (x >= _F(0)) & (x < size) else _F(0)


@kernel
def _batch_buffers() -> tuple[Array, Array]:
    return np.zeros(_BATCH + _AHEAD, _U), np.empty((3, _BATCH + _AHEAD), _F)


@kernel
def _count_between(xs: Array, low: _F, high: _F) -> int:
    count = 0
    for p in range(len(xs)):
        count += (xs[p] >= low) & (xs[p] < high)
    return count


@kernel
def _locate(position: Array, first: int, cells: Array, corners: Array, fractions: Array) -> None:
    """Each particle's lowest corner in the flat mesh, and how far it is across its cell."""
    count = min(len(corners), position.shape[1] - first)
    for p in range(count):
        corners[p] = 0
    for axis in range(3):
        places, across, side = position[axis, first:], fractions[axis], _U(cells.shape[axis])
        for p in range(count):
            cell = np.int32(places[p])
            across[p] = places[p] - _F(cell)
            corners[p] = corners[p] * side + _U(cell + 1)
