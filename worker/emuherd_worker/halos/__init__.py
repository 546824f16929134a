"""Find halos among any particles of equal mass in a periodic box."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.jobs.simulations.hosts import COMPLETE_FROM
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmResolution
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd.physics.constants import CRITICAL_DENSITY
from emuherd.schema import Record
from emuherd_worker.halos.catalogue import as_table, find_groups
from emuherd_worker.halos.concentration import linear_variance, median_c200m
from emuherd_worker.halos.fof import fof_labels
from emuherd_worker.halos.host_catalogue import HostHalos
from emuherd_worker.halos.hosts import host_rows
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.arguments import Cosmology, SpectrumToday, as_input_error
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.trees.kdtree import KdTrees, build_trees

__all__ = [
    "HostHalos",
    "find_halos",
    "find_host_halos",
    "friends_of_friends",
    "median_concentration",
]

_ERROR = "Halos can't be found"
#: A simulation's particles span about this fraction of their box. A stray factor of h is outside.
_SPAN_RANGE = (0.86, 1.15)
#: With neutrinos, the cold matter's sigma8 is up to this many times that of all matter.
_SIGMA8_RATIOS = (0.97, 1.15)
#: Masses from 1e10 to 1e16 need a spectrum over these k, in 1/Mpc.
_LEAST_K_RANGE = (0.01, 5)


class _Arguments(Record):
    box: float = Field(gt=1e-9, lt=1e9)
    threads: int = Field(ge=1, le=1024)
    linking_length: float = Field(0.2, gt=0, le=1)
    z: float = Field(0, ge=0, le=1000)
    softening: float = Field(0, ge=0, le=1)


def friends_of_friends(
    position: ArrayLike, box: float, linking_length: float = 0.2, *, threads: int = 1
) -> Array:
    """Group the particles that are joined by links shorter than the linking length.

    Parameters
    ----------
    position : array_like, shape (particles, 3)
        Positions in a periodic box, in any unit. They are wrapped into the box, and rounded to
        single precision.
    box : float
        The side of the box, in the same unit.
    linking_length : float, default 0.2
        In units of the particles' mean spacing, up to 1.
    threads : int, default 1
        How many threads build the trees.

    Returns
    -------
    ndarray of int, shape (particles,)
        Each particle's group, as the index of one of that group's members.

    Raises
    ------
    InputError
        If an argument is out of range, or the positions have another shape, aren't finite or lie
        far outside the box. It is a ``ValueError``.

    Examples
    --------
    The first two particles are neighbours across a face of the box:

    >>> from emuherd_worker import halos
    >>> groups = halos.friends_of_friends([[0.1, 5, 5], [9.9, 5, 5], [5, 5, 5]], box=10)
    >>> print(groups[0] == groups[1], groups[0] == groups[2])
    True False
    """
    with as_input_error(_ERROR):
        checked = _Arguments(box=box, threads=threads, linking_length=linking_length)
    with Threads(checked.threads) as pool:
        trees = _wrapped_trees(_vectors(position, "position"), checked.box, pool)
    groups = np.empty(len(trees.order), np.int64)
    groups[trees.order] = trees.order[fof_labels(trees, checked.linking_length)]
    return groups


def find_halos(
    position: ArrayLike,
    velocity: ArrayLike,
    *,
    cosmo: Values,
    box: float,
    z: float = 0,
    softening: float = TreePmResolution().softening,
    threads: int = 1,
    **definitions: float | str,
) -> Array:
    """Find friends-of-friends halos, with their spherical-overdensity masses.

    Parameters
    ----------
    position : array_like, shape (particles, 3)
        Comoving positions in Mpc, without h. The particles must be all the cold dark matter and
        baryons in the box, as their mass follows from that.
    velocity : array_like, shape (particles, 3)
        Peculiar velocities in km/s.
    cosmo : mapping of str to float
        The flat background: ``omega_m`` and ``omega_nu`` (each Omega h^2), ``h``, ``w0`` and
        ``wa``. It may also hold ``omega_b``, ``sigma8`` and ``ns``, which are not used.
    box : float
        The side of the periodic box, in comoving Mpc.
    z : float, default 0
        The redshift of the snapshot.
    softening : float, default 0.08
        The softening length of the particles' simulation, in mean spacings. It decides which
        concentrations count as resolved.
    threads : int, default 1
        How many threads to use.
    **definitions
        What counts as a halo. The defaults are in brackets.

        ``linking_length`` (0.2)
            The friends-of-friends linking length in mean spacings, from 0.1 to 0.3.
        ``overdensity`` (200)
            The mean density inside a halo's sphere, over the reference density, from 100 to 2500.
        ``reference`` ("critical")
            That density: "critical", or "mean" for that of cold dark matter and baryons.
        ``fewest`` (100)
            The particles of the smallest group to list, at least 20.
        ``halo_statistics`` (False)
            Whether to add the last three columns.

    Returns
    -------
    structured ndarray, shape (halos,)
        A row for each halo, the largest first, with these columns.

        ``redshift``
            The snapshot's.
        ``x``, ``y``, ``z``
            The position of the density peak, in comoving Mpc.
        ``vx``, ``vy``, ``vz``
            The group's mean peculiar velocity, in km/s.
        ``fof_mass``, ``particles``
            The group's mass in solar masses, and its number of particles.
        ``so_mass``
            The mass of the sphere around the peak, or 0 if no sphere is dense enough.
        ``concentration``
            That of the NFW profile with the sphere's half-mass radius. It is 0 unless the sphere
            has 500 particles and a radius of 8 softening lengths.
        ``m200m_mass``, ``m500c_mass``
            The masses of spheres at 200 times the mean density and 500 times the critical one.
        ``bias``
            The contrast of the waves up to k = 0.06/Mpc at the peak, over their variance. Its mean
            over many halos is their linear bias. It is 0 in a box too small for such a wave.

    Raises
    ------
    InputError
        If an argument is out of range, the arrays have other shapes or aren't finite, or the
        positions don't span the box, as when only one of them is in Mpc/h. It is a ``ValueError``.

    Examples
    --------
    One clump of 300 particles in a uniform background:

    >>> import numpy as np
    >>> from emuherd_worker import halos
    >>> rng = np.random.default_rng(0)
    >>> position = np.vstack([rng.normal(20, 0.1, (300, 3)), rng.uniform(0, 50, (2000, 3))])
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> (halo,) = halos.find_halos(position, np.zeros_like(position), cosmo=cosmo, box=50)
    >>> print(f"{halo['x']:.0f} Mpc, {halo['fof_mass']:.0e} solar masses")
    20 Mpc, 6e+14 solar masses
    """
    with as_input_error(_ERROR):
        finding = HaloFinding.model_validate(definitions)
        cosmo = Cosmology.model_validate(cosmo).model_dump()
        checked = _Arguments(box=box, threads=threads, z=z, softening=softening)
    cold = cold_fraction(cosmo, np.array([1 / (1 + checked.z)]))[0]
    positions, velocities = _particles(position, velocity, checked.box)
    with Threads(checked.threads) as pool:
        trees = _wrapped_trees(positions, checked.box, pool)
        groups = find_groups(trees, finding, cold, checked.softening, 1, pool)
    mass = CRITICAL_DENSITY * omega_cb(cosmo) * checked.box**3 / len(trees.order)
    rows = groups.rows(checked.z, mass, groups.means(velocities[:, trees.order]))
    return as_table(rows, finding.columns)


def find_host_halos(
    position: ArrayLike,
    velocity: ArrayLike,
    *,
    cosmo: Values,
    box: float,
    z: float,
    k: ArrayLike,
    linear_pk_cb: ArrayLike,
    threads: int = 1,
) -> HostHalos:
    """Find the halos that host galaxies, by M200m, with close neighbours kept apart.

    Spheres grow around the groups of a linking length of 0.15. Where one holds another's centre,
    only the larger group's is kept. They are listed from 30 particles, and complete from 50.

    Parameters
    ----------
    position, velocity : array_like, shape (particles, 3)
        As for `find_halos`.
    cosmo : mapping of str to float
        As for `find_halos`.
    box, z : float
        The side of the periodic box in comoving Mpc, and the redshift.
    k, linear_pk_cb : array_like, shape (n,)
        As for `median_concentration`, which gives the hosts' concentrations.
    threads : int, default 1
        How many threads to use.

    Returns
    -------
    HostHalos
        The heaviest first.

    Raises
    ------
    InputError
        As `find_halos` and `median_concentration` do. It is a ``ValueError``.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd_worker import halos
    >>> rng = np.random.default_rng(0)
    >>> position = np.vstack([rng.normal(20, 0.1, (300, 3)), rng.uniform(0, 50, (2000, 3))])
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> k = np.geomspace(1e-3, 10, 100)
    >>> linear = dict(k=k, linear_pk_cb=6e6 * k / (1 + (k / 0.02) ** 2) ** 1.5)
    >>> velocity = rng.normal(0, 500, position.shape)
    >>> hosts = halos.find_host_halos(position, velocity, cosmo=cosmo, box=50, z=0, **linear)
    >>> print(f"{hosts.mass[0]:.0e} solar masses, {hosts.dispersion[0].round(-2):.0f} km/s")
    6e+14 solar masses, 500 km/s
    """
    with as_input_error(_ERROR):
        checked = _Arguments(box=box, threads=threads, z=z)
        cosmo, linear = _linear_theory(cosmo, checked.z, k, linear_pk_cb)
    positions, velocities = _particles(position, velocity, checked.box)
    mass = CRITICAL_DENSITY * omega_cb(cosmo) * checked.box**3 / positions.shape[1]
    with Threads(checked.threads) as pool:
        trees = _wrapped_trees(positions, checked.box, pool)
        rows = host_rows(trees, lambda at: velocities[:, trees.order[at]], mass, 1, pool)
    return HostHalos.of_rows(rows, cosmo, checked.box, checked.z, linear, COMPLETE_FROM * mass)


def median_concentration(
    mass: ArrayLike, *, cosmo: Values, z: float, k: ArrayLike, linear_pk_cb: ArrayLike
) -> Array:
    """The median concentration c200m of halos, by the model of Diemer and Joyce (2019).

    Parameters
    ----------
    mass : array_like
        M200m, from 1e11 to 1e16 solar masses without h.
    cosmo : mapping of str to float
        As for `find_halos`. If it has ``sigma8``, the spectrum must agree with that.
    z : float
        The redshift.
    k : array_like, shape (n,)
        Rising wavenumbers in 1/Mpc, which span 0.01 to 5 at least. Beyond them, the spectrum is
        taken to go on as a power law.
    linear_pk_cb : array_like, shape (n,)
        The linear power of cold dark matter and baryons at `k` and z = 0, in Mpc^3.

    Returns
    -------
    ndarray
        In the shape of `mass`.

    Raises
    ------
    InputError
        If an argument is out of range. It is a ``ValueError``.

    Examples
    --------
    >>> import emuherd
    >>> from emuherd_worker import halos
    >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
    >>> cosmo |= dict(w0=-1, wa=0, omega_nu=0)
    >>> pk = emuherd.load("mira-titan-linear")["linear_pk_cb"]
    >>> linear = dict(k=pk.axes["k"], linear_pk_cb=pk(cosmo, z=0))
    >>> print(halos.median_concentration([1e13, 1e15], cosmo=cosmo, z=0.55, **linear).round())
    [6. 5.]
    """
    with as_input_error("Concentrations can't be worked out"):
        checked, masses = _Arguments(box=1, threads=1, z=z), np.asarray(mass, dtype=float)
        cosmo, linear = _linear_theory(cosmo, checked.z, k, linear_pk_cb)
    if not ((masses >= 1e11) & (masses <= 1e16)).all():
        raise InputError("Concentrations are known from 1e11 to 1e16 solar masses; check mass.")
    return median_c200m(masses, cosmo, checked.z, *linear)


def _linear_theory(cosmo: Values, z: float, k: ArrayLike, power: ArrayLike) -> tuple[Values, Array]:
    """Check a universe and its spectrum today. Returns it, and rows of k and the power at z."""
    today = SpectrumToday(cosmo=dict(cosmo), k=k, linear_pk_cb=power)
    low, high = _LEAST_K_RANGE
    if len(today.k) != len(today.linear_pk_cb) or min(today.linear_pk_cb, default=0) <= 0:
        raise InputError("linear_pk_cb must have a positive value at each k.")
    if (np.diff(today.k, prepend=0) <= 0).any() or today.k[0] > low or today.k[-1] < high:
        raise InputError(f"k must rise from {low}/Mpc or less to {high}/Mpc or more.")
    cosmo, stated = today.cosmo.model_dump(), today.cosmo.sigma8
    mass = 4 / 3 * np.pi * CRITICAL_DENSITY * omega_cb(cosmo) * (8 / cosmo["h"]) ** 3
    sigma8 = linear_variance(np.array([mass]), cosmo, np.array(today.k), today.at(0))[0] ** 0.5
    if stated and not _SIGMA8_RATIOS[0] < sigma8 / stated < _SIGMA8_RATIOS[1]:
        raise InputError(
            f"linear_pk_cb has sigma8 = {sigma8:.3g}, and cosmo {stated:g}; give the spectrum at "
            "z = 0, in 1/Mpc and Mpc^3 without h."
        )
    return cosmo, np.array([today.k, today.at(z)])


def _particles(position: ArrayLike, velocity: ArrayLike, box: float) -> tuple[Array, Array]:
    positions, velocities = _vectors(position, "position"), _vectors(velocity, "velocity")
    if velocities.shape != positions.shape:
        raise InputError(f"{_ERROR}: position and velocity differ in length.")
    span = np.ptp(positions, axis=1).max()
    if not _SPAN_RANGE[0] < span / box < _SPAN_RANGE[1]:
        raise InputError(
            f"{_ERROR}: positions span {span:.4g} and the box {box:g}; give both in Mpc."
        )
    return positions, velocities


def _wrapped_trees(positions: Array, box: float, threads: Threads) -> KdTrees:
    if positions.min() < -box or positions.max() > 2 * box:
        raise InputError(f"{_ERROR}: positions lie far outside the box; give both in one unit.")
    cic.wrap(positions.reshape(-1), box)
    return build_trees(positions, box, threads)


def _vectors(argument: ArrayLike, name: str) -> Array:
    """Check an argument, and return a copy as float32 of shape (3, particles)."""
    values: Array = np.zeros(0)
    with suppress(ValueError):  # Rows of unequal length.
        values = np.asarray(argument)
    if values.dtype.kind not in "fiu" or values.shape[1:] != (3,) or not 0 < len(values) < 2**31:
        raise InputError(f"{_ERROR}: {name} must be numbers of shape (particles, 3).")
    if not np.isfinite(values).all():
        raise InputError(f"{_ERROR}: {name} holds NaN or infinity.")
    return np.array(values.T, np.float32, order="C")
