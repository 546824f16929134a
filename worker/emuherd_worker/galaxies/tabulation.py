"""The mean clustering of any HOD, from pairs that are counted once (Zheng and Guo 2016).

Halos are sorted into classes by mass. Each class has a set of centrals, which are the halos, and a
set of satellites that are drawn around them. An HOD only weights the sets, so the clustering of
galaxies in different halos is a quadratic form in those weights, with no noise from drawing
galaxies. Pairs within one halo need no simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from emuherd.arrays import Array, Mask
from emuherd_worker.galaxies import correlation, power
from emuherd_worker.galaxies.correlation import SeparationBins, Tracers
from emuherd_worker.galaxies.power import ListedPairs, Shells
from emuherd_worker.galaxies.satellites import draw_satellites
from emuherd_worker.halos.host_catalogue import HostHalos

#: A class is 0.1 dex wide, or wider where a box would else have too few halos in it.
_CLASS_WIDTH, _FEWEST_IN_CLASS = 0.1, 8
#: A class has about so many satellites, but from 1 to `_MOST_A_HALO` for each halo.
_SATELLITES, _MOST_A_HALO = 1500, 40
#: The spectrum is averaged in a Gaussian window of this width in ln k, or of this many times the
#: box's fundamental wavenumber where that is more.
_WINDOW, _LEAST_WINDOW = 0.08, 0.4
#: Motions smear the baryon wiggles by about this many Mpc.
_WIGGLE_DAMPING = 7.0
#: The bias is measured up to this k, in 1/Mpc, or else in the first shell.
_LINEAR_K = 0.08


@dataclass(frozen=True, eq=False)
class Scales:
    """Where clustering is wanted, with the linear spectrum as rows of k and P.

    A flat array of statistics holds each of `correlation.STATISTICS` at r, and then each of
    `power.STATISTICS` at k.
    """

    bins: SeparationBins
    k: Array
    box: float
    linear: Array

    @cached_property
    def shells(self) -> Shells:
        step = 2 * np.pi / self.box / 4
        return Shells(self.box, np.arange(step / 2, (1 + 2.5 * _WINDOW) * self.k[-1], step))

    def flat(self, at_r: Array, at_k: Array) -> Array:
        """Join the last two axes of both."""
        return np.concatenate([x.reshape(*x.shape[:-2], -1) for x in (at_r, at_k)], axis=-1)

    def by_name(self, flat: Array) -> dict[str, Array]:
        """Split flat statistics along their last axis."""
        sizes = [len(self.bins.r)] * len(correlation.STATISTICS) + [len(self.k)] * len(
            power.STATISTICS
        )
        parts = np.split(flat, np.cumsum(sizes)[:-1], axis=-1)
        return dict(zip((*correlation.STATISTICS, *power.STATISTICS), parts, strict=True))

    def at_nodes(self, sums: Array) -> Array:
        """From sums in the shells to spectra at k, with the wiggles that no box resolves."""
        k, nodes = self.shells.k, self.k[:, None]
        widths = np.maximum(_WINDOW, _LEAST_WINDOW * 2 * np.pi / self.box / nodes)
        window = np.exp(-((np.log(k / nodes) / widths) ** 2) / 2) / k**3
        ratios = (sums / self._template(k)) @ window.T / (self.shells.weights @ window.T)
        return ratios * self._template(self.k)

    def over_linear(self, sums: Array) -> Array:
        """From sums in the shells to the squared bias."""
        long = self.shells.k <= max(_LINEAR_K, self.shells.k[0])
        return (
            sums[..., 0, long].sum(-1)
            / (self.shells.modes * self._template(self.shells.k))[long].sum()
        )

    def _template(self, k: Array) -> Array:
        low, high = np.log(self.linear[0, [0, -1]])
        log_k = np.arange(low, high, 0.01)
        exact = np.interp(log_k, *np.log(self.linear))
        smooth = gaussian_filter1d(exact, 0.25 / 0.01, mode="nearest")
        kept = np.exp(-((np.exp(log_k) * _WIGGLE_DAMPING) ** 2) / 2)
        return np.exp(np.interp(np.log(k), log_k, smooth + kept * (exact - smooth)))


def class_edges(boxes: Sequence[HostHalos]) -> Array:
    """Return the masses that part the classes, from 0 to infinity."""
    masses = [np.sort(hosts.mass) for hosts in boxes]
    edges, lightest = [np.inf], max(mass[0] for mass in masses)
    for edge in 10 ** np.arange(16, np.log10(lightest) + _CLASS_WIDTH / 2, -_CLASS_WIDTH):
        counts = np.array([np.diff(mass.searchsorted([0, edge, edges[-1]])) for mass in masses])
        if counts.min() >= _FEWEST_IN_CLASS:
            edges.append(edge)
    return np.array([0, *edges[::-1]])


def between_halos(
    hosts: HostHalos, edges: Array, scales: Scales, generator: np.random.Generator
) -> Array:
    """Tabulate the clustering of every two sets in one box, without the pairs within a halo.

    The shape is (sets, sets, statistics): all centrals' sets come first, and the flat statistics
    are followed by the squared bias.
    """
    classes = [(hosts.mass >= low) & (hosts.mass < high) for low, high in pairwise(edges)]
    halos = np.array([hosts.position, hosts.velocity * hosts.mpc_per_km_s])
    offsets = [_satellite_offsets(hosts, chosen, generator) for chosen in classes]
    centrals = [Tracers(*halos[:, chosen]) for chosen in classes]
    satellites = [
        Tracers(*(halos[:, chosen, None] + offset).reshape(2, -1, 3))
        for chosen, offset in zip(classes, offsets, strict=True)
    ]
    sets, listed = centrals + satellites, ListedPairs(scales.shells.k)
    counts, sums = scales.bins.count(sets, hosts.box), scales.shells.sums(sets)
    sizes = np.array([len(each.position) for each in sets], dtype=float)
    pairs = np.outer(sizes, sizes)
    for central, offset in enumerate(offsets):
        satellite, count = central + len(classes), offset.shape[1]
        first, second = np.triu_indices(offset.shape[2], 1)
        to_central = Tracers(*offset.reshape(2, -1, 3))
        mutual = Tracers(*(offset[:, :, first] - offset[:, :, second]).reshape(2, -1, 3))
        for own, other, within in (
            (central, satellite, to_central),
            (satellite, satellite, mutual),
        ):
            same_halo = scales.bins.count_listed(within), listed(within) * scales.shells.weights
            for at in ((own, other), (other, own)):
                counts[at] -= same_halo[0]
                sums[at] -= same_halo[1]
        pairs[np.ix_([central, satellite], [central, satellite])] *= 1 - 1 / count
    per_pair = (hosts.box**3 / pairs)[..., None, None]
    sums *= per_pair
    flat = scales.flat(scales.bins.correlations(counts * per_pair), scales.at_nodes(sums))
    return np.dstack([flat, scales.over_linear(sums)])


def _satellite_offsets(hosts: HostHalos, chosen: Mask, generator: np.random.Generator) -> Array:
    """Offsets in position and in redshift space, as (2, halos, satellites of each, 3)."""
    count = int(np.clip(_SATELLITES // chosen.sum(), 1, _MOST_A_HALO))
    host = np.flatnonzero(chosen).repeat(count)
    offset, motion = draw_satellites(
        hosts.radius[host], hosts.concentration[host], hosts.dispersion[host], generator
    )
    return np.reshape([offset, motion * hosts.mpc_per_km_s], (2, -1, count, 3))
