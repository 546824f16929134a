"""Halos as galaxies need them, from a run or from a user."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.physics.background import hubble_rate, omega_cb
from emuherd.physics.constants import CRITICAL_DENSITY, GRAVITY
from emuherd.schema import Record
from emuherd_worker.halos.concentration import median_c200m
from emuherd_worker.halos.hosts import OVERDENSITY
from emuherd_worker.nbody.arguments import Cosmology, as_input_error

#: Many objects span about this fraction of their box. A stray factor of h is outside.
SPAN_RANGE = (0.86, 1.15)
_ENOUGH_TO_SPAN = 200
#: What each column may hold, in its unit. Logarithms of masses, and other units, are outside.
_RANGES = {
    "mass": (1e6, 1e17, "solar masses"),
    "concentration": (0.1, 100, "as c200m"),
    "dispersion": (0, 3e4, "km/s"),
    "velocity": (-3e4, 3e4, "km/s"),
}


class _Frame(Record):
    box: float = Field(ge=1, le=1e5)
    z: float = Field(ge=0, le=20)
    cosmo: Cosmology
    complete_mass: float | None = Field(None, ge=0)


@dataclass(frozen=True, eq=False)
class Objects:
    """What halos and galaxies share: positions and velocities in a periodic box, at one time."""

    position: Array
    velocity: Array
    _: KW_ONLY
    box: float
    z: float
    cosmo: Values

    def __post_init__(self) -> None:
        with as_input_error(f"These {type(self).__name__.lower()} can't be used"):
            complete_mass = getattr(self, "complete_mass", None)
            frame = _Frame(box=self.box, z=self.z, cosmo=self.cosmo, complete_mass=complete_mass)
        position = wrapped(self.position, frame.box, "position")
        self._set({"position": position, "box": frame.box, "cosmo": frame.cosmo.model_dump()})
        self._check("velocity", position.shape)

    def __len__(self) -> int:
        return len(self.position)

    @property
    def mpc_per_km_s(self) -> float:
        """1 / (a H): how far a peculiar velocity moves an object in redshift space."""
        return float((1 + self.z) / hubble_rate(self.cosmo, np.array(1 / (1 + self.z))))

    def _set(self, fields: Mapping[str, object]) -> None:
        vars(self).update(fields)

    def _check(self, name: str, shape: tuple[int, ...]) -> None:
        """Make a field an array of floats, if it has this shape and is within its range."""
        values, (low, high, unit) = _numbers(getattr(self, name)), _RANGES[name]
        if name == "concentration" and not values.ndim:
            values = np.full(shape, values)
        if values.shape != shape:
            raise InputError(f"{name} must be numbers of shape {shape}, to go with position.")
        if not ((values >= low) & (values <= high)).all():
            raise InputError(f"Each {name} must lie from {low:g} to {high:g} {unit}; check it.")
        self._set({name: values})


@dataclass(frozen=True, eq=False)
class Hosts(Objects):
    """Halos in a periodic box, to put galaxies in. Lengths and masses have no factor of h.

    Parameters
    ----------
    position : array_like, shape (halos, 3)
        Comoving centres in Mpc. Leave subhalos out.
    velocity : array_like, shape (halos, 3)
        Peculiar velocities in km/s.
    mass : array_like, shape (halos,)
        M200m in solar masses: the mass of a sphere of 200 times the mean density of cold dark
        matter and baryons.
    concentration : float or array_like, shape (halos,)
        c200m, which `emuherd_worker.halos.median_concentration` gives from the mass.
    box : float
        The side of the box, in comoving Mpc.
    z : float
        The redshift.
    cosmo : mapping of str to float
        The flat background: ``omega_m`` and ``omega_nu`` (each Omega h^2), ``h``, ``w0`` and
        ``wa``. It may also hold ``omega_b``, ``sigma8`` and ``ns``, which are not used.
    dispersion : array_like, shape (halos,), optional
        The velocity dispersion along one axis, in km/s. The default is sqrt(G M / 2 R).
    complete_mass : float, optional
        The mass from which no halo is missing. `emuherd_worker.galaxies.populate` says what it does
        with that.

    Raises
    ------
    InputError
        If an array has another shape or lies outside its physical range, or the positions don't
        span the box, as when only one of them is in Mpc/h. It is a ``ValueError``.

    Examples
    --------
    >>> from emuherd_worker.halos import Hosts
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> hosts = Hosts([[5, 5, 5]], [[0, 0, 0]], [1e15], 6, box=100, z=0, cosmo=cosmo)
    >>> print(f"{hosts.radius[0]:.1f} Mpc, {hosts.dispersion[0]:.0f} km/s")
    3.2 Mpc, 822 km/s
    """

    mass: Array
    concentration: Array
    _: KW_ONLY
    dispersion: Array = None  # type: ignore[assignment]
    complete_mass: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("mass", (len(self),))
        if self.dispersion is None:
            self._set({"dispersion": virial_dispersion(self.mass, self.cosmo, self.z)})
        self._check("concentration", (len(self),))
        self._check("dispersion", (len(self),))

    @property
    def radius(self) -> Array:
        """R200m, in comoving Mpc."""
        return radius_200m(self.mass, self.cosmo)

    @classmethod
    def of_rows(
        cls, rows: Array, cosmo: Values, box: float, z: float, linear: Array, complete_mass: float
    ) -> Self:
        """Make them from the halo finder's rows. `linear` holds k, and the power at z."""
        position, velocity, mass, dispersion = rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7]
        return cls(
            position,
            velocity,
            mass,
            median_c200m(mass, cosmo, z, *linear),
            box=box,
            z=z,
            cosmo=cosmo,
            dispersion=dispersion,
            complete_mass=complete_mass,
        )


def radius_200m(mass: Array, cosmo: Values) -> Array:
    """Return R200m in comoving Mpc."""
    return (3 * mass / (4 * np.pi * OVERDENSITY * CRITICAL_DENSITY * omega_cb(cosmo))) ** (1 / 3)


def virial_dispersion(mass: Array, cosmo: Values, z: float) -> Array:
    """Return the dispersion along one axis of an isothermal sphere, in km/s."""
    return np.sqrt(GRAVITY * mass * (1 + z) / (2 * radius_200m(mass, cosmo)))


def wrapped(position: ArrayLike, box: float, name: str) -> Array:
    """Check a user's positions, and return a copy that lies in the box."""
    values = _numbers(position)
    if values.shape[1:] != (3,) or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite numbers of shape (objects, 3).")
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    if high - low > SPAN_RANGE[1] * box or (
        high - low < SPAN_RANGE[0] * box and len(values) >= _ENOUGH_TO_SPAN
    ):
        raise InputError(
            f"{name} spans {high - low:.4g} and the box {box:g}; give both in one unit."
        )
    return values if 0 <= low <= high < box else values % box % box


def _numbers(given: ArrayLike) -> Array:
    """A copy as floats, with NaN for what is masked or no number."""
    with suppress(ValueError, TypeError):
        floats = np.ma.array(given).astype(float, order="C", casting="same_kind")
        return np.ma.filled(floats, np.nan)
    return np.array(np.nan)
