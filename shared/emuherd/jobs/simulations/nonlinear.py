"""The analysis job that makes one smooth nonlinear spectrum of a point's simulations."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from pydantic import Field

from emuherd.errors import InputError
from emuherd.jobs import axes
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output, TrainingHints, noise_output
from emuherd.jobs.simulations import boxes
from emuherd.jobs.simulations.pm import SMALLEST_BOX, PmJob, pm_converged_to
from emuherd.jobs.simulations.treepm import HIGHEST_K
from emuherd.schema import Number

#: Perturbation theory serves up to these k, in 1/Mpc, at z = 0 and from z = 2 on.
PERTURBATIVE = (0.04, 0.14)
#: Shells count up to this many times the last k, so that the curve's end is held from both sides.
BEYOND = 1.4
#: Draws of the particle-mesh runs' noise, and of what nested boxes add.
NOISE_DRAWS, BOX_DRAWS = 8, 2

#: Replicas read the very same results.
_TOLERANCE = 1e-5


class NonlinearJob(JobKind):
    revision = 1
    parameters = ("omega_m", "omega_nu")
    reads = (
        *("linear_pk", "wide_pk_cb", "rdrag"),
        *("pm_pk_cb", "pm_linear_pk", "pm_k", "pm_modes", "pm_draw"),
    )
    gathers = ("treepm_pk_cb", "twin_pk_cb", "treepm_linear_pk", "treepm_k", "treepm_modes")
    packages = ("fast-pt",)

    kmax: Annotated[Number, Field(gt=0)] | None = None

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        (linear, z), simulated = inputs["linear_pk"].axes, inputs["pm_pk_cb"]
        if simulated.axes[1] != z:
            raise InputError("Its simulations and its linear spectra have different redshifts.")
        if (pm_reach := pm_converged_to(simulated)) is None:
            raise InputError(
                f"A box of under {SMALLEST_BOX} Mpc lacks the long waves that a spectrum needs; "
                "enlarge the simulations' box."
            )
        converged = reach = min(max(pm_reach, PERTURBATIVE[0]), linear.nodes[-1])
        nested = boxes.boxes_among(inputs, "treepm_pk_cb")
        if nested and isinstance(simulated.source, PmJob):
            reach = min(HIGHEST_K / BEYOND, linear.nodes[-1])
            converged = min(max(boxes.converged_to(simulated.source, nested), converged), reach)
        if self.kmax and self.kmax > reach:
            raise InputError(
                f"These inputs are good up to k = {reach:.3g} /Mpc; lower kmax, or remove it."
            )
        kmax = self.kmax or converged
        if (start := min(kmax, converged) / 1.1) < linear.nodes[0]:
            raise InputError(f"The linear spectra must start below k = {start:.2g} /Mpc.")
        k = axes.wavenumbers(linear.nodes[0], kmax)
        draws = NOISE_DRAWS + BOX_DRAWS * bool(nested)
        descriptions = {
            "nonlinear_pk": "Power spectrum of all matter, gravity-only",
            "nonlinear_pk_cb": "Power spectrum of cold dark matter and baryons, gravity-only",
        }
        hints = partial(TrainingHints, trusted=(0, converged), noise="nonlinear_noise")
        spectrum = partial(Output, unit="Mpc^3", axes=(k, z), tolerance=_TOLERANCE)
        return [
            *(
                spectrum(name=name, description=about, training=hints(baseline=f"{name}/1"))
                for name, about in descriptions.items()
            ),
            noise_output("nonlinear_noise", (k, z), draws, _TOLERANCE),
        ]

    def remark(self, inputs: Mapping[str, Output]) -> str:
        last = self.outputs(inputs)[0].trusted_axes[0].nodes[-1]
        if last > PERTURBATIVE[0]:
            return f"its spectra end at k = {last:.3g} /Mpc"
        return (
            f"its spectra end at k = {last:g} /Mpc, so they are perturbation theory and the "
            "simulations add nothing; a finer mesh and more particles reach further"
        )

    def cost(self) -> float:
        return 0.3

    def memory(self) -> int:
        return 300
