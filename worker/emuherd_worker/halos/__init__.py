"""Halos among any particles of equal mass in a periodic box: see `find_halos`."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.jobs.simulations.treepm import HaloFinding, HighResolution
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd.physics.constants import CRITICAL_DENSITY
from emuherd.schema import Record
from emuherd_worker.halos.catalogue import as_table, find_groups
from emuherd_worker.halos.friends import link
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.arguments import Cosmology, checking
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.forest import Forest, plant

__all__ = ["find_halos", "friends_of_friends"]

_REFUSAL = "Halos can't be found"
#: A universe's particles span about this share of their box. A stray factor of h falls outside.
_FILLED = (0.86, 1.15)


class _Search(Record):
    box: float = Field(gt=1e-9, lt=1e9)
    threads: int = Field(ge=1, le=1024)
    linking_length: float = Field(0.2, gt=0, le=1)
    z: float = Field(0, ge=0, le=1000)
    softening: float = Field(0, ge=0, le=1)


def friends_of_friends(
    position: ArrayLike, box: float, linking_length: float = 0.2, *, threads: int = 1
) -> Array:
    """Each particle's group, as the index of one of its members.

    `position` is (particles, 3), in the units of `box`. The linking length is in mean spacings.
    """
    with checking(_REFUSAL):
        asked = _Search(box=box, threads=threads, linking_length=linking_length)
    with Threads(asked.threads) as pool:
        forest = _planted(_vectors(position, "position"), asked.box, pool)
    groups = np.empty(len(forest.order), np.int64)
    groups[forest.order] = forest.order[link(forest, asked.linking_length)]
    return groups


def find_halos(
    position: ArrayLike,
    velocity: ArrayLike,
    *,
    cosmo: Values,
    box: float,
    z: float = 0,
    softening: float = HighResolution().softening,
    threads: int = 1,
    **definitions: float | str,
) -> Array:
    """A row with named columns for each halo, the largest first.

    The particles are all the cold matter and baryons in a box of this side, in comoving Mpc.
    `softening` is their run's, in mean spacings, and says which concentrations are resolved.
    `definitions` are linking_length, overdensity, reference and fewest.
    """
    with checking(_REFUSAL):
        finding, point = HaloFinding.model_validate(definitions), Cosmology.model_validate(cosmo)
        asked = _Search(box=box, threads=threads, z=z, softening=softening)
    cold = cold_fraction(point.model_dump(), np.array([1 / (1 + asked.z)]))[0]
    places, speeds = _vectors(position, "position"), _vectors(velocity, "velocity")
    if speeds.shape != places.shape:
        raise InputError(f"{_REFUSAL}: position and velocity differ in length.")
    if not _FILLED[0] < (span := np.ptp(places, axis=1).max()) / asked.box < _FILLED[1]:
        raise InputError(
            f"{_REFUSAL}: positions span {span:.4g} and the box {asked.box:g}; give both in Mpc."
        )
    with Threads(asked.threads) as pool:
        forest = _planted(places, asked.box, pool)
        groups = find_groups(forest, finding, cold, asked.softening, pool)
    mass = CRITICAL_DENSITY * omega_cb(point.model_dump()) * asked.box**3 / len(forest.order)
    return as_table(groups.rows(asked.z, 1, mass, groups.means(speeds[:, forest.order])))


def _planted(places: Array, box: float, threads: Threads) -> Forest:
    if places.min() < -box or places.max() > 2 * box:
        raise InputError(f"{_REFUSAL}: positions lie far outside the box; give both in one unit.")
    cic.wrap(places.reshape(-1), box)
    return plant(places, box, threads)


def _vectors(given: ArrayLike, name: str) -> Array:
    """A copy, as float32 of shape (3, particles)."""
    values: Array = np.zeros(0)
    with suppress(ValueError):  # Rows of unequal length.
        values = np.asarray(given)
    if values.dtype.kind not in "fiu" or values.shape[1:] != (3,) or not 0 < len(values) < 2**31:
        raise InputError(f"{_REFUSAL}: {name} must be numbers of shape (particles, 3).")
    if not np.isfinite(values).all():
        raise InputError(f"{_REFUSAL}: {name} holds NaN or infinity.")
    return np.array(values.T, np.float32, order="C")
