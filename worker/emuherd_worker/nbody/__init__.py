"""A particle-mesh simulation of cold matter and baryons. See docs/simulations.md."""

import numpy as np
from numpy.typing import ArrayLike

from emuherd.arrays import Values
from emuherd.jobs.simulations.pm import Resolution
from emuherd_worker.nbody.arguments import SimulationArguments, checking
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import Finished, Simulation, Spectra

__all__ = ["Finished", "Spectra", "simulate"]


def simulate(
    cosmo: Values,
    k: ArrayLike,
    linear_pk_cb: ArrayLike,
    *,
    particles: int,
    mesh: int,
    box: float,
    steps: int,
    seed: int,
    threads: int = 1,
    redshifts: ArrayLike | None = None,
    fixed: bool = True,
    flipped: bool = False,
) -> Finished:
    """Run to z = 0 from the linear spectrum of cold matter and baryons at z = 0.

    Units are Mpc and 1/Mpc, without h. `particles` and `mesh` count along one side. `cosmo` gives
    the background alone, by omega_m, omega_nu, h, w0 and wa: the spectrum sets the amplitude.
    Spectra are measured at z = 0 and at `redshifts`. Modes have their rms amplitude if `fixed`, and
    `flipped` makes the other run of a pair.
    """
    with checking("The simulation can't be run"):
        resolution = Resolution(particles=particles, mesh=mesh, box=box, steps=steps)
        given = {"cosmo": cosmo, "k": k, "linear_pk_cb": linear_pk_cb, "redshifts": redshifts}
        asked = SimulationArguments.model_validate(given | {"seed": seed, "threads": threads})
    with Threads(asked.threads) as pool:
        simulation = Simulation(asked.cosmo.model_dump(), resolution, asked.z, pool)
        phases = Phases(asked.seed, fixed, flipped)
        state = simulation.begin(np.array(asked.k), np.array(asked.linear_pk_cb), phases)
        for _ in simulation.evolve(state):
            pass
    return simulation.finish(state)
