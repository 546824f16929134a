"""`add_crossings` on a GPU, with a thread for each particle."""

from types import ModuleType

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.lightcone.crossings import COUNT_SHIFT, Drift, crossing, turned
from emuherd_worker.nbody.devices.gpu.launching import Kernel


def add_crossings_on_gpu(
    xp: ModuleType,
    position: Array,
    velocity: Array,
    rotation: Array,
    corners: Array,
    drift: Drift,
    pixels: Array,
) -> None:
    """The particles and the pixels are on the device, and the rest is NumPy's."""
    small = map(xp.asarray, (rotation, corners, np.array(drift)))
    _add_crossings(position.shape[1], position, velocity, *small, pixels)


@Kernel
def _add_crossings(
    position: Array, velocity: Array, rotation: Array, corners: Array, d: Array, pixels: Array
) -> None:
    drift = Drift(d[0], d[1], d[2], d[3], d[4], d[5], d[6])
    for p in range(cuda.grid(1), position.shape[1], cuda.gridsize(1)):
        x, y, z = turned(rotation, position[0, p], position[1, p], position[2, p])
        v = turned(rotation, velocity[0, p], velocity[1, p], velocity[2, p])
        for copy in range(len(corners)):
            place = x + corners[copy, 0], y + corners[copy, 1], z + corners[copy, 2]
            pixel, radial = crossing(place, v, drift)
            if 0 <= pixel < len(pixels):
                cuda.atomic.add(pixels, pixel, (1 << COUNT_SHIFT) + np.int64(radial))
