"""Check the arguments of the public calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from emuherd.arrays import Array
from emuherd.errors import InputError, first_problem
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.jobs.simulations.pm import PmResolution
from emuherd.jobs.simulations.treepm import TreePmResolution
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
        if not self.omega_nu < self.omega_m <= self.h**2 or self.w0 + self.wa > 0:
            raise ValueError(
                "a flat universe needs omega_nu < omega_m <= h^2 and w0 + wa <= 0, where omega_m "
                "is Omega_m h^2"
            )
        return self


class SimulationArguments(Record):
    """The arguments that both kinds of simulation take."""

    cosmo: Cosmology
    k: list[float]
    linear_pk_cb: list[float]
    redshifts: list[float] | None
    seed: int = Field(ge=0, lt=2**64)
    threads: int = Field(ge=1, le=1024)
    device: DeviceName

    @property
    def z(self) -> Array:
        """The output redshifts, rising from 0."""
        return np.union1d(self.redshifts or [], 0)


@contextmanager
def as_input_error(prefix: str) -> Iterator[None]:
    """Turn a validation error in the block into an InputError that begins with `prefix`."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{prefix}: {first_problem(error)}") from None
