"""What the distances that both kinds of CAMB job give must satisfy in any universe."""

from collections.abc import Iterator

import numpy as np

from emuherd.arrays import Array, Arrays


def impossible_distances(arrays: Arrays, z: Array) -> Iterator[str]:
    """Yield a clause for each way in which the distances at redshifts `z` are impossible."""
    radial, angular = arrays["comoving_distance"], arrays["angular_diameter_distance"]
    if (np.sign(radial) != np.sign(z)).any() or (np.diff(radial) <= 0).any():
        yield "its comoving_distance does not rise from 0 with redshift"
    # Further out, light in a closed universe may have passed the antipode.
    if (np.sign(angular[:2]) != np.sign(z[:2])).any() and z[1] < 1:
        yield "its angular_diameter_distance does not rise from 0 with redshift"
    if not np.allclose(arrays["luminosity_distance"], angular * (1 + z) ** 2, rtol=1e-9, atol=0):
        yield "its luminosity_distance is not (1 + z)^2 times its angular_diameter_distance"
