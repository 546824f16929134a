"""Mock galaxies on halos, and their clustering in a periodic box."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.schema import Record
from emuherd_worker.galaxies import correlation, pairs, power
from emuherd_worker.galaxies.mocks import Galaxies, draw_galaxies
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.halos.host_catalogue import HostHalos, wrapped
from emuherd_worker.nbody.arguments import as_input_error

__all__ = ["Galaxies", "correlation_functions", "count_pairs", "populate", "power_spectra"]

#: The most modes along a side of the box, at which a transform takes about 3 GB.
_MAX_MODES = 512


class _Bins(Record):
    box: float = Field(gt=1e-9, lt=1e9)
    edges: list[Annotated[float, Field(ge=0)]] = Field(min_length=2, max_length=1001)
    pimax: float | None = Field(None, gt=0)
    mu_bins: int | None = Field(None, ge=1, le=1000)

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if (np.diff(self.edges) <= 0).any():
            raise ValueError("the edges must rise")
        return self


class _Separations(_Bins):
    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        for name, reach in (("the last edge", self.edges[-1]), ("pimax", self.pimax or 0)):
            if reach > self.box / 2:
                raise ValueError(f"{name}, {reach:g}, is over half the box of {self.box:g}")
        if self.pimax and self.mu_bins:
            raise ValueError("give pimax or mu_bins, not both")
        return self


class _Seed(Record):
    seed: int = Field(ge=0)


def populate(hosts: HostHalos, hod: Values, *, seed: int) -> Galaxies:
    """Draw galaxies on halos, by the halo occupation distribution of Zheng et al. (2007).

    A halo of mass M has a central with the probability
    [1 + erf((log10 M - log_mmin) / sigma_logm)] / 2, which moves with it. Only then has it
    satellites, in a Poisson number with the mean ((M - kappa Mmin) / M1)^alpha. They follow an NFW
    profile out to R200m, and add Gaussian velocities with the halo's dispersion.

    The centrals that belong to halos under the hosts' ``complete_mass`` are made up. Their number
    follows from dn/dlnM going on as M^-0.9, and they are put on halos of under twice that mass.
    With a ``complete_mass`` of 0, the halos are taken as they are.

    Parameters
    ----------
    hosts : emuherd_worker.halos.HostHalos
        The halos, from a run or of your own.
    hod : mapping of str to float
        ``log_mmin``, ``sigma_logm``, ``log_m1``, ``alpha`` and ``kappa``. The logarithms are to
        base 10, of M200m in solar masses without h.
    seed : int
        The same seed gives the same galaxies.

    Returns
    -------
    Galaxies
        The centrals, and then the satellites.

    Raises
    ------
    InputError
        If a parameter is missing or out of range, or there would be over 10^8 satellites. Also if
        the halos are too heavy for the HOD: if it would make up over a third of the centrals or,
        with no ``complete_mass``, lose over 2%. It is a ``ValueError``.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd_worker import galaxies, halos
    >>> position = np.random.default_rng(0).uniform(0, 500, (1000, 3))
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> mass = np.full(1000, 2e14)
    >>> hosts = halos.HostHalos(position, 0 * position, mass, 6, box=500, z=0.55, cosmo=cosmo)
    >>> hod = dict(log_mmin=13, sigma_logm=0.3, log_m1=14, alpha=1, kappa=0)
    >>> mock = galaxies.populate(hosts, hod, seed=1)
    >>> print(mock.is_central.sum(), round(len(mock) / 1000))
    1000 3
    """
    with as_input_error("Galaxies can't be drawn"):
        occupation, seed = Hod.model_validate(dict(hod)), _Seed(seed=seed).seed
    if not isinstance(hosts, HostHalos):
        raise InputError(
            "Give the halos as emuherd_worker.halos.HostHalos, or a run's with host_halos=True."
        )
    return draw_galaxies(hosts, occupation, np.random.default_rng(seed))


def count_pairs(
    position: ArrayLike,
    box: float,
    edges: ArrayLike,
    *,
    other: ArrayLike | None = None,
    pimax: float | None = None,
    mu_bins: int | None = None,
) -> Array:
    """Count pairs by their separation in a periodic box, whose z axis is the line of sight.

    Parameters
    ----------
    position : array_like, shape (points, 3)
        In any unit. They are wrapped into the box.
    box : float
        The side of the box, in the same unit.
    edges : array_like, shape (bins + 1,)
        Up to 1,001 rising separations, to half the box. A bin holds its lower edge.
    other : array_like, shape (points, 3), optional
        With it, a pair is of one point from each set. Without, each pair counts twice, as it does
        in Corrfunc, and no point pairs with itself.
    pimax : float, optional
        With it, separations are across the line of sight, of pairs closer than this along it.
    mu_bins : int, optional
        With it, the counts are split into equal bins of the cosine to the line of sight, 0 to 1.

    Returns
    -------
    ndarray of int, shape (bins,) or (bins, mu_bins)
        The counts.

    Raises
    ------
    InputError
        If an argument is out of range, or the positions don't span the box. It is a ``ValueError``.

    Examples
    --------
    >>> from emuherd_worker import galaxies
    >>> galaxies.count_pairs([[0.1, 5, 5], [9.9, 5, 5], [5, 5, 5]], 10, [0, 1, 5])
    array([2, 4])
    """
    with as_input_error("Pairs can't be counted"):
        bins = _Separations(box=box, edges=edges, pimax=pimax, mu_bins=mu_bins)
    given = {"position": position} | ({} if other is None else {"other": other})
    sets = [wrapped(points, bins.box, name, whole=False) for name, points in given.items()]
    depth = bins.pimax or bins.edges[-1]
    side = pairs.columns_per_side(len(sets[-1]), bins.box, bins.edges[-1], depth)
    first, *second = (pairs.in_columns(points, bins.box, side, depth) for points in sets)
    counts = pairs.count_pairs(
        first, next(iter(second), None), np.array(bins.edges), bins.pimax or 0, bins.mu_bins or 1
    )
    return (1 if second else 2) * (counts if bins.mu_bins else counts[:, 0])


def correlation_functions(
    galaxies: Galaxies, edges: ArrayLike, *, pimax: float = 60.0
) -> dict[str, Array]:
    """Measure xi and wp in real space, and the monopole and quadrupole of xi in redshift space.

    Each is a mean over the box's three axes as lines of sight.

    Parameters
    ----------
    galaxies : Galaxies
        Two or more.
    edges : array_like, shape (bins + 1,)
        Rising separations in Mpc, to half the box.
    pimax : float, default 60
        wp integrates the real-space xi over this many Mpc each way.

    Returns
    -------
    dict of str to ndarray, each of shape (bins,)
        ``xi``, ``wp`` in Mpc, ``xi0`` and ``xi2``, as means over each bin. ``r`` is the separation
        at which a function that falls as 1/r^2 has that mean, and so where to ask an emulator.

    Raises
    ------
    InputError
        If an argument is out of range. It is a ``ValueError``.

    Examples
    --------
    Random points don't cluster:

    >>> import numpy as np
    >>> from emuherd_worker import galaxies
    >>> position = np.random.default_rng(0).uniform(0, 300, (20_000, 3))
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> mock = galaxies.Galaxies(position, 0 * position, box=300, z=0.55, cosmo=cosmo)
    >>> print(abs(galaxies.correlation_functions(mock, [10, 20, 30])["xi"]).max() < 0.01)
    True
    """
    tracers, per_pair = _as_tracers(galaxies)
    with as_input_error("Correlations can't be measured"):
        checked = _Separations(box=galaxies.box, edges=edges, pimax=pimax)
    bins = correlation.SeparationBins(np.array(checked.edges), checked.pimax or 0)
    values = bins.correlations(per_pair * bins.count([tracers], galaxies.box)[0, 0])
    return {"r": bins.r, **dict(zip(correlation.STATISTICS, values, strict=True))}


def power_spectra(galaxies: Galaxies, edges: ArrayLike) -> dict[str, Array]:
    """Measure P(k) in real space, and its monopole and quadrupole in redshift space.

    Shot noise is taken out. The multipoles are means over the box's three axes as lines of sight.
    The quadrupole is <P L2> / <L2^2> over a bin's modes. The usual 5 <P L2> is the limit of that
    for many modes, and is off by some percent for a few hundred.

    Parameters
    ----------
    galaxies : Galaxies
        Two or more.
    edges : array_like, shape (bins + 1,)
        Rising wavenumbers in 1/Mpc, up to 256 times the box's fundamental one, 2 pi / box.

    Returns
    -------
    dict of str to ndarray, each of shape (bins,)
        ``galaxy_pk``, ``pk0`` and ``pk2`` in Mpc^3, as means over each bin's modes. ``k`` is their
        mean wavenumber, and ``modes`` their number, in which k and -k count as two.

    Raises
    ------
    InputError
        If an argument is out of range, or a bin holds too few modes. It is a ``ValueError``.

    Examples
    --------
    Random points have only shot noise, which would be 1,350 Mpc^3 here:

    >>> import numpy as np
    >>> from emuherd_worker import galaxies
    >>> position = np.random.default_rng(0).uniform(0, 300, (20_000, 3))
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> mock = galaxies.Galaxies(position, 0 * position, box=300, z=0.55, cosmo=cosmo)
    >>> print(abs(galaxies.power_spectra(mock, [0.2, 0.4])["galaxy_pk"][0]) < 50)
    True
    """
    tracers, per_pair = _as_tracers(galaxies)
    error, fundamental = "Spectra can't be measured", 2 * np.pi / galaxies.box
    with as_input_error(error):
        bins = np.array(_Bins(box=galaxies.box, edges=edges).edges)
    if bins[-1] > (highest := _MAX_MODES / 2 * fundamental):
        raise InputError(
            f"{error}: in this box k may reach {highest:.4g}/Mpc; end the edges there."
        )
    shells = power.Shells(galaxies.box, bins)
    if len(shells.k) < len(bins) - 1 or shells.weights.min() < 1e-9:
        raise InputError(
            f"{error}: a bin holds too few of the box's modes; let each end above, and be as wide "
            f"as, {fundamental:.3g}/Mpc."
        )
    values = per_pair * shells.sums([tracers])[0, 0] / shells.weights
    return {
        "k": shells.k,
        "modes": 2 * shells.modes,
        **dict(zip(power.STATISTICS, values, strict=True)),
    }


def _as_tracers(galaxies: Galaxies) -> tuple[correlation.Tracers, float]:
    """The galaxies as one set, and the box's volume over their number of ordered pairs."""
    if not isinstance(galaxies, Galaxies):
        raise InputError("Give what populate returns, or emuherd_worker.galaxies.Galaxies.")
    if (count := len(galaxies)) < 2:
        raise InputError(f"Clustering needs two or more galaxies, and there are {count}.")
    tracers = correlation.Tracers(galaxies.position, galaxies.mpc_per_km_s * galaxies.velocity)
    return tracers, galaxies.box**3 / (count * (count - 1))
