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

#: Objects may span up to this many times their box. A stray factor of h is beyond.
_LARGEST_SPAN = 1.15
#: Objects that lie in over `_FEWEST_CELLS` of a coarse grid's cells leave no wider gap at the box's
#: faces than this share of it, or than `_GAP_IN_CELLS` over that number.
_CELLS, _FEWEST_CELLS, _LEAST_GAP, _GAP_IN_CELLS = 16, 100, 0.05, 20
#: A higher omega_m is surely Omega_m, without its h^2.
_LARGEST_OMEGA_M = 0.25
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
        with as_input_error("This catalogue can't be used"):
            complete_mass = getattr(self, "complete_mass", None)
            frame = _Frame(
                box=self.box, z=self.z, cosmo=dict(self.cosmo), complete_mass=complete_mass
            )
        if frame.cosmo.omega_m > _LARGEST_OMEGA_M:
            raise InputError(
                f"omega_m = {frame.cosmo.omega_m:g} looks like Omega_m; give Omega_m h^2."
            )
        position = wrapped(self.position, frame.box, "position", whole=True)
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
class HostHalos(Objects):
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
        fill the box, as when only one of them is in Mpc/h. It is a ``ValueError``.

    Examples
    --------
    >>> from emuherd_worker.halos import HostHalos
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> hosts = HostHalos([[5, 5, 5]], [[0, 0, 0]], [1e15], 6, box=100, z=0, cosmo=cosmo)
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


def wrapped(position: ArrayLike, box: float, name: str, *, whole: bool) -> Array:
    """Check a user's positions, and return a copy that lies in the box.

    They must span it along each axis if they are `whole`, and else along one.
    """
    values = _numbers(position)
    if values.shape[1:] != (3,) or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite numbers of shape (objects, 3).")
    if not len(values):
        return values
    spans = np.array([np.ptp(column) for column in values.T])
    inside = values if 0 <= values.min() <= values.max() < box else values % box % box
    gap, cells = 1 - (spans.min() if whole else spans.max()) / box, 0
    if gap > _LEAST_GAP:
        cells = len(np.unique((inside * (_CELLS / box)).astype(int) @ _CELLS ** np.arange(3)))
    if spans.max() > _LARGEST_SPAN * box or (cells > _FEWEST_CELLS and gap > _GAP_IN_CELLS / cells):
        raise InputError(
            f"{name} spans {' by '.join(f'{span:.4g}' for span in spans)} and the box {box:g}; "
            "give all of a periodic box, and both in one unit."
        )
    return inside


def _numbers(given: ArrayLike) -> Array:
    """A copy as floats, with NaN for what is masked or no number."""
    with suppress(ValueError, TypeError):
        floats = np.ma.array(given).astype(float, order="C", casting="same_kind")
        return np.ma.filled(floats, np.nan)
    return np.array(np.nan)
