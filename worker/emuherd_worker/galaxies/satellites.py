"""Where satellites lie in their halos, and how they move."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.halos.concentration import nfw_mass

_SCALED_RADII = np.append(0, np.geomspace(1e-3, 100, 2000))
_ENCLOSED = nfw_mass(_SCALED_RADII)


def draw_satellites(
    radius: Array, concentration: Array, dispersion: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Draw one satellite of each halo. Returns its offset and its velocity, each as (halos, 3).

    The profile is NFW's, cut off at `radius`. Velocities are Gaussian and alike at all radii.
    """
    enclosed = generator.random(len(radius)) * nfw_mass(concentration)
    distance = np.interp(enclosed, _ENCLOSED, _SCALED_RADII) * radius / concentration
    direction, velocity = generator.standard_normal((2, len(radius), 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    return distance[:, None] * direction, dispersion[:, None] * velocity
