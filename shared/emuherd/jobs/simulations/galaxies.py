"""The galaxies job: the mean clustering of an HOD on the hosts of a point's boxes."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import Field, JsonValue, StrictBool, model_validator

from emuherd.errors import InputError
from emuherd.jobs import axes
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output, TrainingHints, noise_output
from emuherd.jobs.simulations.hosts import LIGHTEST_HOST
from emuherd.jobs.simulations.treepm import TYPICAL_MODEL, TreePmJob
from emuherd.observables import Axis
from emuherd.physics.names import HOD_PARAMETERS, MATTER_PARAMETERS
from emuherd.schema import Interval, Number

#: Replicas start from the same halos, and differ by rounding in a single-precision transform.
_TOLERANCE, _NOISE_TOLERANCE = 0.01, 0.1
#: Separations stay within this share of the box, and wavenumbers above this many fundamental ones.
_LARGEST_R, _SMALLEST_K = 1 / 8, 1.4
#: The most modes along a side of the box. A task then holds 2 GB of them.
_MAX_MODES = 256
_STATISTICS = {
    "xi": ("r", "", "Correlation function of galaxies in real space"),
    "wp": ("r", "Mpc", "Projected correlation function of galaxies, to {pimax:g} Mpc each way"),
    "xi0": ("r", "", "Monopole of the galaxies' correlation function in redshift space"),
    "xi2": ("r", "", "Quadrupole of the galaxies' correlation function in redshift space"),
    "galaxy_pk": ("k", "Mpc^3", "Power spectrum of galaxies in real space, without shot noise"),
    "pk0": ("k", "Mpc^3", "Monopole of the galaxies' power in redshift space, without shot noise"),
    "pk2": ("k", "Mpc^3", "Quadrupole of the galaxies' power in redshift space"),
    "number_density": ("", "1/Mpc^3", "Number density of galaxies"),
}
#: The statistics that may change sign, and the output that their errors are measured against.
#: Without shot noise, and smeared by fingers of God, even pk0 may fall to zero at high k.
MONOPOLES = {"xi2": "xi0", "pk0": "pk0_size", "pk2": "pk0_size"}


class GalaxiesJob(JobKind):
    """The kind `galaxies`. It covers `r` in Mpc and `k` in 1/Mpc, at its boxes' lowest redshift.

    Attributes
    ----------
    pimax
        wp integrates over this many Mpc each way.
    sample_variance
        Whether to give each statistic's errors, from the scatter between the boxes.
    """

    revision = 1
    parameters = (*MATTER_PARAMETERS, *HOD_PARAMETERS)
    meanings: ClassVar[Mapping[str, str]] = {
        "log_mmin": "log10 of M200m at which half the halos have a central",
        "log_m1": "log10 of M200m for one satellite",
    }
    constraints: ClassVar[Mapping[str, str]] = {
        "log_mmin_is_a_logarithm": "log_mmin <= 15",
        "heavy_hosts": "log_mmin >= 11",
        "width_of_the_step": "sigma_logm >= 0.05",
        "narrow_step": "sigma_logm <= 1",
        "log_m1_is_a_logarithm": "log_m1 <= 17",
        "few_satellites": "log_m1 >= 11",
        "rising_satellites": "alpha > 0",
        "gently_rising_satellites": "alpha <= 2",
        "satellite_cut": "kappa >= 0",
        "low_satellite_cut": "kappa <= 100",
    }
    reads = ("wide_pk_cb", "host_halos", "host_halo_count", "complete_mass")

    r: Interval = (0.3, 30.0)
    k: Interval = (0.03, 1.0)
    pimax: Annotated[Number, Field(ge=1, le=1000)] = 60.0
    sample_variance: StrictBool = True

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if not (self.r[0] >= 0.05 and self.r[1] >= 2 * self.r[0]):
            raise ValueError("r must begin at 0.05 Mpc or more, and span a factor of 2")
        if not 0 < 2 * self.k[0] <= self.k[1] <= 10:
            raise ValueError("k must end at 10 /Mpc or less, and span a factor of 2")
        return self

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        boxes = boxes_of(inputs)
        self._check_box(boxes.box)
        grids: dict[str, tuple[Axis, ...]] = {"": ()}
        grids |= {"r": (axes.separations(*self.r),), "k": (axes.galaxy_wavenumbers(*self.k),)}
        z, outputs = inputs["wide_pk_cb"].axes[1].nodes[0], []
        for name, (axis, unit, description) in _STATISTICS.items():
            noise = f"{name}_noise" if self.sample_variance and boxes.draws > 1 else None
            monopole = MONOPOLES.get(name)
            outputs.append(
                Output(
                    name=name,
                    description=f"{description.format(pimax=self.pimax)}, at z = {z:g}",
                    unit=unit,
                    axes=grids[axis],
                    tolerance=_TOLERANCE,
                    training=TrainingHints(baseline=f"hod_{name}/1", noise=noise),
                    positive=name not in MONOPOLES,
                    measure="monopole" if monopole else "relative",
                    autos=(monopole, monopole) if monopole else (),
                )
            )
            if noise:
                outputs.append(noise_output(noise, grids[axis], boxes.draws, _NOISE_TOLERANCE))
        about = "pk0 and a tenth of galaxy_pk, in quadrature"
        size = Output(
            name="pk0_size", description=about, unit="Mpc^3", axes=grids["k"], tolerance=_TOLERANCE
        )
        return [*outputs, size]

    def remark(self, inputs: Mapping[str, Output]) -> str:
        lightest = math.log10(LIGHTEST_HOST * boxes_of(inputs).particle_mass(TYPICAL_MODEL))
        return (
            f"its halos begin near log10 M = {lightest:.1f}, so a task fails unless log_mmin is "
            "above that by about 0.7 sigma_logm"
        )

    def _check_box(self, side: float) -> None:
        if self.r[1] > _LARGEST_R * side or self.pimax > 2 * _LARGEST_R * side:
            raise InputError(
                f"In a box of {side:g} Mpc, r may reach {_LARGEST_R * side:.3g} and pimax "
                f"{2 * _LARGEST_R * side:.3g}; lower those, or enlarge the box."
            )
        low, high = (2 * math.pi / side * n for n in (_SMALLEST_K, _MAX_MODES / 2 / 1.2))
        if not low <= self.k[0] < self.k[1] <= high:
            raise InputError(
                f"In a box of {side:g} Mpc, k must lie from {low:.3g} to {high:.3g} /Mpc."
            )

    def cost(self) -> float:
        return 100.0

    def draw_cost(self) -> float:
        return 0.01

    def memory(self) -> int:
        return 3000

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return {"hod": "Zheng et al. (2007) in M200m, with NFW satellites and no assembly bias"}


def boxes_of(inputs: Mapping[str, Output]) -> TreePmJob:
    """Return the settings of the simulation that gives the hosts."""
    if not isinstance(source := inputs["host_halos"].source, TreePmJob):
        raise InputError("Its host halos must come from a job of the kind 'treepm'.")
    return source
