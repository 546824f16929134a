"""Check the arguments of the public calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from emuherd.arrays import Array
from emuherd.errors import InputError, first_problem
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.jobs.simulations.particles import HIGHEST_Z
from emuherd.jobs.simulations.pm import PmResolution
from emuherd.jobs.simulations.treepm import TreePmResolution
from emuherd.physics.growth import growth
from emuherd.schema import Record

AnyResolution = PmResolution | TreePmResolution


class Cosmology(Record):
    """A flat background. It also accepts, and ignores, the parameters of the spectrum alone."""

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
        if not self.omega_nu < self.omega_m <= self.h**2:
            raise ValueError(
                "a flat universe needs omega_nu < omega_m <= h^2, where omega_m is Omega_m h^2"
            )
        if self.w0 + self.wa > 0:
            raise ValueError("dark energy would rule the early universe unless w0 + wa <= 0")
        return self


class SpectrumToday(Record):
    """A universe, and today's linear spectrum of its cold matter and baryons."""

    cosmo: Cosmology
    k: list[float]
    linear_pk_cb: list[float]

    def at(self, z: float) -> Array:
        """The spectrum at this redshift, scaled back as a run's growth has it."""
        d1 = growth(self.cosmo.model_dump(), np.array([1 / (1 + z), 1])).d1
        return np.array(self.linear_pk_cb) * (d1[0] / d1[1]) ** 2


class SimulationArguments(SpectrumToday):
    """The arguments that both kinds of simulation take."""

    redshifts: list[float] | None
    final_z: float = Field(ge=0, le=HIGHEST_Z)
    seed: int = Field(ge=0, lt=2**64)
    threads: int = Field(ge=1, le=1024)
    device: DeviceName

    @model_validator(mode="after")
    def _check_outputs_are_reached(self) -> Self:
        if self.final_z and (lowest := self.z[0]) < self.final_z:
            raise ValueError(f"it ends at z = {self.final_z:g}, before the output at {lowest:g}")
        return self

    @property
    def z(self) -> Array:
        """The output redshifts, rising from `final_z`."""
        return np.union1d(self.redshifts or [], self.final_z)

    @property
    def final_linear_power(self) -> Array:
        """The linear spectrum at `final_z`."""
        return self.at(self.final_z)


@contextmanager
def as_input_error(prefix: str) -> Iterator[None]:
    """Turn a validation error in the block into an InputError that begins with `prefix`."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{prefix}: {first_problem(error)}") from None
