"""What summarises a map: band powers, the one-point distribution, its skewness, and peak counts."""

from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.sky.healpix import Sphere

#: The edges of the bins in the map's value over its standard deviation.
VALUE_EDGES, PEAK_EDGES = np.arange(-2.5, 4.1, 0.5), np.arange(-0.5, 5.1, 0.5)
_SQUARE_DEGREES = 4 * np.pi * np.degrees(1) ** 2
_PIXELS_AT_ONCE = 2**18


class OnePoint(NamedTuple):
    """The statistics of a smoothed map's values, in units of its standard deviation.

    Attributes
    ----------
    pdf
        The probability density in each bin of `VALUE_EDGES`.
    peaks
        Local maxima in a square degree and a unit of height, in each bin of `PEAK_EDGES`.
    """

    skewness: Array
    pdf: Array
    peaks: Array


def band_edges(lowest: float, highest: float) -> Array:
    """Return whole multipoles about 40% apart. A band runs from one to just below the next."""
    count = max(2, round(np.log(highest / lowest) / 0.35))
    return np.unique(np.geomspace(lowest, highest, count + 1).round().astype(int))


def in_bands(spectrum: Array, edges: Array) -> Array:
    """Return the mean of a spectrum that starts at ell = 0 over all modes of each band."""
    modes = 2 * np.arange(edges[-1]) + 1
    weighted = spectrum[: edges[-1]] * modes
    return np.add.reduceat(weighted, edges[:-1]) / np.add.reduceat(modes, edges[:-1])


def band_powers(sphere: Sphere, alm: Array, other: Array, edges: Array) -> Array:
    """Return two maps' cross spectrum in bands, without the pixels' window."""
    window = sphere.pixel_window(np.arange(sphere.lmax + 1))
    return in_bands(sphere.spectrum(alm, other) / window, edges)


def one_point(sphere: Sphere, alm: Array, fwhm: float) -> OnePoint:
    """Smooth a map with a Gaussian whose full width is in arcminutes, and measure its values."""
    width = np.radians(fwhm / 60) / np.sqrt(8 * np.log(2))
    beam = np.exp(-sphere.ell * (sphere.ell + 1) * width**2 / 2)
    values = sphere.synthesise(alm * beam)
    values -= values.mean()
    values /= values.std()
    shares = np.histogram(values, VALUE_EDGES)[0] / sphere.pixels
    peaks = np.histogram(_peak_heights(sphere, values), PEAK_EDGES)[0] / _SQUARE_DEGREES
    skewness = np.asarray(np.mean(values * values * values))
    return OnePoint(skewness, shares / np.diff(VALUE_EDGES), peaks / np.diff(PEAK_EDGES))


def _peak_heights(sphere: Sphere, values: Array) -> Array:
    """Return the values of the pixels that are above all their neighbours."""
    padded = np.append(values, -np.inf)  # A missing neighbour has the index -1.
    candidates, heights = np.flatnonzero(values >= PEAK_EDGES[0]), []
    for pixels in np.array_split(candidates, 1 + len(candidates) // _PIXELS_AT_ONCE):
        highest = padded[sphere.base.neighbors(pixels)].max(axis=1)
        heights.append(values[pixels][values[pixels] > highest])
    return np.concatenate(heights)
