"""Join a point's boxes, and give the mean clustering of any HOD with its sample variance."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.interpolate import make_interp_spline

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.physics import mass_functions
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd.physics.growth import growth
from emuherd_worker.galaxies.correlation import Tracers
from emuherd_worker.galaxies.long_waves import missing_correlations
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.power import ListedPairs
from emuherd_worker.galaxies.satellites import draw_satellites
from emuherd_worker.galaxies.tabulation import Scales, between_halos, class_edges
from emuherd_worker.halos import abundance
from emuherd_worker.halos.concentration import median_c200m
from emuherd_worker.halos.host_catalogue import Hosts, radius_200m, virial_dispersion
from emuherd_worker.halos.hosts import OVERDENSITY

#: Integrals over mass take these nodes, 0.01 dex apart. No class's edge is among them.
_MASSES = 10 ** np.arange(10.505, 16, 0.01)
_STEP = 0.01 * np.log(10)
#: The pairs within a halo are drawn at these masses, so many at each.
_PROFILE_MASSES, _PROFILE_PAIRS = 10 ** np.arange(11.5, 16.1, 0.125), 40_000
#: The dispersion's ratio to the virial one is taken from this many of a box's heaviest halos.
_HEAVIEST = 300
_FEWEST_HOSTS = 100


class Expectation:
    """The clustering that the boxes' halos give on average, over all draws of galaxies.

    The abundance of halos is a smooth fit to the boxes' counts. That takes out much of the noise of
    the few heaviest, and reaches below the lightest, whose galaxies cluster as the lightest class.
    Errors are by jackknife: each array here has a row for all boxes, and one without each in turn.
    """

    def __init__(self, boxes: Sequence[Hosts], scales: Scales) -> None:
        if (fewest := min(map(len, boxes))) < _FEWEST_HOSTS:
            raise InputError(f"a box has only {fewest} hosts; make it larger or finer")
        self._scales, self._edges, first = scales, class_edges(boxes), boxes[0]
        kept = np.ones((1, len(boxes)), dtype=bool)
        kept = np.vstack([kept, ~np.eye(len(boxes), dtype=bool)]) if len(boxes) > 1 else kept
        tables = [
            between_halos(hosts, self._edges, scales, np.random.default_rng(number))
            for number, hosts in enumerate(boxes)
        ]
        self._between = np.tensordot(kept / kept.sum(axis=1, keepdims=True), tables, 1)
        self._abundance = _STEP * np.array(
            [_abundance([*compress(boxes, row)], scales.linear) for row in kept]
        )
        self._within = _within_halos(boxes, scales)
        self._f = growth(first.cosmo, np.array([1 / (1 + first.z)])).f[0]
        missing = missing_correlations(scales.bins.r, scales.bins.pimax, first.box, *scales.linear)
        self._long_waves = scales.flat(missing, np.zeros((3, 3, len(scales.k))))

    def __call__(self, hod: Hod) -> dict[str, tuple[Array, Array]]:
        """Each statistic and its errors, whose squares add up along a last axis."""
        each = hod.satellites(_MASSES)
        centrals = self._abundance * hod.centrals(_MASSES)
        satellites, starts = centrals * each, _MASSES.searchsorted(self._edges[:-1])
        shares = np.hstack([np.add.reduceat(n, starts, axis=1) for n in (centrals, satellites)])
        density = shares.sum(axis=1, keepdims=True)
        shares /= density
        between = np.einsum("ja,jb,jabs->js", shares, shares, self._between, optimize=True)
        bias = np.sqrt(between[:, -1].clip(0))
        kaiser = np.column_stack([bias**2, bias * self._f, np.full_like(bias, self._f**2)])
        within = 2 * satellites @ self._within[0] + (satellites * each) @ self._within[1]
        total = between[:, :-1] + kaiser @ self._long_waves + within / density**2
        estimates = {"number_density": density[:, 0], **self._scales.by_name(total)}
        return {name: (rows[0], _jackknife(rows[1:])) for name, rows in estimates.items()}


def _jackknife(rows: Array) -> Array:
    count = max(len(rows), 1)
    return np.moveaxis(rows - rows.sum(axis=0) / count, 0, -1) * np.sqrt((count - 1) / count)


def _abundance(boxes: Sequence[Hosts], linear: Array) -> Array:
    """dn/dlnM at the nodes, from the counts of the masses at which every box is complete."""
    cosmo, side, z = boxes[0].cosmo, boxes[0].box, np.array([boxes[0].z])
    mass = np.geomspace(max(hosts.complete_mass or 0 for hosts in boxes), 9e15, 60)
    above = (np.concatenate([hosts.mass for hosts in boxes]) >= mass[:, None]).sum(axis=1)
    counts = abundance.HaloCounts(side, len(boxes) * side**3, mass, z, above[:, None])

    def despali(mass: Array, z: Array, side: float) -> tuple[Array, Array]:
        k = mass_functions.wavenumbers_in_box(linear[0], side, 1000)
        power = np.exp(np.interp(np.log(k), *np.log(linear)))[:, None]
        variance, log_scale = mass_functions.variances(mass, k, power, omega_cb(cosmo))
        cold = cold_fraction(cosmo, 1 / (1 + z))
        log_f = mass_functions.despali(variance, cold, np.array(OVERDENSITY))
        return log_f + log_scale, mass_functions.COLLAPSE_THRESHOLD / np.sqrt(variance)

    return abundance.smooth([counts], despali, _MASSES, z)[0][:, 0]


def _within_halos(boxes: Sequence[Hosts], scales: Scales) -> Array:
    """What one pair in a halo adds to the statistics, times n^2, as (2, nodes of mass, statistics).

    The first kind of pair is of a central and a satellite, and the second of two satellites.
    """
    cosmo, z, listed = boxes[0].cosmo, boxes[0].z, ListedPairs(scales.k)
    ratios = [
        (each.dispersion / virial_dispersion(each.mass, cosmo, z))[:_HEAVIEST] for each in boxes
    ]
    spread = np.mean(np.concatenate(ratios)) * boxes[0].mpc_per_km_s
    halos = zip(
        radius_200m(_PROFILE_MASSES, cosmo),
        median_c200m(_PROFILE_MASSES, cosmo, z, *scales.linear),
        spread * virial_dispersion(_PROFILE_MASSES, cosmo, z),
        strict=True,
    )
    tables, generator = [], np.random.default_rng(0)
    for halo in halos:
        radius, concentration, dispersion = np.outer(halo, np.ones(_PROFILE_PAIRS))
        one = np.array(draw_satellites(radius, concentration, dispersion, generator))
        kinds = Tracers(*one), Tracers(*(one - np.roll(one, 1, axis=1)))
        at_r = scales.bins.excess(np.array([scales.bins.count_listed(pairs) for pairs in kinds]))
        tables.append(scales.flat(at_r, np.array([listed(pairs) for pairs in kinds])))
    nodes = np.log(_MASSES.clip(_PROFILE_MASSES[0]))
    at_nodes = make_interp_spline(np.log(_PROFILE_MASSES), tables, k=1)(nodes)
    return np.moveaxis(at_nodes, 1, 0) / _PROFILE_PAIRS
