"""The power spectrum, from the Fourier transform that the force needs anyway.

Shells in k are one fundamental frequency wide, and centred on 1, 2, ... fundamentals. No shot noise
is subtracted, as particles that start on a lattice have next to none on these scales.
"""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula, kernel


class ShellSums:
    """Sums of power over the first `count` shells, with the cloud-in-cell window divided out.

    Attributes
    ----------
    rows
        How many indices along an axis of the transformed mesh reach into those shells.
    deconvolution
        One over the squared window along an axis, at each wavenumber up to `count`.
    """

    def __init__(self, mesh: int, count: int) -> None:
        self.rows = 2 * count + 1
        # Each row has its own sums, so that their order is the same under any threading.
        self._sums = np.zeros((self.rows, count + 1))
        wavenumbers = (np.arange(self.rows) + 1) // 2
        self.deconvolution = 1 / np.sinc(np.arange(count + 1) / mesh) ** 4
        self._weights = np.where(wavenumbers, 2, 1) * self.deconvolution[wavenumbers]

    def add(self, modes: Array, first: int) -> None:
        """Add a slab of cosine and sine coefficients, from index `first` of the second axis."""
        _add_power(modes, first, self._weights, self._sums)

    def add_totals(self, totals: Array) -> None:
        """Add sums over whole shells, from shell 0, which have the window divided out."""
        self._sums[0] += totals

    def totals(self) -> Array:
        """Return the sum of squared coefficients in each shell."""
        return self._sums.sum(axis=0)[1:]


def without_aliases(power: Array, k: Array, mesh: int) -> Array:
    """Remove the six nearest aliases of smaller scales (Jing 2005). `k` is in fundamentals.

    The spectrum is continued with the slope of its last octave. Up to half the Nyquist frequency,
    where the shells end, the aliases are under 1% even for white noise.
    """
    middle = len(k) // 2 - 1
    slope = np.clip(np.log(power[-1] / power[middle]) / np.log(k[-1] / k[middle]), -3, 0)
    cosines, weights = leggauss(8)
    k_parallel = k[:, None] * cosines
    k_image = np.sqrt(k[:, None] ** 2 - 2 * mesh * k_parallel + mesh**2)
    aliased = (k_parallel / (mesh - k_parallel)) ** 4 * (k_image / k[-1]) ** slope
    return power / (1 + 3 * (aliased @ weights) * power[-1] / power)


@formula
def shell_of(x: int, y: int, z: int) -> tuple[float, int]:
    """The length of a wave vector in fundamentals, and its shell."""
    length = math.sqrt(x * x + y * y + z * z)
    return length, int(length + 0.5)


@kernel
def sum_field_shells(field: Array, count: int) -> Array:
    """Return the sums of 1, |k| and |delta_k|^2 over the shells from 0 to `count`."""
    sums = np.zeros((3, count + 1))
    for x in range(-count, count + 1):
        for y in range(-count, count + 1):
            for z in range(count + 1):
                length, shell = shell_of(x, y, z)
                if shell > count:
                    break
                modes = 2 if z else 1
                sums[0, shell] += modes
                sums[1, shell] += modes * length
                sums[2, shell] += modes * abs(field[x, y, z]) ** 2
    return sums


@kernel
def _add_power(modes: Array, first: int, weights: Array, sums: Array) -> None:
    for y in range(first, min(first + modes.shape[1], len(weights))):
        for x in range(len(weights)):
            k_xy2 = ((x + 1) // 2) ** 2 + ((y + 1) // 2) ** 2
            for z in range(len(weights)):
                shell = int(np.sqrt(k_xy2 + ((z + 1) // 2) ** 2) + 0.5)
                if shell >= sums.shape[1]:
                    break
                value = np.float64(modes[x, y - first, z])
                sums[y, shell] += weights[x] * weights[y] * weights[z] * value * value
