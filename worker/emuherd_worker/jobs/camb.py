"""Run CAMB at one point."""

import camb
import numpy as np
from scipy.interpolate import CubicSpline

from emuherd.arrays import Array, Arrays, Values
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd_worker.jobs import Inputs

#: Any value serves: linear theory is rescaled to sigma8 afterwards.
_TRIAL_AS = 2e-9


def run(job: CambJob, point: Values, inputs: Inputs) -> Arrays:
    """Compute the linear spectra, the growth and the distances, normalised to sigma8."""
    outputs = {output.name: output for output in job.outputs({})}
    z = outputs["hubble"].axes[0].values
    z_camb = np.union1d(z, 0)  # sigma8 is today's, whatever the range.
    z_slice = slice(len(z_camb) - len(z), None)
    results = camb.get_results(
        camb.set_params(**job.camb_arguments(point), As=_TRIAL_AS, redshifts=list(z_camb[::-1]))
    )
    scale = (point["sigma8"] / results.get_sigma8_0()) ** 2

    def power(name: str, field: str) -> Array:
        k, _, power = results.get_linear_matter_power_spectrum(
            field, field, hubble_units=False, k_hunit=False
        )
        spline = CubicSpline(np.log(k), np.log(scale * power[z_slice].T), extrapolate=False)
        log_k = np.log(outputs[name].axes[0].values)
        # A closed universe has no mode longer than itself. The spectrum that is only integrated
        # over goes on there as a power law.
        clipped = np.maximum(log_k, spline.x[0]) if name == "wide_pk_cb" else log_k
        return np.exp(spline(clipped) + np.outer(log_k - clipped, spline(spline.x[0], 1)))

    distance = np.where(z > 0, results.comoving_radial_distance(z), 0)
    transverse = np.where(z > 0, results.angular_diameter_distance(z) * (1 + z), 0)
    return {
        "linear_pk": power("linear_pk", "delta_tot"),
        "linear_pk_cb": power("linear_pk_cb", "delta_nonu"),
        "wide_pk_cb": power("wide_pk_cb", "delta_nonu"),
        "fsigma8": np.sqrt(scale) * results.get_fsigma8()[::-1][z_slice],
        "As": np.asarray(_TRIAL_AS * scale),
        "rdrag": np.asarray(results.get_derived_params()["rdrag"]),
        "hubble": results.hubble_parameter(z),
        "comoving_distance": distance,
        "angular_diameter_distance": transverse / (1 + z),
        "luminosity_distance": transverse * (1 + z),
    }
