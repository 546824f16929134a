"""Cloud-in-cell (CIC): assign the particles' mass to the mesh, and interpolate the force back.

Positions are in cells, from 0 up to the mesh's size. The mesh has ghost cells, one before and two
after along each axis, so that no index wraps. Both loops would mostly wait for memory, so a batch
of particles is located first, and each one's cells are prefetched well before its turn.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import floor, formula, kernel
from emuherd_worker.nbody.intrinsics import central_differences, prefetch

#: Unsigned indices spare Numba's test for negative ones.
_U = np.uint64
_F = np.float32
_BATCH = 512
_AHEAD = 40  # How many particles ahead the cells are prefetched.


@kernel
def deposit(position: Array, cells: Array, start: int, stop: int) -> None:
    """Add a mass of 1 for each particle, but only to the mesh's planes from `start` up to `stop`.

    So each cell has one writer, and its sum is in the particles' order under any threading.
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
            upcoming = corners[p + _AHEAD]
            if low <= upcoming < high:
                for i in (upcoming, upcoming + row, upcoming + plane, upcoming + plane + row):
                    prefetch(flat, i)
            x, y, z = fractions[0, p], fractions[1, p], fractions[2, p]
            a, b, c, d = (one - y) * (one - z), (one - y) * z, y * (one - z), y * z
            for i, mass in ((corners[p], one - x), (corners[p] + plane, x)):
                if low <= i < high:
                    near, far = flat[i] + mass * a, flat[i + row] + mass * c
                    near_up, far_up = flat[i + _U(1)] + mass * b, flat[i + row + _U(1)] + mass * d
                    flat[i], flat[i + _U(1)] = near, near_up
                    flat[i + row], flat[i + row + _U(1)] = far, far_up


@kernel
def kick_and_drift(
    position: Array, velocity: Array, cells: Array, step: Array, start: int, stop: int
) -> None:
    """Kick and drift the particles from `start` up to `stop`. `step` is a KickDrift's numbers.

    The force is the potential's central difference, interpolated with the weights of the deposit.
    That pairing conserves momentum, and leaves no self-force.
    """
    flat, size, (alpha, kick, dt) = cells.reshape(-1), _F(len(cells) - 3), step
    row, plane = _U(cells.shape[2]), _U(cells.shape[1] * cells.shape[2])
    corners, fractions = _batch_buffers()
    force = np.empty((3, _BATCH), _F)
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        _locate(position, first, cells, corners, fractions)
        for p in range(count):
            for index in (corners[p + _AHEAD], corners[p + _AHEAD] + row):
                for line in (index - plane, index, index + plane, index + plane + plane):
                    prefetch(flat, line)
            for index in (corners[p + _AHEAD] - row, corners[p + _AHEAD] + row + row):
                prefetch(flat, index)
                prefetch(flat, index + plane)
            force[0, p], force[1, p], force[2, p] = central_differences(
                flat, corners[p], plane, row, fractions[0, p], fractions[1, p], fractions[2, p]
            )
        for axis in range(3):
            x, v, forces = position[axis, first:], velocity[axis, first:], force[axis]
            for p in range(count):
                v[p] = alpha * v[p] + kick * forces[p]
                x[p] = wrapped(x[p] + dt * v[p], size)


@kernel
def fill_ghosts(cells: Array, start: int, stop: int) -> None:
    """Copy periodic images into the ghost cells of the planes from `start` up to `stop`."""
    size = len(cells) - 3
    for plane in cells[start + 1 : stop + 1]:
        for y in range(size + 3):
            row, source = plane[y], plane[(y - 1) % size + 1]
            if not 0 < y <= size:
                for z in range(1, size + 1):
                    row[z] = source[z]
            row[0], row[size + 1], row[size + 2] = source[size], source[1], source[2]


@kernel
def wrap(coordinates: Array, size: float) -> None:
    """Wrap a flat array of coordinates into the periodic box, in place."""
    for p in range(len(coordinates)):
        coordinates[p] = wrapped(coordinates[p], _F(size))


@kernel
def drift(coordinates: Array, velocities: Array, dt: float, size: float) -> None:
    """Advance a flat array of coordinates by `dt` times the velocities, in place, and wrap them."""
    for p in range(len(coordinates)):
        coordinates[p] = wrapped(coordinates[p] + _F(dt) * velocities[p], _F(size))


@formula
def wrapped(x: _F, size: _F) -> _F:
    """Wrap x into [0, size), even where rounding gives `size` or x isn't finite.

    Kernels don't check bounds, so the result must always be a safe index.
    """
    x -= size * floor(x / size)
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
    """Find each particle's lowest corner in the flat mesh, and its offset within that cell."""
    count = min(len(corners), position.shape[1] - first)
    for p in range(count):
        corners[p] = 0
    for axis in range(3):
        coordinates, offsets, side = position[axis, first:], fractions[axis], _U(cells.shape[axis])
        for p in range(count):
            cell = np.int32(coordinates[p])
            offsets[p] = coordinates[p] - _F(cell)
            corners[p] = corners[p] * side + _U(cell + 1)
