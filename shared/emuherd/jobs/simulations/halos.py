"""The analysis job that joins the halo counts of a point's boxes into mass functions."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import InputError
from emuherd.jobs import axes
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output, TrainingHints, noise_output
from emuherd.jobs.simulations.boxes import Box, boxes_among
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmJob
from emuherd.observables import Axis
from emuherd.physics.names import MATTER_PARAMETERS
from emuherd.schema import Interval, Number

#: The terms of a smooth mass function, each with a draw of noise.
TERMS = 7

#: Ranges are set before any point is known, so for the densest of Mira-Titan's universes.
_DENSEST = {"omega_m": 0.155, "omega_nu": 0.0}
#: Bins are this wide in log10 of the mass, and one of them begins here.
_BIN, _AN_EDGE = 0.2, 5e12
#: Up to this redshift, a box of this side in Mpc counts halos of this mass.
_HIGHEST_Z, _BOX, _HEAVIEST = 1.1, 487.5, 6e14
_TOLERANCE = 1e-5  # Replicas read the very same counts.


class HalosJob(JobKind):
    revision = 1
    parameters = MATTER_PARAMETERS
    reads = ("wide_pk_cb",)
    gathers = ("fof_counts", "so_counts")

    mass: Interval = (3e12, _HEAVIEST)
    highest_z: Annotated[Number, Field(gt=0)] = _HIGHEST_Z

    @model_validator(mode="after")
    def _wide(self) -> Self:
        if self.mass[0] < 1e11 or self.mass[1] > 1e16 or self.mass[1] < 4 * self.mass[0]:
            raise ValueError("mass must span a factor of 4, from 1e11 up to 1e16 solar masses")
        return self

    @property
    def edges(self) -> Array:
        low, high = np.log10(np.divide(self.mass, _AN_EDGE)) / _BIN
        steps = np.arange(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
        return _AN_EDGE * 10 ** (_BIN * steps)

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        boxes = boxes_among(inputs, "fof_counts")
        finding, counted = _finding(boxes), inputs[f"fof_counts{boxes[0].suffix}"].axes[1]
        if counted.nodes[0] + 0.1 > self.highest_z:
            raise InputError(f"Its simulations end at z = {counted.nodes[0]:g}; raise highest_z.")
        z = axes.redshifts(counted.nodes[0], min(self.highest_z, counted.nodes[-1]))
        mass, trusted = axes.masses(*self.mass), _trusted(boxes, z.nodes[-1])
        if sum(trusted[0] <= each <= trusted[1] for each in mass.nodes) < 2:
            raise InputError(
                f"Its boxes resolve halos from {trusted[0]:.2g} solar masses and hold enough up to "
                f"{trusted[1]:.2g} by z = {z.nodes[-1]:g}, which leaves too little of 'mass'; "
                "lower highest_z, or add particles or a box."
            )
        centres = [float(f"{each:.6g}") for each in self.edges[:-1] * 10 ** (_BIN / 2)]
        bins = Axis(name="mass", unit="Msun", scale="log", nodes=centres)
        definitions = {
            "fof": f"friends-of-friends, b = {finding.linking_length:g}",
            "so": f"spheres of {finding.overdensity:g} times the {finding.reference} density",
        }
        abundance = partial(Output, unit="1/Mpc^3", tolerance=_TOLERANCE)
        binned = partial(abundance, axes=(bins, counted), positive=False)
        return [
            output
            for name, how in definitions.items()
            for output in (
                abundance(
                    name=f"{name}_mass_function",
                    description=f"Halo abundance dn/dlnM ({how}), gravity-only",
                    axes=(mass, z),
                    training=TrainingHints(
                        baseline=f"{name}_mass_function/1", trusted=trusted, noise=f"{name}_noise"
                    ),
                ),
                binned(name=f"{name}_binned", description=f"Counted dn/dlnM ({how})"),
                binned(name=f"{name}_binned_error", description=f"Poisson error of {name}_binned"),
                noise_output(f"{name}_noise", (mass, z), TERMS, _TOLERANCE),
            )
        ]

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        for name, values in arrays.items():
            if "_binned" in name and (values < 0).any():
                yield f"its {name} is negative"

    def remark(self, inputs: Mapping[str, Output]) -> str:
        mass, z = self.outputs(inputs)[0].trusted_axes
        return (
            f"its mass functions hold from {mass.nodes[0]:.2g} to {mass.nodes[-1]:.2g} solar "
            f"masses, up to z = {z.nodes[-1]:g}"
        )

    def cost(self) -> float:
        return 0.2

    def memory(self) -> int:
        return 400


def _finding(boxes: list[Box]) -> HaloFinding:
    if not boxes:
        raise InputError("It counts the halos of 'treepm' jobs; list one or more in 'needs'.")
    for key in ("linking_length", "overdensity", "reference"):
        if len({getattr(each.job, key) for each in boxes}) > 1:
            raise InputError(f"Its boxes define halos differently; give them the same '{key}'.")
    if len({(each.job.box, each.job.seed) for each in boxes}) < len(boxes):
        raise InputError("Two of its boxes hold the same halos; give them different seeds.")
    return boxes[0].job


def _trusted(boxes: list[Box], z: float) -> tuple[float, float]:
    jobs, side = sorted((each.job for each in boxes), key=_lightest), 0.0
    # Peaks of one height: their mass falls steeply with the growth, and rises slowly with volume.
    earlier, heaviest = (1 + _HIGHEST_Z) / (1 + z), math.inf
    for box in jobs:
        if _lightest(box) <= heaviest:  # Or else it leaves a gap, and adds nothing.
            side = max(side, box.box * box.realisations ** (1 / 3))
            heaviest = _HEAVIEST * (side / _BOX) ** 0.8 * min(earlier, earlier**4)
    return _lightest(jobs[0]), heaviest


def _lightest(box: TreePmJob) -> float:
    return box.min_halo_particles * box.particle_mass(_DENSEST)
