"""Second-order Lagrangian perturbation theory (Scoccimarro 1998, appendix D)."""

from itertools import combinations_with_replacement

import ducc0
import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, kernel

_NO_AXIS = -1


def displacements(field: Array, threads: Threads) -> tuple[Array, Array]:
    """Return psi1 and psi2, each (3, n, n, n) in lattice spacings, from the contrast's modes.

    Both are gradients, with div psi1 = -delta and div psi2 = (delta^2 - phi_ij phi_ij) / 2.
    """
    size = len(field)
    psi1, psi2 = (np.empty((3, size, size, size), np.float32) for _ in range(2))
    scratch = np.empty_like(field)

    def transform(coefficients: Array, out: Array) -> None:
        options = {"out": out, "nthreads": threads.count, "allow_overwriting_input": True}
        ducc0.fft.c2r(coefficients, lastsize=size, forward=False, **options)

    def derivative(source: Array, factor: complex, axes: tuple[int, int], out: Array) -> None:
        threads.parallel_for(_differentiate, size, source, factor, *axes, scratch)
        transform(scratch, out)

    source2, phi_ij = psi2[:2]  # Its memory serves as scratch until the last loop.
    scratch[...] = field
    transform(scratch, source2)
    source2 *= source2
    for axes in combinations_with_replacement(range(3), 2):
        derivative(field, complex(np.sqrt(1 + (axes[0] != axes[1]))), axes, phi_ij)
        phi_ij *= phi_ij
        source2 -= phi_ij
    for axis in range(3):
        derivative(field, 1j, (axis, _NO_AXIS), psi1[axis])
    source2_k = ducc0.fft.r2c(source2, inorm=2, nthreads=threads.count)
    for axis in range(3):
        derivative(source2_k, -0.5j, (axis, _NO_AXIS), psi2[axis])
    return psi1, psi2


@kernel
def _differentiate(
    field: Array, factor: complex, i: int, j: int, out: Array, start: int, stop: int
) -> None:
    """Multiply the field by factor k_i k_j / k^2, and zero its mean and its Nyquist planes."""
    size = len(field)
    k = np.ones(4)  # _NONE picks the last.
    for x in range(start, stop):
        for y in range(size):
            for z in range(field.shape[2]):
                k[0], k[1], k[2] = x - size * (2 * x > size), y - size * (2 * y > size), z
                squared = k[0] ** 2 + k[1] ** 2 + k[2] ** 2
                if squared == 0 or size == 2 * x or size == 2 * y or size == 2 * z:
                    out[x, y, z] = 0
                else:
                    unit = size / (2 * np.pi) if j == _NO_AXIS else 1.0
                    out[x, y, z] = field[x, y, z] * factor * (unit * k[i] * k[j] / squared)
