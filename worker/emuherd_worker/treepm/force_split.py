"""Split Newton's force into a long-range part for the mesh, and a rest that ends at `R_CUT`.

The long-range part is the force of a ball of that radius, whose density falls as 1 - r^2 / R_CUT^2.
Outside the ball that is Newton's force. A kernel with a softer edge, such as a Gaussian, needs a
longer range for the same error. Lengths are in cells, which are half of the particles' spacing.
"""

import numpy as np
from scipy.special import spherical_jn

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import formula, kernel
from emuherd_worker.nbody.greens_function import TabulatedGreensFunction

R_CUT = 5.25
#: The ball's enclosed mass over r^3, in rising powers of r^2.
BALL_COEFFICIENTS = (2.5 / R_CUT**3, -1.5 / R_CUT**5)

#: Clustering erases the initial lattice while the linear contrast's rms grows over this range.
_LATTICE_ERASED_RMS = (0.3, 0.7)


#: The bounds to which r^2 is clipped, and the ball's two coefficients a and b. A unit mass pulls
#: with (1 / r^3 - a - b r^2) times the separation.
ForceLaw = tuple[np.float32, np.float32, np.float32, np.float32]


def force_law(softening: float) -> ForceLaw:
    """Return the short-range force's law, for particles of this radius."""
    lowest, highest, a, b = map(np.float32, (softening**2, R_CUT**2, *BALL_COEFFICIENTS))
    return lowest, highest, a, b


def force_scale(mass: float) -> np.float32:
    """Return what takes the law's sum to the mesh's units, for particles of this mass."""
    return np.float32(mass / (4 * np.pi))


def discreteness_of(delta_rms: float) -> float:
    """Return the weight, from 0 to 1, of the force of point masses against that of a fluid.

    Point masses on a lattice grow too slowly (Marcos et al. 2006). So while the lattice lasts, the
    force has only the waves that the lattice can carry, each at full strength, and no short-range
    part. `delta_rms` is the rms of the linear density contrast at that time.
    """
    low, high = _LATTICE_ERASED_RMS
    t = float(np.clip((delta_rms - low) / (high - low), 0, 1))
    return t * t * (3 - 2 * t)


def long_range_greens_function(mesh: int, discreteness: float = 1) -> TabulatedGreensFunction:
    """Tabulate the optimal influence function of Hockney and Eastwood (1988) for the ball.

    It is for cloud-in-cell and a central difference, and is blended with a fluid's Green's function
    as `discreteness` falls to 0.
    """
    per_axis, ball = influence_factors(mesh, discreteness)
    values = np.empty((len(per_axis),) * 3, np.float32)
    _tabulate(values, per_axis, ball, 1.0 - discreteness)
    return TabulatedGreensFunction(values)


def influence_factors(mesh: int, discreteness: float) -> tuple[Array, Array]:
    """Return what `influence` is made of.

    That is k, the gradient, the deconvolution and the fluid's filter in a row for each wavenumber,
    and the weighted transform of the ball at each squared length of the wave vector.
    """
    wavenumbers = np.arange(mesh // 2 + 1)
    k = 2 * np.pi * wavenumbers / mesh
    gradient = np.where(2 * wavenumbers == mesh, 0, np.sin(k))
    window = np.sinc(wavenumbers / mesh) ** 4
    x = R_CUT * k[1] * np.sqrt(np.maximum(np.arange(3 * wavenumbers[-1] ** 2 + 1), 1))
    ball = 15 * spherical_jn(2, x) / x**2
    deconvolution = window / (1 - 2 / 3 * np.sin(k / 2) ** 2) ** 2
    fluid_filter = (4 * wavenumbers < mesh) / window
    return np.column_stack([k, gradient, deconvolution, fluid_filter]), discreteness * ball


@formula
def influence(x: int, y: int, z: int, per_axis: Array, ball: Array, fluid_weight: float) -> float:
    """The Green's function at one wave vector, from `influence_factors`."""
    k2 = gradient2 = k_dot_gradient = 0.0
    strength, fluid = ball[x * x + y * y + z * z], fluid_weight
    for index in (x, y, z):
        k, gradient = per_axis[index, 0], per_axis[index, 1]
        k2, gradient2 = k2 + k * k, gradient2 + gradient * gradient
        k_dot_gradient += k * gradient
        strength, fluid = strength * per_axis[index, 2], fluid * per_axis[index, 3]
    return (strength + fluid) * k_dot_gradient / (gradient2 * k2) if gradient2 else 0.0


@kernel
def _tabulate(values: Array, per_axis: Array, ball: Array, fluid_weight: float) -> None:
    for x in range(len(values)):
        for y in range(len(values)):
            for z in range(len(values)):
                values[x, y, z] = influence(x, y, z, per_axis, ball, fluid_weight)
