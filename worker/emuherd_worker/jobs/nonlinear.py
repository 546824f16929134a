"""A point's smooth nonlinear spectra, from its CAMB result and its simulations."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import CubicSpline

from emuherd.arrays import Array, Arrays
from emuherd.jobs.simulations.boxes import Box, boxes_among
from emuherd.jobs.simulations.nonlinear import NonlinearJob
from emuherd.jobs.simulations.pm import pm_converged_to
from emuherd.physics.background import with_neutrinos
from emuherd_worker.jobs import Input
from emuherd_worker.spectra.joining import Measured, join
from emuherd_worker.spectra.linear import LinearSpectrum
from emuherd_worker.spectra.nesting import BoxSpectrum, nested


def run(job: NonlinearJob, point: Mapping[str, float], inputs: Mapping[str, Input]) -> Arrays:
    described = {name: each.output for name, each in inputs.items()}
    output, *_ = job.outputs(described)
    k, z = (axis.values for axis in output.axes)
    wide, rdrag = inputs["wide_pk_cb"], float(inputs["rdrag"].values)
    shells, modes = (np.median(inputs[name].values, axis=0) for name in ("pm_k", "pm_modes"))
    width = inputs["pm_k"].output.axes[0].nodes[0]
    converged_to = pm_converged_to(inputs["pm_pk_cb"].output) or 0

    # The simulations grow all scales alike, and neutrinos don't. As a boost over their own linear
    # field, times CAMB's spectrum at that redshift, they are rid of the difference.
    draws = inputs["pm_draw"].values
    ratios = inputs["pm_pk_cb"].values / inputs["pm_linear_pk"].values
    boosts = np.array([ratios[draws == each].mean(axis=0) for each in np.unique(draws)])
    boxes, joined = boxes_among(described, "treepm_pk_cb"), []
    for place, redshift in enumerate(z):
        linear = LinearSpectrum(wide.output.axes[0].values, wide.values[:, place], rdrag)
        measured = Measured(shells, modes, width, converged_to, boosts[..., place])
        if boxes:
            repeated = ratios[: boxes[0].job.realisations, :, place].mean(axis=0)
            finer = [
                _shells(*each, inputs, redshift, linear)
                for each in zip(boxes, [None, *boxes], strict=False)
            ]
            measured = nested(measured, repeated, finer, k[-1])
        joined.append(join(k, redshift, linear, measured))
    cold, noise = (np.stack(each, axis=1) for each in zip(*joined, strict=True))
    total = with_neutrinos(point, cold, _at(k, wide), _at(k, inputs["linear_pk"]))
    return {"nonlinear_pk": total, "nonlinear_pk_cb": cold, "nonlinear_noise": noise}


def _shells(
    box: Box, before: Box | None, inputs: Mapping[str, Input], z: float, linear: LinearSpectrum
) -> BoxSpectrum:
    def power(name: str) -> Array:
        """A box has fewer outputs than the spectrum has redshifts."""
        given = inputs[name + box.suffix]
        times, means = np.log1p(given.output.axes[1].values), given.values.mean(axis=0)
        return np.exp(CubicSpline(times, np.log(means), axis=1)(np.log1p(z)))

    k, modes = (np.median(inputs[f"treepm_{n}{box.suffix}"].values, axis=0) for n in ("k", "modes"))
    if before:
        under, spacing = power("twin_pk_cb"), before.job.spacing
    else:
        own, spacing = power("treepm_linear_pk"), box.job.spacing
        under = np.append(own, linear(k[len(own) :]))  # Its own ends with the unfolded shells.
    return BoxSpectrum(k, modes, box.job.realisations, power("treepm_pk_cb") / under, spacing)


def _at(k: Array, spectrum: Input) -> Array:
    spline = CubicSpline(np.log(spectrum.output.axes[0].values), np.log(spectrum.values))
    return np.exp(spline(np.log(k)))
