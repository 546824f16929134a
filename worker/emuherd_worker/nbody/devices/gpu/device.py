"""A GPU as a `Device`, and its loops over the initial field and over coordinates."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.gpu.launching import Kernel
from emuherd_worker.nbody.devices.gpu.mesh import GpuMesh
from emuherd_worker.nbody.devices.gpu.modes import indices_of, sum_shells
from emuherd_worker.nbody.initial_conditions import field

_F = np.float32


class Gpu:
    """An NVIDIA GPU. `Cpu` documents its methods. `xp` is CuPy, and `fft` its SciPy's FFTs."""

    def __init__(
        self, xp: ModuleType, fft: ModuleType, threads: Threads, free_caches: Callable[[], None]
    ) -> None:
        self.xp, self.threads, self.fft = xp, threads, fft
        self._free_caches = free_caches

    def to_device(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> Array:
        return self.xp.asnumpy(array)

    def wait(self) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def mesh(self, size: int) -> GpuMesh:
        self._free_caches()  # The blocks and plans of earlier work are of other sizes.
        return GpuMesh(size, self.xp, self.fft)

    def draw_field(
        self, out: Array, amplitudes: Array, seed: int, shift: float, *, fixed: bool
    ) -> None:
        _draw(out.size, out, self.to_device(amplitudes), np.uint64(seed), shift, fixed)

    def differentiate(
        self, modes: Array, factor: complex, axes: tuple[int, int], out: Array
    ) -> None:
        _differentiate(modes.size, modes, factor, *axes, out)

    def to_real(self, modes: Array, out: Array) -> None:
        out[...] = self.fft.irfftn(modes, out.shape, norm="forward", overwrite_x=True)

    def to_modes(self, values: Array) -> Array:
        return self.fft.rfftn(values, norm="forward")

    def sum_field_shells(self, modes: Array, count: int) -> Array:
        return sum_shells(self.xp, modes, np.ones(count + 1))

    def wrap(self, position: Array, size: float) -> None:
        _wrap(position.size, position.reshape(-1), _F(size))

    def drift(self, position: Array, velocity: Array, dt: float, size: float) -> None:
        _drift(position.size, position.reshape(-1), velocity.reshape(-1), _F(dt), _F(size))


@Kernel
def _draw(out: Array, amplitudes: Array, seed: np.uint64, shift: float, fixed: bool) -> None:
    size, key = len(out), field.splitmix64(seed)
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, column, z = indices_of(i, size, out.shape[2])
        if 2 * row != size and 2 * column != size and 2 * z != size:
            x, y = field.wavenumber(row, size), field.wavenumber(column, size)
            amplitude = amplitudes[x * x + y * y + z * z]
            out[row, column, z] = field.random_mode(x, y, z, key, amplitude, shift, fixed)


@Kernel
def _differentiate(modes: Array, factor: complex, i: int, j: int, out: Array) -> None:
    for index in range(cuda.grid(1), modes.size, cuda.gridsize(1)):
        x, y, z = indices_of(index, len(modes), modes.shape[2])
        out[x, y, z] = modes[x, y, z] * factor * field.derivative(x, y, z, len(modes), i, j)


@Kernel
def _wrap(coordinates: Array, size: _F) -> None:
    for p in range(cuda.grid(1), len(coordinates), cuda.gridsize(1)):
        coordinates[p] = cic.wrapped(coordinates[p], size)


@Kernel
def _drift(coordinates: Array, velocities: Array, dt: _F, size: _F) -> None:
    for p in range(cuda.grid(1), len(coordinates), cuda.gridsize(1)):
        coordinates[p] = cic.wrapped(coordinates[p] + dt * velocities[p], size)
