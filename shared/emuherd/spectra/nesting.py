"""Join the spectra of nested boxes, each of which is finer and smaller than the one before.

A box's *twin* has its phases, and the resolution of the box before. So the twin's difference from
that box is the small box's sample variance and its lack of long waves, and the finer run is
corrected by it. It is a difference and not a ratio, because the coarse runs' shot noise adds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.simulations.boxes import MIN_HARMONIC

#: The wavenumbers at which boxes are joined, in 1/Mpc.
_STEP = 0.2
BANDS = 0.02 * np.exp(_STEP * np.arange(31))

#: A band's width in ln k. At low k it widens to a width in 1/Mpc, to hold enough modes.
_WIDTH, _LOW_K_WIDTH, _WIDEST = 0.13, 0.018, 0.5
#: Beyond this k times its particles' spacing, a twin says nothing of the sample variance.
_TWIN_REACH = 6.0
#: Nor does it once its lattice shows. That is where the square of that product, times the shot
#: noise over the power, passes this.
_LATTICE_SHOWS = 25.0
#: From there that variance falls as k to minus this power, as ever lighter halos set the power.
_FADING = 0.7
#: However far a twin is from the box before, this share of the finer run's power is left.
_LEAST_KEPT = 0.1


@dataclass(frozen=True)
class FinerBox:
    """A box's power and its twin's in the `BANDS`, as (bands, redshifts) in the joining's unit.

    Attributes
    ----------
    side, twin_spacing
        The side of the box, and the spacing of the twin's particles, in Mpc.
    """

    power: Array
    twin: Array
    side: float
    twin_spacing: float


def in_bands(k: Array, values: Array) -> Array:
    """Smooth positive values in shells, of shape (shells, ...), to the `BANDS`.

    Each is a weighted parabola in the logarithms. Beyond the shells, the ends' values go on.
    """
    centres = BANDS.clip(k[0], k[-1])
    widths = np.clip(np.maximum(_LOW_K_WIDTH, k[0]) / centres, _WIDTH, _WIDEST)
    offsets = np.log(k / centres[:, None]) / widths[:, None]
    # Shells count by their volumes. Folded ones have fewer modes, and a step in the weights would
    # bend the parabolas of one box and not those of the next.
    roots = k * np.sqrt(np.gradient(k)) * np.exp(-(offsets**2) / 4)
    weights = np.linalg.pinv(roots[..., None] * offsets[..., None] ** np.arange(3))[:, 0] * roots
    return np.exp(np.tensordot(weights, np.log(values), 1))


def join_boxes(largest: Array, finer: Sequence[FinerBox], unit: Array) -> Array:
    """Return the largest box's power, of shape (bands, redshifts), at the last one's resolution.

    All powers are multiples of `unit`, a smooth spectrum in Mpc^3.
    """
    power = largest
    for box in finer:
        first = int(BANDS.searchsorted(MIN_HARMONIC * 2 * np.pi / box.side))
        missing = (power - box.twin) / np.minimum(box.power, box.twin)
        # Where the twin is mostly shot noise, the band before says more than it does.
        x = BANDS[:, None] * box.twin_spacing
        lattice = x * x * box.twin_spacing**3 / (box.power * unit) / _LATTICE_SHOWS
        trust = np.minimum(box.power / box.twin, 1) ** 2 / (1 + (x / _TWIN_REACH) ** 8 + lattice**4)
        carried = np.zeros(())
        for band in range(first, len(BANDS)):
            missing[band] = carried + trust[band] * (missing[band] - carried)
            carried = missing[band] * np.exp(-_FADING * _STEP)
        gain = box.power * np.maximum(1 + missing, _LEAST_KEPT) / power
        # On scales too long for the box, the resolution's effect vanishes as k^2.
        gain[:first] = gain[first] ** (BANDS[:first, None] / BANDS[first]) ** 2
        power = power * gain
    return power
