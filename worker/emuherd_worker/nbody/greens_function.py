"""The force kernel: minus the potential of a unit contrast, at each wave vector of the mesh.

It is  c(kx) c(ky) c(kz) / (L(kx) + L(ky) + L(kz)),  in cells. With s = 4 sin^2(k/2), the factor
1 + s/6 in c undoes the two cloud-in-cell windows on large scales. The factor 1 - s^2/16 takes c to
zero at the Nyquist frequency, where the initial lattice would otherwise pull on itself. L undoes
half of the central difference's loss: all of it overshoots at z = 2, and none falls short at z = 0.
`benchmarks/nbody_accuracy.py` shows the convergence on which that was settled.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel

#: The lattice is lost once the linear contrast on it has about this rms.
_STIRRED = 0.5


@dataclass(frozen=True)
class GreensFunction:
    """L and c, for each cosine and sine coefficient along an axis."""

    laplacian: Array
    sharpening: Array

    def apply(self, sheets: Array, first: int, scale: float) -> None:
        _multiply(sheets, first, self.laplacian, self.sharpening, np.float32(scale))


def green(mesh: int, particles: int, contrast: float) -> GreensFunction:
    """`contrast` is the present rms of the linear field.

    A lattice of point masses grows more slowly than a fluid (Marcos et al. 2006): by 2% in power at
    a fifth of its Nyquist frequency. So a mesh fine enough to see it starts with the force of one
    that has two cells a particle, and sharpens as the lattice is stirred.
    """
    k = 2 * np.pi * ((np.arange(mesh) + 1) // 2) / mesh
    laplacian, sharpening = _factors(k)
    if mesh > 2 * particles:
        coarse = k * (mesh / (2 * particles))
        passed = (k > 0) & (coarse < np.pi)
        softening = np.where(k == 0, 1.0, 0.0)
        softening[passed] = _response(coarse[passed]) / _response(k[passed])
        sharpening *= 1 + (softening - 1) * np.exp(-((contrast / _STIRRED) ** 2))
    return GreensFunction(laplacian.astype(np.float32), sharpening.astype(np.float32))


def _factors(k: Array) -> tuple[Array, Array]:
    s = 4 * np.sin(k / 2) ** 2
    return s * (1 - s / 24), (1 + s / 6) * (1 - s * s / 16)


def _response(k: Array) -> Array:
    """The force of a wave along an axis, over Newton's."""
    laplacian, sharpening = _factors(k)
    return np.sinc(k / (2 * np.pi)) ** 4 * k * np.sin(k) * sharpening / laplacian


@kernel
def _multiply(
    sheets: Array, first: int, laplacian: Array, sharpening: Array, scale: np.float32
) -> None:
    for x in range(len(laplacian)):
        for place in range(sheets.shape[1]):
            row, y = sheets[x, place], first + place
            above, below = scale * sharpening[x] * sharpening[y], laplacian[x] + laplacian[y]
            for z in range(len(laplacian)):
                row[z] *= above * sharpening[z] / (below + laplacian[z])
    if first == 0:
        sheets[0, 0, 0] = 0  # The mean density pulls nowhere.
