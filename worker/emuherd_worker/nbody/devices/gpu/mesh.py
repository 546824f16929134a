"""The mesh on a GPU: a thread for each particle, and cuFFT's transforms.

Threads add their mass to a cell in whatever order they come, so two runs differ by rounding.
"""

from types import ModuleType

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import formula
from emuherd_worker.nbody.devices.gpu.launching import Kernel
from emuherd_worker.nbody.devices.gpu.modes import apply_green, sum_shells
from emuherd_worker.nbody.greens_function import GreensFunction
from emuherd_worker.nbody.mesh import potential_scale
from emuherd_worker.nbody.power import ShellSums
from emuherd_worker.nbody.steps import KickDrift

_F = np.float32
_U = np.uint32


class GpuMesh:
    """A `PoissonSolver` on a GPU. At most two meshes' worth of memory are in use at once."""

    def __init__(self, size: int, xp: ModuleType, fft: ModuleType) -> None:
        self.size, self._xp, self._fft = size, xp, fft
        self._potential: Array | None = None

    def solve(
        self, position: Array, green: GreensFunction, shells: ShellSums | None = None
    ) -> None:
        modes = self._density_modes(position, shells)
        apply_green(self._xp, modes, green, potential_scale(position))
        shape = (self.size,) * 3
        self._potential = self._fft.irfftn(modes, shape, norm="forward", overwrite_x=True)

    def measure(self, position: Array, shells: ShellSums) -> None:
        self._density_modes(position, shells)

    def advance(self, position: Array, velocity: Array, step: KickDrift) -> None:
        factors = _F(step.alpha), _F(step.kick), _F(step.drift)
        _kick_and_drift(position.shape[1], position, velocity, self._potential, *factors)

    def _density_modes(self, position: Array, shells: ShellSums | None) -> Array:
        self._potential = None
        density = self._xp.zeros((self.size,) * 3, _F)
        _deposit(position.shape[1], position, density)
        modes = self._fft.rfftn(density)
        if shells:
            shells.add_totals(sum_shells(self._xp, modes, shells.deconvolution)[2])
        return modes


@formula
def _stencil(x: _F, size: int) -> tuple[tuple[_U, _U, _U, _U], tuple[_F, _F]]:
    """The four nodes around a coordinate, and the weights of the inner two."""
    low = np.int32(x)
    fraction = x - _F(low)
    high = low + 1 if low + 1 < size else 0
    before, after = low - 1 if low else size - 1, high + 1 if high + 1 < size else 0
    return (_U(before), _U(low), _U(high), _U(after)), (_F(1) - fraction, fraction)


@Kernel
def _deposit(position: Array, cells: Array) -> None:
    for p in range(cuda.grid(1), position.shape[1], cuda.gridsize(1)):
        xs, wx = _stencil(position[0, p], len(cells))
        ys, wy = _stencil(position[1, p], len(cells))
        zs, wz = _stencil(position[2, p], len(cells))
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    cuda.atomic.add(cells, (xs[i + 1], ys[j + 1], zs[k + 1]), wx[i] * wy[j] * wz[k])


@Kernel
def _kick_and_drift(
    position: Array, velocity: Array, cells: Array, alpha: _F, kick: _F, dt: _F
) -> None:
    for p in range(cuda.grid(1), position.shape[1], cuda.gridsize(1)):
        xs, wx = _stencil(position[0, p], len(cells))
        ys, wy = _stencil(position[1, p], len(cells))
        zs, wz = _stencil(position[2, p], len(cells))
        fx = fy = fz = _F(0)
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    x, y, z, weight = xs[i + 1], ys[j + 1], zs[k + 1], wx[i] * wy[j] * wz[k]
                    fx += weight * (cells[xs[i + 2], y, z] - cells[xs[i], y, z])
                    fy += weight * (cells[x, ys[j + 2], z] - cells[x, ys[j], z])
                    fz += weight * (cells[x, y, zs[k + 2]] - cells[x, y, zs[k]])
        force = fx, fy, fz
        for axis in range(3):
            velocity[axis, p] = v = alpha * velocity[axis, p] + kick * force[axis]
            position[axis, p] = cic.wrapped(position[axis, p] + dt * v, _F(len(cells)))
