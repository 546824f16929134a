"""Split Newton's force into a long-range part for the mesh, and a rest that ends at `R_CUT`.

The long-range part is the force of a ball of that radius, whose density falls as 1 - r^2 / R_CUT^2.
Outside the ball that is Newton's force. A kernel with a softer edge, such as a Gaussian, needs a
longer range for the same error. Lengths are in cells, which are half of the particles' spacing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import spherical_jn

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel

R_CUT = 5.25
#: The ball's enclosed mass over r^3, in rising powers of r^2.
BALL_COEFFICIENTS = (2.5 / R_CUT**3, -1.5 / R_CUT**5)

#: Clustering erases the initial lattice while the linear contrast's rms grows over this range.
_LATTICE_ERASED_RMS = (0.3, 0.7)


def discreteness_of(delta_rms: float) -> float:
    """Return the weight, from 0 to 1, of the force of point masses against that of a fluid.

    Point masses on a lattice grow too slowly (Marcos et al. 2006). So while the lattice lasts, the
    force has only the waves that the lattice can carry, each at full strength, and no short-range
    part. `delta_rms` is the rms of the linear density contrast at that time.
    """
    low, high = _LATTICE_ERASED_RMS
    t = float(np.clip((delta_rms - low) / (high - low), 0, 1))
    return t * t * (3 - 2 * t)


@dataclass(frozen=True)
class LongRangeGreensFunction:
    """Minus the potential of a unit contrast, at each wave vector with no negative component."""

    values: Array

    def apply(self, modes: Array, first: int, scale: float) -> None:
        _multiply(modes, first, self.values, np.float32(scale))


def long_range_greens_function(mesh: int, discreteness: float = 1) -> LongRangeGreensFunction:
    """Tabulate the optimal influence function of Hockney and Eastwood (1988) for the ball.

    It is for cloud-in-cell and a central difference, and is blended with a fluid's Green's function
    as `discreteness` falls to 0.
    """
    wavenumbers = np.arange(mesh // 2 + 1)
    k = 2 * np.pi * wavenumbers / mesh
    gradient = np.where(2 * wavenumbers == mesh, 0, np.sin(k))
    window = np.sinc(wavenumbers / mesh) ** 4
    x = R_CUT * k[1] * np.sqrt(np.maximum(np.arange(3 * wavenumbers[-1] ** 2 + 1), 1))
    ball = 15 * spherical_jn(2, x) / x**2
    deconvolution = window / (1 - 2 / 3 * np.sin(k / 2) ** 2) ** 2
    values = np.empty((len(k),) * 3, np.float32)
    fluid = 1 - discreteness, (4 * wavenumbers < mesh) / window
    _tabulate(values, k, gradient, discreteness * ball, deconvolution, fluid)
    return LongRangeGreensFunction(values)


@kernel
def _tabulate(
    values: Array, k: Array, gradient: Array, ball: Array, deconv: Array, fluid: tuple[float, Array]
) -> None:
    fluid_weight, fluid_filter = fluid
    for x in range(len(k)):
        for y in range(len(k)):
            for z in range(len(k)):
                k_dot_gradient = k[x] * gradient[x] + k[y] * gradient[y] + k[z] * gradient[z]
                gradient2 = gradient[x] ** 2 + gradient[y] ** 2 + gradient[z] ** 2
                norm = gradient2 * (k[x] ** 2 + k[y] ** 2 + k[z] ** 2)
                strength = ball[x * x + y * y + z * z] * deconv[x] * deconv[y] * deconv[z]
                strength += fluid_weight * fluid_filter[x] * fluid_filter[y] * fluid_filter[z]
                values[x, y, z] = strength * k_dot_gradient / norm if norm else 0


@kernel
def _multiply(modes: Array, first: int, values: Array, scale: np.float32) -> None:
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
