"""A point's smooth nonlinear spectra, from its CAMB result and its simulations."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import CubicSpline

from emuherd.arrays import Array, Arrays
from emuherd.cosmology import with_neutrinos
from emuherd.jobs.nonlinear import NonlinearJob
from emuherd_worker.jobs import Input
from emuherd_worker.spectra.joining import Measured, join
from emuherd_worker.spectra.linear import LinearSpectrum


def run(job: NonlinearJob, point: Mapping[str, float], inputs: Mapping[str, Input]) -> Arrays:
    output, *_ = job.outputs({name: each.output for name, each in inputs.items()})
    k, z = (axis.values for axis in output.axes)
    wide, rdrag = inputs["wide_pk_cb"], float(inputs["rdrag"].values)
    shells, modes = (np.median(inputs[name].values, axis=0) for name in ("pm_k", "pm_modes"))
    width = inputs["pm_k"].output.axes[0].nodes[0]
    converged_to = inputs["pm_pk_cb"].output.converged_to or 0

    # The simulations grow all scales alike, and neutrinos don't. As a boost over their own linear
    # field, times CAMB's spectrum at that redshift, they are rid of the difference.
    draws = inputs["pm_draw"].values
    ratios = inputs["pm_pk_cb"].values / inputs["pm_linear_pk"].values
    boosts = np.array([ratios[draws == each].mean(axis=0) for each in np.unique(draws)])
    joined = [
        join(
            k,
            redshift,
            LinearSpectrum(wide.output.axes[0].values, wide.values[:, place], rdrag),
            Measured(shells, modes, width, converged_to, boosts[..., place]),
        )
        for place, redshift in enumerate(z)
    ]
    cold, noise = (np.stack(each, axis=1) for each in zip(*joined, strict=True))
    total = with_neutrinos(point, cold, _at(k, wide), _at(k, inputs["linear_pk"]))
    return {"nonlinear_pk": total, "nonlinear_pk_cb": cold, "nonlinear_noise": noise}


def _at(k: Array, spectrum: Input) -> Array:
    spline = CubicSpline(np.log(spectrum.output.axes[0].values), np.log(spectrum.values))
    return np.exp(spline(np.log(k)))
