"""Run one realisation of a point's particle-mesh simulation."""

import numpy as np

from emuherd.arrays import Arrays, Values
from emuherd.jobs.simulations.pm import PmJob
from emuherd_worker.jobs import Inputs, SimulationContext
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.task_phases import phases_for
from emuherd_worker.nbody.simulation import Simulation, SimulationState


def run(job: PmJob, point: Values, inputs: Inputs, context: SimulationContext) -> Arrays:
    """Simulate one realisation, from its checkpoint if it has one, and return its spectra."""
    linear = inputs["wide_pk_cb"]
    k, z = (axis.values for axis in linear.output.axes)
    with open_device(context.device, context.threads) as device:
        simulation = Simulation(point, job, z, device)
        if saved := context.checkpoint.load():
            state = SimulationState(**simulation.from_checkpoint(saved))
            del saved
        else:
            phases = phases_for(job, point, context.realisation)
            state = simulation.begin(k, linear.values[:, 0], phases)
        for fraction in simulation.evolve(state):
            if fraction < 1:
                context.checkpoint.offer(lambda: simulation.to_checkpoint(state))
            context.report(fraction)
    spectra = simulation.spectra(state)
    return {
        "pm_pk_cb": spectra.power,
        "pm_linear_pk": spectra.linear,
        "pm_k": spectra.k,
        "pm_modes": spectra.modes,
        "pm_draw": np.asarray(job.draw(context.realisation)[0] + 1),
    }
