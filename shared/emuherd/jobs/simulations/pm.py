"""The particle-mesh job: one realisation's power spectra, measured where it ran."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.jobs.simulations.particles import NBodyKind, ParticleLoad, exact, impossible_shells

#: With this many steps and Mira-Titan's cell, in Mpc, spectra converge to about 1% up to this k.
_STEPS, _CELL, _CONVERGED = 30, 1300 / 1024, 0.25
_SPARE_STEPS = 14
#: A smaller box lacks so many long waves that its power is biased. In Mpc.
SMALLEST_BOX = 480

#: Rounding between unlike processors stays far below these, even where orbits are chaotic.
_LARGE_SCALES, _SMALL_SCALES = 1e-3, 1e-2


class Resolution(ParticleLoad):
    particles: Annotated[int, Field(ge=8)] = 192
    mesh: Annotated[int, Field(ge=16)] = 384
    box: Annotated[float, Field(gt=0, le=30_000)] = 487.5
    steps: Annotated[int, Field(ge=1, le=1000)] = _STEPS

    @model_validator(mode="after")
    def _commensurate(self) -> Self:
        if self.particles > 2048 or self.mesh > 4096:
            raise ValueError("particles and mesh count along one side, up to 2048 and 4096")
        if self.mesh % self.particles:
            raise ValueError(
                "mesh must be a multiple of particles, or the two beat against each other; "
                f"{2 * self.particles} is best"
            )
        return self

    @property
    def shells(self) -> int:
        """And at half the mesh's."""
        return min(self.mesh // 4, super().shells)


class PmJob(Resolution, NBodyKind):
    revision = 1

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.paired and self.realisations % 2:
            raise ValueError("pairs need an even number of realisations; or set paired = false")
        return self

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        z = inputs["wide_pk_cb"].axes[1]
        self.check_redshifts(z.values)
        self.check_input(inputs["wide_pk_cb"])
        k = self.axis(range(1, self.shells + 1))

        return [
            Output(
                name="pm_pk_cb",
                description="Power of cold matter and baryons in one realisation, in shells of k",
                unit="Mpc^3",
                axes=(k, z),
                tolerance=_LARGE_SCALES,
                replicas=ReplicaRules(rough=(2 * _CONVERGED, 1e9, _SMALL_SCALES)),
            ),
            exact("pm_linear_pk", "Power of its linear field, grown alike at all k", "Mpc^3", k, z),
            exact("pm_k", "Mean wavenumber of each shell", "1/Mpc", k),
            exact("pm_modes", "Modes in each shell", "", k),
            exact("pm_draw", "Its draw of phases, from 1, which a pair shares", ""),
        ]

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        yield from impossible_shells("pm", arrays, outputs)
        if arrays["pm_draw"] != round(float(arrays["pm_draw"])):
            yield "its pm_draw is not a whole number"

    def cost(self) -> float:
        cells = self.mesh**3 * math.log2(self.mesh)
        return 0.2 + (self.steps + 2) * (6e-10 * cells + 2.5e-8 * self.particles**3)

    def memory(self) -> int:
        """Positions, velocities and the mesh; or, at the start, nine numbers a particle."""
        arrays = max(24 * self.particles**3 + 4 * (self.mesh + 3) ** 3, 36 * self.particles**3)
        return 400 + math.ceil(1.02 * arrays / 1e6)

    def converged_to(self, outputs: int) -> float | None:
        """The k in 1/Mpc up to which its power is good to about 1%, with so many redshifts."""
        if self.box < SMALLEST_BOX:
            return None
        fineness = min(1, _CELL * min(self.mesh, 2 * self.particles) / self.box)
        # Outputs bunch the steps at late times. The spare ones are what the early times get.
        stepping = min(1, self.steps / _STEPS, (self.steps - outputs) / _SPARE_STEPS)
        return float(f"{_CONVERGED * fineness**1.5 * stepping:.3g}")


def pm_converged_to(spectrum: Output) -> float | None:
    """Of the job that gave this input, if it is a `pm` job and its box is large enough."""
    job = spectrum.source
    return job.converged_to(len(spectrum.axes[1].nodes)) if isinstance(job, PmJob) else None
