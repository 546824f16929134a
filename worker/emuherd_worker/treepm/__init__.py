"""High-resolution simulations and their halos, usable on their own: see `simulate`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.treepm import HaloFinding, HighResolution
from emuherd_worker.halos.catalogue import as_table
from emuherd_worker.nbody.arguments import SimulationArguments, checking
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import Finished, in_units
from emuherd_worker.treepm.simulation import TreePm

__all__ = ["WithHalos", "simulate"]


@dataclass(frozen=True)
class WithHalos(Finished):
    """Its particles are in no fixed order."""

    #: A row with named columns for each halo at each redshift.
    halos: Array


class _Settings(HighResolution, HaloFinding):
    pass


def simulate(
    cosmo: Values,
    k: ArrayLike,
    linear_pk_cb: ArrayLike,
    *,
    particles: int,
    box: float,
    seed: int,
    threads: int = 1,
    redshifts: ArrayLike | None = None,
    fixed: bool = True,
    flipped: bool = False,
    **settings: float | str,
) -> WithHalos:
    """As `emuherd_worker.nbody.simulate`, with a short-range force, and halos at each output.

    `settings` are those of a campaign's `treepm` job: steps, softening, bend, linking_length,
    overdensity, reference and fewest.
    """
    with checking("The simulation can't be run"):
        own = _Settings.model_validate(settings | {"particles": particles, "box": box})
        given = {"cosmo": cosmo, "k": k, "linear_pk_cb": linear_pk_cb, "redshifts": redshifts}
        asked = SimulationArguments.model_validate(given | {"seed": seed, "threads": threads})
    with Threads(asked.threads) as pool:
        simulation = TreePm(asked.cosmo.model_dump(), own, asked.z, pool, own)
        phases = Phases(asked.seed, fixed, flipped)
        state = simulation.begin(np.array(asked.k), np.array(asked.linear_pk_cb), phases)
        for _ in simulation.evolve(state):
            pass
    spectra = simulation.spectra(state.measured, state)
    return WithHalos(spectra, *in_units(state, own, simulation.speeds[-1]), as_table(state.halos))
