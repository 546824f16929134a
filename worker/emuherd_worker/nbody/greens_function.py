"""The particle-mesh Green's function: minus the potential of a unit density contrast, by mode.

It is  c(kx) c(ky) c(kz) / (L(kx) + L(ky) + L(kz)),  in cells. With s = 4 sin^2(k/2), the factor 1 +
s/6 in c undoes the two cloud-in-cell windows on large scales. The factor 1 - s^2/16 takes c to zero
at the Nyquist frequency, where the initial lattice would otherwise attract itself. L makes up for
half of the force that the central difference loses: making up for all of it gives too much power at
z = 2, and for none too little at z = 0. `benchmarks/nbody_accuracy.py` shows this.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula, kernel

_F = np.float32
#: Clustering erases the initial lattice once the linear density contrast has about this rms.
_LATTICE_ERASED_RMS = 0.5


@dataclass(frozen=True)
class PmGreensFunction:
    """The factors L and c, at each wavenumber from 0 to the Nyquist frequency."""

    laplacian: Array
    deconvolution: Array

    def apply(self, modes: Array, first: int, scale: float) -> None:
        """Multiply a slab of `Mesh`'s modes in place. It begins at `first` on the second axis."""
        wavenumbers = (np.arange(len(modes)) + 1) // 2  # Each has a cosine and a sine.
        factors = self.laplacian[wavenumbers], self.deconvolution[wavenumbers]
        _multiply(modes, first, *factors, np.float32(scale))


@dataclass(frozen=True)
class TabulatedGreensFunction:
    """Its value at each wave vector with no negative component, on the device that uses it."""

    values: Array

    def apply(self, modes: Array, first: int, scale: float) -> None:
        """Multiply a slab of modes in place, as `PmGreensFunction` does."""
        _multiply_by_table(modes, first, self.values, np.float32(scale))


GreensFunction = PmGreensFunction | TabulatedGreensFunction


def greens_function(mesh: int, particles: int, delta_rms: float) -> PmGreensFunction:
    """Return the Green's function at the time when the linear contrast has the rms `delta_rms`.

    A lattice of point masses grows more slowly than a fluid (Marcos et al. 2006): by 2% in power at
    a fifth of its Nyquist frequency. So a mesh that is fine enough to resolve the lattice starts
    with the force of a mesh with two cells for each particle, and reaches its full resolution as
    clustering erases the lattice.
    """
    k = 2 * np.pi * np.arange(mesh // 2 + 1) / mesh
    laplacian, deconvolution = _factors(k)
    if mesh > 2 * particles:
        coarse = k * (mesh / (2 * particles))
        resolved = (k > 0) & (coarse < np.pi)
        suppression = np.where(k == 0, 1.0, 0.0)
        suppression[resolved] = _response(coarse[resolved]) / _response(k[resolved])
        deconvolution *= 1 + (suppression - 1) * np.exp(-((delta_rms / _LATTICE_ERASED_RMS) ** 2))
    return PmGreensFunction(laplacian.astype(np.float32), deconvolution.astype(np.float32))


def _factors(k: Array) -> tuple[Array, Array]:
    s = 4 * np.sin(k / 2) ** 2
    return s * (1 - s / 24), (1 + s / 6) * (1 - s * s / 16)


def _response(k: Array) -> Array:
    """Return the force of a plane wave along an axis, as a fraction of Newton's."""
    laplacian, deconvolution = _factors(k)
    return np.sinc(k / (2 * np.pi)) ** 4 * k * np.sin(k) * deconvolution / laplacian


@formula
def pm_green(c_plane: _F, l_plane: _F, c: _F, laplacian: _F) -> _F:
    """Its value from c's product and L's sum over two axes, and the third axis's c and L."""
    return c_plane * c / (l_plane + laplacian)


@kernel
def _multiply(
    modes: Array, first: int, laplacian: Array, deconvolution: Array, scale: np.float32
) -> None:
    for x in range(len(laplacian)):
        for j in range(modes.shape[1]):
            row, y = modes[x, j], first + j
            c_xy, l_xy = scale * deconvolution[x] * deconvolution[y], laplacian[x] + laplacian[y]
            for z in range(len(laplacian)):
                row[z] *= pm_green(c_xy, l_xy, deconvolution[z], laplacian[z])
    if first == 0:
        modes[0, 0, 0] = 0  # The mean density exerts no force.


@kernel
def _multiply_by_table(modes: Array, first: int, values: Array, scale: np.float32) -> None:
    """Multiply a slab of modes in place.

    A row holds the constant, a cosine and a sine for each wavenumber, and the Nyquist cosine.
    """
    nyquist = len(values) - 1
    for x in range(len(modes)):
        for j in range(modes.shape[1]):
            row, green = modes[x, j], values[(x + 1) // 2, (first + j + 1) // 2]
            row[0] *= scale * green[0]
            pairs, inner = row[1:], green[1:]
            for z in range(nyquist - 1):
                pairs[2 * z] *= scale * inner[z]
                pairs[2 * z + 1] *= scale * inner[z]
            row[2 * nyquist - 1] *= scale * green[nyquist]
