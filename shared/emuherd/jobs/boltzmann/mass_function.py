"""The analysis job that turns a linear spectrum into Bhattacharya's halo mass function."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from emuherd.errors import InputError
from emuherd.jobs import axes
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output, TrainingHints
from emuherd.schema import Interval

#: Beyond it, the abundance of the largest halos underflows.
_HIGHEST_Z = 5


class MassFunctionJob(JobKind):
    """The kind `mass_function`. Its setting `mass` is a range in solar masses."""

    revision = 1
    parameters = ("omega_m", "omega_nu")
    reads = ("wide_pk_cb",)

    mass: Interval = (2e12, 1e15)

    @model_validator(mode="after")
    def _check_mass_range(self) -> Self:
        if self.mass[0] < 1e11 or self.mass[1] > 1e16 or self.mass[1] < 1.1 * self.mass[0]:
            raise ValueError("mass must span at least 10%, from 1e11 up to 1e16 solar masses")
        return self

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        k, z = inputs["wide_pk_cb"].axes
        if z.nodes[-1] > _HIGHEST_Z:
            raise InputError(
                f"The mass function's fit ends at z = {_HIGHEST_Z}; lower its input's z."
            )
        # The smallest halo's window must have died away before the spectrum ends.
        if (kmax := 13 / (self.mass[0] / 1e11) ** (1 / 3)) > k.nodes[-1]:
            raise InputError(
                f"Masses from {self.mass[0]:g} need an input with kmax over {kmax:.3g}."
            )
        return [
            Output(
                name="mass_function",
                description="Halo abundance dn/dlnM (friends-of-friends, b = 0.2), from a fit",
                unit="1/Mpc^3",
                axes=(axes.masses(*self.mass), z),
                tolerance=1e-6,  # Replicas read the very same spectrum.
                training=TrainingHints(baseline="mass_function/1"),
            )
        ]

    def cost(self) -> float:
        return 0.01

    def memory(self) -> int:
        return 300
