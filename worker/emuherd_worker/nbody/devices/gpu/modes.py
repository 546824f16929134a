"""Loops over the Fourier modes of a cube on a GPU. They are laid out as a real FFT gives them."""

from types import ModuleType

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula
from emuherd_worker.nbody.devices.gpu.launching import Kernel
from emuherd_worker.nbody.greens_function import GreensFunction, PmGreensFunction, pm_green
from emuherd_worker.nbody.power import shell_of

_F = np.float32


@formula
def indices_of(flat: int, rows: int, columns: int) -> tuple[int, int, int]:
    """The three indices of an element, in an array whose last two sides have these lengths."""
    line = flat // columns
    plane = line // rows
    return plane, line - plane * rows, flat - line * columns


def sum_shells(xp: ModuleType, modes: Array, weights: Array) -> Array:
    """Return NumPy's sums of 1, |k| and the weighted |delta_k|^2 over each shell from 0.

    A mode's weight is the product of `weights` at its three wavenumbers. There are as many shells.
    """
    count = len(weights) - 1
    sums = xp.zeros((2 * count + 1, 3, count + 1))
    _sum_shells(len(sums) * (count + 1), modes, xp.asarray(weights), sums)
    return xp.asnumpy(sums.sum(axis=0))


def apply_green(xp: ModuleType, modes: Array, green: GreensFunction, scale: float) -> None:
    """Multiply the modes by a Green's function and by `scale`, in place."""
    lines = len(modes) * modes.shape[2]
    if isinstance(green, PmGreensFunction):
        factors = map(xp.asarray, (green.laplacian, green.deconvolution))
        _multiply_by_factors(lines, modes, *factors, _F(scale))
    else:
        _multiply_by_table(lines, modes, green.values, _F(scale))


@Kernel
def _sum_shells(modes: Array, weights: Array, sums: Array) -> None:
    """Each plane in x has sums of its own, so that few threads compete for one."""
    count = len(weights) - 1
    for line in range(cuda.grid(1), len(sums) * (count + 1), cuda.gridsize(1)):
        plane, z = line // (count + 1), line % (count + 1)
        x, copies = plane - count, 2.0 if z else 1.0
        for y in range(-count, count + 1):
            length, shell = shell_of(x, y, z)
            if shell <= count:
                mode, weight = modes[x, y, z], weights[abs(x)] * weights[abs(y)] * weights[z]
                square = np.float64(mode.real) ** 2 + np.float64(mode.imag) ** 2
                cuda.atomic.add(sums, (plane, 0, shell), copies)
                cuda.atomic.add(sums, (plane, 1, shell), copies * length)
                cuda.atomic.add(sums, (plane, 2, shell), copies * weight * square)


@Kernel
def _multiply_by_factors(modes: Array, laplacian: Array, deconvolution: Array, scale: _F) -> None:
    size, depth = len(modes), modes.shape[2]
    for line in range(cuda.grid(1), size * depth, cuda.gridsize(1)):
        x, z = line // depth, line % depth
        k_x = min(x, size - x)
        c_xz, l_xz = scale * deconvolution[k_x] * deconvolution[z], laplacian[k_x] + laplacian[z]
        for y in range(size):
            k_y = min(y, size - y)
            green = pm_green(c_xz, l_xz, deconvolution[k_y], laplacian[k_y])
            modes[x, y, z] *= green if line or y else _F(0)  # The mean density exerts no force.


@Kernel
def _multiply_by_table(modes: Array, values: Array, scale: _F) -> None:
    size, depth = len(modes), modes.shape[2]
    for line in range(cuda.grid(1), size * depth, cuda.gridsize(1)):
        x, z = line // depth, line % depth
        for y in range(size):
            modes[x, y, z] *= scale * values[min(x, size - x), min(y, size - y), z]
