"""A job kind for emuherd: the distance modulus in a flat universe with constant w."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.integrate import quad

from emuherd.jobs import Axis, JobKind, Output

HUBBLE_DISTANCE = 299792.458 / 70  # c / H0 in Mpc, for H0 = 70 km/s/Mpc.


class Supernovae(JobKind):
    """The distance modulus of a standard candle, as a function of redshift.

    Parameters
    ----------
    highest_z : float, default 2
        The last of its 40 redshifts, from 0.1 to 10. A campaign sets it in ``[jobs.supernovae]``.
    """

    revision = 1  # Raise it whenever the numbers change.
    parameters = ("omegam", "w")
    packages = ("emuherd-supernovae",)  # A campaign pins their versions.
    constraints = {"matter": "omegam > 0"}

    # Volunteers' machines take settings from a stranger, so each has bounds.
    highest_z: Annotated[float, Field(ge=0.1, le=10)] = 2.0

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        """Describe the one array that `run` returns."""
        z = Axis(name="z", unit="", scale="log", nodes=np.geomspace(0.01, self.highest_z, 40))
        description = "Distance modulus, for H0 = 70 km/s/Mpc"
        return [
            Output(name="modulus", description=description, unit="mag", axes=[z], tolerance=1e-6)
        ]

    def cost(self) -> float:
        """Return the seconds that one point takes on one core."""
        return 0.01

    def memory(self) -> int:
        """Return the megabytes that the process needs."""
        return 200


def run(job: Supernovae, point: Mapping[str, float], inputs: Mapping) -> dict[str, np.ndarray]:
    """Compute the distance modulus, 5 log10(d_L / Mpc) + 25, at one point.

    Parameters
    ----------
    job : Supernovae
        The kind with the campaign's settings.
    point : mapping of str to float
        The matter density ``omegam`` over the critical one, and dark energy's ``w``.
    inputs : mapping
        The results of other jobs. It is empty, as this kind reads none.

    Returns
    -------
    dict of str to ndarray
        ``"modulus"`` in magnitudes, of shape (40,).

    Examples
    --------
    With matter alone, d_L = 2 (c / H0) (1 + z - sqrt(1 + z)), which is 4 c / H0 at z = 3:

    >>> modulus = run(Supernovae(highest_z=3), {"omegam": 1, "w": -1}, {})["modulus"]
    >>> print(f"{10 ** (modulus[-1] / 5 - 5) / HUBBLE_DISTANCE:.6f}")
    4.000000
    """
    omegam, w = point["omegam"], point["w"]

    def h0_over_h(z: float) -> float:
        return (omegam * (1 + z) ** 3 + (1 - omegam) * (1 + z) ** (3 + 3 * w)) ** -0.5

    redshifts = job.outputs({})[0].axes[0].values
    integrals = [quad(h0_over_h, 0, z)[0] for z in redshifts]
    luminosity_distance = HUBBLE_DISTANCE * (1 + redshifts) * integrals
    return {"modulus": 5 * np.log10(luminosity_distance) + 25}
