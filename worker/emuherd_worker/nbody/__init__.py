"""A particle-mesh simulation of cold matter and baryons. See docs/simulations.md."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError

from emuherd.arrays import Values
from emuherd.errors import InputError, first_problem
from emuherd.jobs.pm import Resolution
from emuherd.schema import Message
from emuherd_worker.nbody.initial import Phases
from emuherd_worker.nbody.kernels import Threads
from emuherd_worker.nbody.simulation import Finished, Simulation, Spectra

__all__ = ["Finished", "Spectra", "simulate"]


class _Request(Message):
    omega_m: float = Field(gt=0)
    omega_nu: float = Field(ge=0)
    h: float = Field(gt=0, lt=5)
    w0: float
    wa: float
    seed: int = Field(ge=0, lt=2**64)
    threads: int = Field(ge=1, le=1024)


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
    redshifts: Sequence[float] = (),
    fixed: bool = True,
    flipped: bool = False,
) -> Finished:
    """Run to z = 0 from the linear spectrum of cold matter and baryons at z = 0.

    Units are Mpc and 1/Mpc, without h. `particles` and `mesh` count along one side. `cosmo` gives
    the background alone, by omega_m, omega_nu, h, w0 and wa: the spectrum sets the amplitude.
    Spectra are measured at z = 0 and at `redshifts`. Modes have their rms amplitude if `fixed`, and
    `flipped` makes the other run of a pair.
    """
    try:
        resolution = Resolution(particles=particles, mesh=mesh, box=box, steps=steps)
        asked = _Request.model_validate({**cosmo, "seed": seed, "threads": threads})
    except ValidationError as error:
        raise InputError(f"The simulation can't be run: {first_problem(error)}") from None
    if not asked.omega_nu < asked.omega_m <= asked.h**2 or asked.w0 + asked.wa > 0:
        raise InputError(
            "A flat universe needs omega_nu < omega_m <= h^2 and w0 + wa <= 0, where omega_m is "
            "Omega_m h^2."
        )
    with Threads(asked.threads) as pool:
        simulation = Simulation(asked.model_dump(), resolution, np.union1d(redshifts, 0), pool)
        phases = Phases(asked.seed, fixed, flipped)
        state = simulation.begin(np.asarray(k, float), np.asarray(linear_pk_cb, float), phases)
        for _ in simulation.evolve(state):
            pass
    return simulation.finish(state)
