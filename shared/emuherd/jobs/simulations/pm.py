"""The particle-mesh job: one realisation's power spectra, measured where it ran."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.jobs.simulations.devices import CUDA_MEGABYTES
from emuherd.jobs.simulations.particles import NBodyKind, ParticleLoad, exact, impossible_shells

# With 30 steps and Mira-Titan's cell size in Mpc, spectra converge to about 1% up to 0.25/Mpc.
_REFERENCE_STEPS, _REFERENCE_CELL, _REFERENCE_KMAX = 30, 1300 / 1024, 0.25
_EARLY_STEPS = 14
#: The first scale factor. From 0.1, 2LPT's transients would leave the power 1% low at k = 0.25/Mpc,
#: even today.
START_A = 0.05
#: A smaller box lacks so many long waves that its power is biased. In Mpc.
SMALLEST_BOX = 480

#: Rounding between unlike processors stays far below these, even where orbits are chaotic.
_LARGE_SCALE_RTOL, _SMALL_SCALE_RTOL = 1e-3, 1e-2


class PmResolution(ParticleLoad):
    """The size of a particle-mesh run, whose `mesh` counts the cells along one side."""

    particles: Annotated[int, Field(ge=8)] = 192
    mesh: Annotated[int, Field(ge=16)] = 384
    box: Annotated[float, Field(gt=0, le=30_000)] = 487.5
    steps: Annotated[int, Field(ge=1, le=1000)] = _REFERENCE_STEPS

    @model_validator(mode="after")
    def _check_mesh(self) -> Self:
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
        """The number of shells in k, which also end at half the mesh's Nyquist frequency."""
        return min(self.mesh // 4, super().shells)


class PmJob(PmResolution, NBodyKind):
    """The kind `pm`."""

    revision = 1

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.paired and self.realisations % 2:
            raise ValueError("pairs need an even number of realisations; or set paired = false")
        return self

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        z = inputs["wide_pk_cb"].axes[1]
        self.check_redshifts(z.values)
        self.check_input(inputs["wide_pk_cb"])
        k = self.k_axis(range(1, self.shells + 1))
        return [
            Output(
                name="pm_pk_cb",
                description="Power of cold matter and baryons in one realisation, in shells of k",
                unit="Mpc^3",
                axes=(k, z),
                tolerance=_LARGE_SCALE_RTOL,
                replicas=ReplicaRules(rough=(2 * _REFERENCE_KMAX, 1e9, _SMALL_SCALE_RTOL)),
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
        """Count positions, velocities and the mesh; or the nine numbers a particle at the start."""
        arrays = max(24 * self.particles**3 + 4 * (self.mesh + 3) ** 3, 36 * self.particles**3)
        return 400 + math.ceil(1.02 * arrays / 1e6)

    def device_memory(self) -> int:
        """Count the particles, the mesh, its modes and cuFFT's scratch; or the start's arrays."""
        arrays = max(24 * self.particles**3 + 17 * self.mesh**3, 56 * self.particles**3)
        return CUDA_MEGABYTES + math.ceil(arrays / 1e6)

    def converged_to(self, redshifts: int) -> float | None:
        """Return the k in 1/Mpc up to which the power is good to 1%, or None for a small box."""
        if self.box < SMALLEST_BOX:
            return None
        fineness = min(1, _REFERENCE_CELL * min(self.mesh, 2 * self.particles) / self.box)
        # Each output redshift ends a step, at a late time. Only the rest cover the early times.
        stepping = min(1, self.steps / _REFERENCE_STEPS, (self.steps - redshifts) / _EARLY_STEPS)
        return float(f"{_REFERENCE_KMAX * fineness**1.5 * stepping:.3g}")


def pm_converged_to(spectrum: Output) -> float | None:
    """Return `PmJob.converged_to` of the job that gave this input, or None for another kind."""
    job = spectrum.source
    return job.converged_to(len(spectrum.axes[1].nodes)) if isinstance(job, PmJob) else None
