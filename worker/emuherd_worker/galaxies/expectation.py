"""Join a point's boxes, and give the mean clustering of any HOD with its sample variance."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
from scipy.interpolate import make_interp_spline

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.physics import mass_functions
from emuherd.physics.background import cold_fraction, omega_cb
from emuherd.physics.growth import growth
from emuherd_worker.galaxies.correlation import Tracers
from emuherd_worker.galaxies.long_waves import missing_correlations
from emuherd_worker.galaxies.mocks import MOST_MADE_UP
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.power import ListedPairs
from emuherd_worker.galaxies.satellites import draw_satellites
from emuherd_worker.galaxies.tabulation import Scales, between_halos, class_edges
from emuherd_worker.halos import abundance
from emuherd_worker.halos.concentration import median_c200m
from emuherd_worker.halos.host_catalogue import HostHalos, radius_200m, virial_dispersion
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
    the few heaviest, and reaches below the lightest. Halos of any mass cluster as their class does,
    times the ratio of their biases.

    Errors are by jackknife over `phases`, which numbers each box's draw of them. So each array here
    has a row for all boxes, and one without each draw in turn.
    """

    def __init__(
        self, boxes: Sequence[HostHalos], scales: Scales, phases: Sequence[int] = (0,)
    ) -> None:
        if (fewest := min(map(len, boxes))) < _FEWEST_HOSTS:
            raise InputError(f"a box has only {fewest} host halos; make it larger or finer")
        first, edges = boxes[0], class_edges(boxes)
        self._scales, self._starts = scales, _MASSES.searchsorted(edges[:-1])
        kept = np.not_equal.outer([-1, *np.unique(phases)], phases)
        kept = kept[kept.any(axis=1)]
        means = partial(np.tensordot, kept / kept.sum(axis=1, keepdims=True), axes=1)
        seeded = [(hosts, np.random.default_rng(number)) for number, hosts in enumerate(boxes)]
        self._within = means([_within_halos(hosts, scales, rng) for hosts, rng in seeded])
        self._between = means([between_halos(hosts, edges, scales, rng) for hosts, rng in seeded])
        fit = partial(_despali, first.cosmo, scales.linear)
        self._abundance = _STEP * np.array([_abundance([*compress(boxes, k)], fit) for k in kept])

        mass = np.concatenate([hosts.mass for hosts in boxes])
        bias = mass_functions.tinker_bias(fit(_MASSES, np.array([first.z]), np.inf)[1][:, 0])
        of_halos, classes = np.interp(mass, _MASSES, bias), np.digitize(mass, edges) - 1
        of_classes = np.bincount(classes, of_halos) / np.bincount(classes)
        self._bias_ratios = bias / of_classes[np.digitize(_MASSES, edges) - 1]
        self._lightest = mass.min()
        self._f = growth(first.cosmo, np.array([1 / (1 + first.z)])).f[0]
        missing = missing_correlations(scales.bins.r, scales.bins.pimax, first.box, *scales.linear)
        self._long_waves = scales.flat(missing, np.zeros((3, 3, len(scales.k))))

    def __call__(self, hod: Hod) -> dict[str, tuple[Array, Array]]:
        """Each statistic and its errors, whose squares add up along a last axis."""
        each = hod.satellites(_MASSES)
        centrals = self._abundance * hod.centrals(_MASSES)
        satellites = centrals * each
        density = (centrals + satellites).sum(axis=1, keepdims=True)
        unresolved = (centrals + satellites)[0, self._lightest > _MASSES].sum() / density[0, 0]
        if unresolved > MOST_MADE_UP:
            raise InputError(
                f"{unresolved:.0%} of an HOD's galaxies belong to halos under {self._lightest:.2g} "
                "solar masses, which the boxes lack; raise log_mmin, or use finer boxes"
            )
        by_mass = np.stack([centrals, satellites], axis=1) * self._bias_ratios
        shares = np.add.reduceat(by_mass, self._starts, axis=2).reshape(len(density), -1) / density
        between = np.einsum("ja,jb,jabs->js", shares, shares, self._between, optimize=True)
        bias = np.sqrt(between[:, -1].clip(0))
        kaiser = np.column_stack([bias**2, bias * self._f, np.full_like(bias, self._f**2)])
        within = np.einsum("ajm,jams->js", [2 * satellites, satellites * each], self._within)
        total = between[:, :-1] + kaiser @ self._long_waves + within / density**2
        estimates = {"number_density": density[:, 0], **self._scales.by_name(total)}
        return {name: (rows[0], _jackknife(rows[1:])) for name, rows in estimates.items()}


def _jackknife(rows: Array) -> Array:
    count = max(len(rows), 1)
    return np.moveaxis(rows - rows.sum(axis=0) / count, 0, -1) * np.sqrt((count - 1) / count)


def _despali(
    cosmo: Values, linear: Array, mass: Array, z: Array, side: float
) -> tuple[Array, Array]:
    """The published ln dn/dlnM and the peak height in a box of this side, each as (mass, 1)."""
    k = mass_functions.wavenumbers_in_box(linear[0], side, 1000)
    power = np.exp(np.interp(np.log(k), *np.log(linear)))[:, None]
    variance, log_scale = mass_functions.variances(mass, k, power, omega_cb(cosmo))
    log_f = mass_functions.despali(
        variance, cold_fraction(cosmo, 1 / (1 + z)), np.array(OVERDENSITY)
    )
    return log_f + log_scale, mass_functions.COLLAPSE_THRESHOLD / np.sqrt(variance)


def _abundance(boxes: Sequence[HostHalos], fit: abundance.Reference) -> Array:
    """dn/dlnM at the nodes, from the counts of the masses at which every box is complete."""
    side, z = boxes[0].box, np.array([boxes[0].z])
    mass = np.geomspace(max(hosts.complete_mass or 0 for hosts in boxes), 9e15, 60)
    above = (np.concatenate([hosts.mass for hosts in boxes]) >= mass[:, None]).sum(axis=1)
    counts = abundance.HaloCounts(side, len(boxes) * side**3, mass, z, above[:, None])
    return abundance.smooth([counts], fit, _MASSES, z)[0][:, 0]


def _within_halos(hosts: HostHalos, scales: Scales, generator: np.random.Generator) -> Array:
    """What one pair in a halo adds to the statistics, times n^2, as (2, nodes of mass, statistics).

    The first kind of pair is of a central and a satellite, and the second of two satellites.
    """
    cosmo, z, listed = hosts.cosmo, hosts.z, ListedPairs(scales.k)
    ratios = hosts.dispersion / virial_dispersion(hosts.mass, cosmo, z)
    spread = ratios[:_HEAVIEST].mean() * hosts.mpc_per_km_s
    halos = zip(
        radius_200m(_PROFILE_MASSES, cosmo),
        median_c200m(_PROFILE_MASSES, cosmo, z, *scales.linear),
        spread * virial_dispersion(_PROFILE_MASSES, cosmo, z),
        strict=True,
    )
    tables = []
    for halo in halos:
        radius, concentration, dispersion = np.outer(halo, np.ones(_PROFILE_PAIRS))
        one = np.array(draw_satellites(radius, concentration, dispersion, generator))
        kinds = Tracers(*one), Tracers(*(one - np.roll(one, 1, axis=1)))
        at_r = scales.bins.excess(np.array([scales.bins.count_listed(pairs) for pairs in kinds]))
        tables.append(scales.flat(at_r, np.array([listed(pairs) for pairs in kinds])))
    nodes = np.log(_MASSES.clip(_PROFILE_MASSES[0]))
    at_nodes = make_interp_spline(np.log(_PROFILE_MASSES), tables, k=1)(nodes)
    return np.moveaxis(at_nodes, 1, 0) / _PROFILE_PAIRS
