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
PERTURBATIVE_KMAX = (0.04, 0.14)
#: The fit uses shells up to this times its last k, so that data lie on both sides of its end.
KMAX_MARGIN = 1.4
HIGHEST_KMAX = HIGHEST_K / KMAX_MARGIN
SPECTRA = {
    "nonlinear_pk": "Power spectrum of all matter, gravity-only",
    "nonlinear_pk_cb": "Power spectrum of cold dark matter and baryons, gravity-only",
}
#: The number of draws of the particle-mesh runs' noise, and of the noise that nested boxes add.
NOISE_DRAWS, BOX_DRAWS = 8, 2

_TOLERANCE = 1e-5  # Replicas read the very same results.


class NonlinearJob(JobKind):
    """The kind `nonlinear`. By default `kmax`, in 1/Mpc, is where its simulations converge."""

    revision = 3
    parameters = ("omega_m", "omega_nu")
    reads = (
        *("linear_pk", "wide_pk_cb", "rdrag"),
        *("pm_pk_cb", "pm_linear_pk", "pm_k", "pm_modes", "pm_draw"),
    )
    gathers = ("treepm_pk_cb", "twin_pk_cb", "treepm_linear_pk", "treepm_k", "treepm_modes")
    packages = ("fast-pt",)

    kmax: Annotated[Number, Field(gt=0)] | None = None

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        (linear_k, z), simulated = inputs["linear_pk"].axes, inputs["pm_pk_cb"]
        if simulated.axes[1] != z:
            raise InputError("Its simulations and its linear spectra have different redshifts.")
        if (pm_kmax := pm_converged_to(simulated)) is None:
            raise InputError(
                f"A box of under {SMALLEST_BOX} Mpc lacks the long waves that a spectrum needs; "
                "enlarge the simulations' box."
            )
        converged = k_limit = min(max(pm_kmax, PERTURBATIVE_KMAX[0]), linear_k.nodes[-1])
        nested = boxes.boxes_among(inputs, "treepm_pk_cb")
        if nested and isinstance(simulated.source, PmJob):
            k_limit = min(HIGHEST_KMAX, linear_k.nodes[-1])
            converged = min(max(boxes.converged_to(simulated.source, nested), converged), k_limit)
        if self.kmax and self.kmax > k_limit:
            raise InputError(
                f"These inputs are good up to k = {k_limit:.3g} /Mpc; lower kmax, or remove it."
            )
        kmax = self.kmax or converged
        if (start := min(kmax, converged) / 1.1) < linear_k.nodes[0]:
            raise InputError(f"The linear spectra must start below k = {start:.2g} /Mpc.")
        k = axes.wavenumbers(linear_k.nodes[0], kmax)
        draws = NOISE_DRAWS + (BOX_DRAWS if nested else 0)
        hints = partial(TrainingHints, trusted=(0, converged), noise="nonlinear_noise")
        spectrum = partial(Output, unit="Mpc^3", axes=(k, z), tolerance=_TOLERANCE)
        return [
            *(
                spectrum(name=name, description=about, training=hints(baseline=f"{name}/1"))
                for name, about in SPECTRA.items()
            ),
            noise_output("nonlinear_noise", (k, z), draws, _TOLERANCE),
        ]

    def remark(self, inputs: Mapping[str, Output]) -> str:
        kmax = self.outputs(inputs)[0].trusted_axes[0].nodes[-1]
        if kmax > PERTURBATIVE_KMAX[0]:
            return f"its spectra end at k = {kmax:.3g} /Mpc"
        return (
            f"its spectra end at k = {kmax:g} /Mpc, so they are perturbation theory and the "
            "simulations add nothing; a finer mesh and more particles reach further"
        )

    def cost(self) -> float:
        return 0.3

    def memory(self) -> int:
        return 300
