"""The power spectrum, from the transform that the force needs anyway.

Shells are one fundamental wide, around 1, 2, ... fundamentals. No shot noise is taken off:
particles that start on a lattice have next to none on these scales.
"""

import numpy as np
from numpy.polynomial.legendre import leggauss

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel


class Shells:
    """Sums of power over the first `count` shells, with the cloud-in-cell window divided out."""

    def __init__(self, mesh: int, count: int) -> None:
        #: How many sheets of coefficients reach into them.
        self.sheets = 2 * count + 1
        # A row for each sheet, so that the sum's order is the same under any threading.
        self._sums = np.zeros((self.sheets, count + 1))
        numbers = (np.arange(self.sheets) + 1) // 2
        self._weights = np.where(numbers, 2, 1) / np.sinc(numbers / mesh) ** 4

    def add(self, sheets: Array, first: int) -> None:
        """Cosine and sine coefficients, which begin at the index `first` of the second axis."""
        _add_sheets(sheets, first, self._weights, self._sums)

    def totals(self) -> Array:
        return self._sums.sum(axis=0)[1:]


def without_aliases(power: Array, k: Array, mesh: int) -> Array:
    """Take off the six nearest images of smaller scales (Jing 2005). `k` is in fundamentals.

    The spectrum is continued with the slope of its last octave. Up to half the Nyquist frequency,
    where shells end, the images are under 1% even for white noise.
    """
    middle = len(k) // 2 - 1
    slope = np.clip(np.log(power[-1] / power[middle]) / np.log(k[-1] / k[middle]), -3, 0)
    cosines, weights = leggauss(8)
    along = k[:, None] * cosines
    image = np.sqrt(k[:, None] ** 2 - 2 * mesh * along + mesh**2)
    leaked = (along / (mesh - along)) ** 4 * (image / k[-1]) ** slope
    return power / (1 + 3 * (leaked @ weights) * power[-1] / power)


def linear_shells(field: Array, count: int) -> Array:
    """Each shell's modes, mean k in fundamentals, and mean squared coefficient of a field."""
    modes, lengths, squares = _sum_shells(field, count)[:, 1:]
    return np.array([modes, lengths / modes, squares / modes])


@kernel
def _sum_shells(field: Array, count: int) -> Array:
    sums = np.zeros((3, count + 1))
    for x in range(-count, count + 1):
        for y in range(-count, count + 1):
            for z in range(count + 1):
                length = np.sqrt(x * x + y * y + z * z)
                shell = int(length + 0.5)
                if shell > count:
                    break
                modes = 2 if z else 1
                sums[0, shell] += modes
                sums[1, shell] += modes * length
                sums[2, shell] += modes * abs(field[x, y, z]) ** 2
    return sums


@kernel
def _add_sheets(sheets: Array, first: int, weights: Array, sums: Array) -> None:
    for y in range(first, min(first + sheets.shape[1], len(weights))):
        for x in range(len(weights)):
            across = ((x + 1) // 2) ** 2 + ((y + 1) // 2) ** 2
            for z in range(len(weights)):
                shell = int(np.sqrt(across + ((z + 1) // 2) ** 2) + 0.5)
                if shell >= sums.shape[1]:
                    break
                value = np.float64(sheets[x, y - first, z])
                sums[y, shell] += weights[x] * weights[y] * weights[z] * value * value
