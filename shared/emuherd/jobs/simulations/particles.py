"""What the kinds of simulation share: particles that start on a lattice, from random phases."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, JsonValue, StrictBool

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.jobs.kind import SimulationKind
from emuherd.jobs.outputs import Output
from emuherd.observables import Axis
from emuherd.physics.names import MATTER_PARAMETERS
from emuherd.schema import Record

#: Above this redshift, the transients of the 2LPT initial conditions show.
HIGHEST_Z = 4
#: CAMB's optional parameters that affect a simulation only through its initial spectrum.
_SPECTRUM_ONLY = {"YHe", "nrun", "nrunrun"}


def exact(name: str, description: str, unit: str, *axes: Axis) -> Output:
    """Describe an output that the initial conditions fix, so replicas differ only by rounding."""
    return Output(name=name, description=description, unit=unit, axes=axes, tolerance=1e-5)


def impossible_shells(kind: str, arrays: Arrays, outputs: Mapping[str, Output]) -> Iterator[str]:
    """Yield a clause for each impossible thing in a simulation's KIND_k and KIND_modes."""
    modes, k = arrays[f"{kind}_modes"], arrays[f"{kind}_k"]
    if (modes != np.rint(modes)).any():
        yield f"its {kind}_modes is not whole numbers"
    if (np.abs(k / outputs[f"{kind}_k"].axes[0].values - 1) > 0.5).any():
        yield f"its {kind}_k lies outside the shells"


class ParticleLoad(Record):
    """The size of a simulation: particles along one side, that side in Mpc, and time steps."""

    particles: int
    box: float
    steps: int

    @property
    def shells(self) -> int:
        """The number of shells in k, which end below the particles' Nyquist frequency."""
        return (self.particles - 1) // 2

    def disk(self) -> int:
        """Return the megabytes of two checkpoints, at 24 bytes for each particle."""
        return 2 * (1 + math.ceil(24 * self.particles**3 / 1e6))

    def check_redshifts(self, z: Array) -> None:
        """Raise `InputError` unless the simulation can give outputs at these redshifts."""
        if not ((z >= 0) & (z <= HIGHEST_Z)).all():
            raise InputError(f"A simulation's redshifts must lie from 0 to {HIGHEST_Z}.")
        if self.steps < len(z):
            raise InputError(f"Each of the {len(z)} outputs ends a step; raise steps.")

    def check_input(self, spectrum: Output) -> None:
        """Raise `InputError` unless the simulation can start from this linear spectrum."""
        if unsupported := set(spectrum.source.also if spectrum.source else ()) - _SPECTRUM_ONLY:
            raise InputError(
                f"Simulations expand as a flat universe with standard radiation and smooth dark "
                f"energy; remove {' and '.join(sorted(unsupported))} from [parameters]."
            )
        k = spectrum.axes[0]
        if (corner := math.sqrt(3) * math.pi * self.particles / self.box) > k.nodes[-1]:
            raise InputError(
                f"{self.particles} particles along {self.box:g} Mpc need a spectrum up to k = "
                f"{corner:.3g} /Mpc; raise the camb job's kmax, or check that the box is in Mpc."
            )

    def k_axis(self, multiples: Iterable[int]) -> Axis:
        """Return an axis with these multiples of the box's fundamental wavenumber."""
        nodes = [float(f"{2 * np.pi / self.box * n:.6g}") for n in multiples]
        return Axis(name="k", unit="1/Mpc", scale="log", nodes=nodes)


class NBodyKind(SimulationKind):
    """Base of the N-body kinds. With the same settings, two kinds draw the same random phases.

    Attributes
    ----------
    seed
        With the point and the realisation, it sets the phases.
    shared_phases
        Whether all points have the same phases. Differences between points then have little noise,
        and all share one sampling error, which a fit by snapshots measures and removes.
    fixed
        Whether every mode has exactly its rms amplitude.
    paired
        Whether realisations come in pairs, whose initial fields have opposite signs.
    """

    parameters = MATTER_PARAMETERS  # Some only set its phases.
    reads: ClassVar[tuple[str, ...]] = ("wide_pk_cb",)

    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)] = 1
    shared_phases: StrictBool = False
    fixed: StrictBool = True
    paired: StrictBool = True

    def draw(self, realisation: int) -> tuple[int, bool]:
        """Return the index of a realisation's phases, and whether their sign is flipped."""
        return (realisation // 2, bool(realisation % 2)) if self.paired else (realisation, False)

    @property
    def draws(self) -> int:
        """The number of independent draws of phases among its realisations."""
        return self.draw(self.realisations - 1)[0] + 1

    def remark(self, inputs: Mapping[str, Output]) -> str:
        return (
            f"each run takes about {math.ceil(self.cost())} s of one core, {self.memory()} MB of "
            f"memory, and {self.disk()} MB of disk for its checkpoints"
        )

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return {"physics": "gravity-only: the simulations have no gas, stars or feedback"}
