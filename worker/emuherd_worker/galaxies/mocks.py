"""Draw a catalogue of galaxies on halos."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.errors import InputError
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.satellites import draw_satellites
from emuherd_worker.halos.host_catalogue import HostHalos, Objects

MAX_GALAXIES = 10**8
#: Well below the cut-off, dn/dlnM goes as the mass to minus this power.
_SLOPE = 0.9
#: The share of the centrals that may be lost without a word, and that may be made up.
_MOST_LOST, MOST_MADE_UP = 0.02, 1 / 3
#: Halos that span less than this factor in mass are no sample of a mass function.
_LEAST_SPAN = 4


@dataclass(frozen=True, eq=False)
class Galaxies(Objects):
    """Galaxies in a periodic box. `populate` gives them, or make one of your own to measure.

    Parameters
    ----------
    position : array_like, shape (galaxies, 3)
        Comoving positions in real space, in Mpc without h.
    velocity : array_like, shape (galaxies, 3)
        Peculiar velocities in km/s.
    box, z, cosmo
        As for `emuherd_worker.halos.HostHalos`.
    host : ndarray of int, optional
        The index of each galaxy's halo.
    is_central : ndarray of bool, optional
        Whether each is its halo's central galaxy.

    Raises
    ------
    InputError
        If an array has another shape, or the positions don't span the box. It is a ``ValueError``.

    Examples
    --------
    >>> from emuherd_worker.galaxies import Galaxies
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.7, w0=-1, wa=0)
    >>> galaxy = Galaxies([[5, 5, 5]], [[0, 0, 700]], box=100, z=0, cosmo=cosmo)
    >>> galaxy.in_redshift_space().round(3).tolist()
    [[5.0, 5.0, 15.0]]
    """

    _: KW_ONLY
    host: Array | None = None
    is_central: Mask | None = None

    @property
    def number_density(self) -> float:
        """Their number in 1 Mpc^3."""
        return len(self) / self.box**3

    def in_redshift_space(self, axis: int = 2) -> Array:
        """Their positions as seen from far away along one axis.

        Parameters
        ----------
        axis : {0, 1, 2}, default 2
            The line of sight.

        Returns
        -------
        ndarray, shape (galaxies, 3)
            Comoving Mpc, in the box.
        """
        if axis not in (0, 1, 2):
            raise InputError("The axis is 0, 1 or 2, for x, y or z.")
        moved = self.position.copy()
        moved[:, axis] += self.mpc_per_km_s * self.velocity[:, axis]
        return moved % self.box % self.box


def draw_galaxies(hosts: HostHalos, hod: Hod, generator: np.random.Generator) -> Galaxies:
    """Draw the centrals, and then their satellites."""
    central = np.flatnonzero(generator.random(len(hosts)) < _central_chances(hosts, hod))
    means = hod.satellites(hosts.mass[central])
    if means.sum() > MAX_GALAXIES:
        raise InputError(
            f"This HOD gives {means.sum():.2g} satellites, over {MAX_GALAXIES:.0e}; raise log_m1."
        )
    host = np.repeat(central, generator.poisson(means))
    offset, motion = draw_satellites(
        hosts.radius[host], hosts.concentration[host], hosts.dispersion[host], generator
    )
    position = np.concatenate([hosts.position[central], hosts.position[host] + offset])
    return Galaxies(
        position % hosts.box,
        np.concatenate([hosts.velocity[central], hosts.velocity[host] + motion]),
        box=hosts.box,
        z=hosts.z,
        cosmo=hosts.cosmo,
        host=np.concatenate([central, host]),
        is_central=np.arange(len(position)) < len(central),
    )


def _central_chances(hosts: HostHalos, hod: Hod) -> Array:
    """Each halo's chance of a central. The lightest also take those of halos that are missing."""
    chances, limit = hod.centrals(hosts.mass), hosts.complete_mass
    if limit == 0 or not len(hosts):
        return chances
    if limit is None and hosts.mass.max() < _LEAST_SPAN * hosts.mass.min():
        return chances
    limit = max(limit or 0, hosts.mass.min())
    light, incomplete = hosts.mass < 2 * limit, hosts.mass < limit
    edges = np.geomspace(limit / 1e4, limit, 401)
    halos = (light & ~incomplete).sum() * -np.diff((edges / limit) ** -_SLOPE) / (1 - 2**-_SLOPE)
    missing = halos @ hod.centrals(np.sqrt(edges[1:] * edges[:-1])) - chances[incomplete].sum()
    share, room = missing / (missing + chances.sum() or 1), light * (1 - chances)
    if (hosts.complete_mass is None and share <= _MOST_LOST) or missing <= 0:
        return chances
    if hosts.complete_mass is None or share > MOST_MADE_UP or missing > room.sum():
        way_out = (
            "give the hosts a complete_mass to have those made up, or 0 to do without them"
            if hosts.complete_mass is None
            else "raise log_mmin, or use halos of a finer run"
        )
        raise InputError(
            f"About {share:.0%} of this HOD's centrals belong to halos under {limit:.2g} solar "
            f"masses, which are missing; {way_out}."
        )
    return chances + missing * room / room.sum()
