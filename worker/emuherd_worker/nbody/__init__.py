"""A particle-mesh simulation of cold matter and baryons. See docs/simulations.md."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError, model_validator

from emuherd.arrays import Values
from emuherd.errors import InputError, first_problem
from emuherd.jobs.pm import Resolution
from emuherd.schema import Record
from emuherd_worker.nbody.initial import Phases
from emuherd_worker.nbody.kernels import Threads
from emuherd_worker.nbody.simulation import Finished, Simulation, Spectra

__all__ = ["Finished", "Spectra", "simulate"]


class _Cosmology(Record):
    """It may hold the parameters that only the spectrum depends on, and no others."""

    omega_m: float = Field(gt=0)
    omega_nu: float = Field(ge=0)
    h: float = Field(gt=0, lt=5)
    w0: float
    wa: float
    omega_b: float | None = None
    sigma8: float | None = None
    ns: float | None = None

    @model_validator(mode="after")
    def _physical(self) -> Self:
        if not self.omega_nu < self.omega_m <= self.h**2 or self.w0 + self.wa > 0:
            raise ValueError(
                "a flat universe needs omega_nu < omega_m <= h^2 and w0 + wa <= 0, where omega_m "
                "is Omega_m h^2"
            )
        return self


class _Request(Record):
    cosmo: _Cosmology
    k: list[float]
    linear_pk_cb: list[float]
    redshifts: list[float] | None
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
    try:
        resolution = Resolution(particles=particles, mesh=mesh, box=box, steps=steps)
        given = {"cosmo": cosmo, "k": k, "linear_pk_cb": linear_pk_cb, "redshifts": redshifts}
        asked = _Request.model_validate(given | {"seed": seed, "threads": threads})
    except ValidationError as error:
        raise InputError(f"The simulation can't be run: {first_problem(error)}") from None
    with Threads(asked.threads) as pool:
        z = np.union1d(asked.redshifts or [], 0)
        simulation = Simulation(asked.cosmo.model_dump(), resolution, z, pool)
        phases = Phases(asked.seed, fixed, flipped)
        state = simulation.begin(np.array(asked.k), np.array(asked.linear_pk_cb), phases)
        for _ in simulation.evolve(state):
            pass
    return simulation.finish(state)
