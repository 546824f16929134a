"""The box of one layer of a light cone, run by itself."""

import numpy as np

from emuherd.jobs.simulations.pm import PmJob
from emuherd.jobs.sky.layers import ConeLayer, layer_steps
from emuherd_worker.lightcone.shells import LayerRun
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases

K = np.geomspace(1e-3, 20, 300)


def layer_spectra(theory, particles, spacing, z, more_steps=1):
    """Those at its last redshift, with the seed 1 and so many times its own steps."""
    steps, near = more_steps * layer_steps(spacing, z), float(theory.distance(z))
    job = PmJob(particles=particles, mesh=2 * particles, box=particles * spacing, steps=steps)
    with open_device("cpu", 1) as device:
        run = LayerRun(theory.cosmo, ConeLayer(near, near + 1, job, 1), [], 16, device)
        state = run.begin(K, theory.power(K, z, "linear_pk_cb"), Phases(1))
        list(run.evolve(state))
        return run.spectra(state)


def in_band(spectra, k):
    """The mean power within a fifth of k."""
    near = np.geomspace(0.8 * k, 1.2 * k, 20)
    return np.interp(near, spectra.k, spectra.power[:, 0]).mean()
