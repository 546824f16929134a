"""Run one realisation of a point's particle-mesh simulation."""

from collections.abc import Mapping

import numpy as np

from emuherd.arrays import Arrays
from emuherd.jobs.simulations.pm import PmJob
from emuherd_worker.jobs import Input, SimulationContext
from emuherd_worker.jobs.phases import phases_for
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.simulation import Simulation, State


def run(
    job: PmJob, point: Mapping[str, float], inputs: Mapping[str, Input], bench: SimulationContext
) -> Arrays:
    linear = inputs["wide_pk_cb"]
    k, z = (axis.values for axis in linear.output.axes)
    with Threads(bench.threads) as threads:
        simulation = Simulation(point, job, z, threads)
        if kept := bench.checkpoint.load():
            state = State(**kept)
        else:
            phases = phases_for(job, point, bench.realisation)
            state = simulation.begin(k, linear.values[:, 0], phases)
        for fraction in simulation.evolve(state):
            if fraction < 1:
                bench.checkpoint.offer(vars(state))
            bench.report(fraction)
    spectra = simulation.finish(state).spectra
    return {
        "pm_pk_cb": spectra.power,
        "pm_linear_pk": spectra.linear,
        "pm_k": spectra.k,
        "pm_modes": spectra.modes,
        "pm_draw": np.asarray(job.draw(bench.realisation)[0] + 1),
    }
