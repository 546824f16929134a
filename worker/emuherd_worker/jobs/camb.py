"""Run CAMB at one point."""

from collections.abc import Mapping

import camb
import numpy as np
from scipy.interpolate import CubicSpline

from emuherd.arrays import Array, Arrays
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd_worker.jobs import Input

#: Any value serves: linear theory is rescaled to sigma8 afterwards.
_TRIAL_AS = 2e-9


def run(job: CambJob, point: Mapping[str, float], inputs: Mapping[str, Input]) -> Arrays:
    outputs = {each.name: each for each in job.outputs({})}
    z = outputs["hubble"].axes[0].values
    computed = np.union1d(z, 0)  # sigma8 is today's, whatever the range.
    wanted = slice(len(computed) - len(z), None)
    results = camb.get_results(
        camb.set_params(**job.camb_arguments(point), As=_TRIAL_AS, redshifts=list(computed[::-1]))
    )
    scale = (point["sigma8"] / results.get_sigma8_0()) ** 2

    def power(name: str, field: str) -> Array:
        k, _, power = results.get_linear_matter_power_spectrum(
            field, field, hubble_units=False, k_hunit=False
        )
        spline = CubicSpline(np.log(k), np.log(scale * power[wanted].T), extrapolate=False)
        asked = np.log(outputs[name].axes[0].values)
        # A closed universe has no mode longer than itself. The spectrum that is only integrated
        # over goes on there as a power law.
        within = np.maximum(asked, spline.x[0]) if name == "wide_pk_cb" else asked
        return np.exp(spline(within) + np.outer(asked - within, spline(spline.x[0], 1)))

    distance = np.where(z > 0, results.comoving_radial_distance(z), 0)
    transverse = np.where(z > 0, results.angular_diameter_distance(z) * (1 + z), 0)
    return {
        "linear_pk": power("linear_pk", "delta_tot"),
        "linear_pk_cb": power("linear_pk_cb", "delta_nonu"),
        "wide_pk_cb": power("wide_pk_cb", "delta_nonu"),
        "fsigma8": np.sqrt(scale) * results.get_fsigma8()[::-1][wanted],
        "As": np.asarray(_TRIAL_AS * scale),
        "rdrag": np.asarray(results.get_derived_params()["rdrag"]),
        "hubble": results.hubble_parameter(z),
        "comoving_distance": distance,
        "angular_diameter_distance": transverse / (1 + z),
        "luminosity_distance": transverse * (1 + z),
    }
