"""Bhattacharya's mass function from a CAMB result."""

import numpy as np
from scipy.interpolate import CubicSpline

from emuherd.arrays import Arrays, Values
from emuherd.jobs.boltzmann.mass_function import MassFunctionJob
from emuherd.physics.mass_functions import log_mass_function
from emuherd_worker.jobs import Inputs

#: Enough to follow the top-hat window's ripples wherever they carry weight.
_SAMPLES = 2000


def run(job: MassFunctionJob, point: Values, inputs: Inputs) -> Arrays:
    """Compute dn/dlnM from the linear spectrum of cold matter and baryons."""
    spectrum = inputs["wide_pk_cb"]
    (output,) = job.outputs({"wide_pk_cb": spectrum.output})
    mass, z = (axis.values for axis in output.axes)
    log_k = np.log(spectrum.output.axes[0].values)
    fine = np.linspace(log_k[0], log_k[-1], _SAMPLES)
    power = np.exp(CubicSpline(log_k, np.log(spectrum.values))(fine))
    cold = point["omega_m"] - point["omega_nu"]
    return {"mass_function": np.exp(log_mass_function(mass, z, np.exp(fine), power, cold))}
