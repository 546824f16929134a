"""Decide whether a measurement's values are averages over bins, and over which.

Bandpowers that are taken for values at their centres bias a fit by about a sigma, and show no
other sign. So where a table leaves it open, the other readings are kept for the fit to compare.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.observables import Axis
from emuherd_coordinator.tables.measurements.headings import BinPosition
from emuherd_coordinator.tables.measurements.windows import ELL, Windows, bin_windows, read_windows
from emuherd_coordinator.tables.table import Table
from emuherd_coordinator.tables.units import in_h_units

_WORDS_FOR_BINS = re.compile(
    r"(?i)(?<![a-z])(bin|band|averag|n_?modes|width|(k|l|ell|m)_?(eff|mid|cen|mean|av))"
)
_DECISIVE_CHI2 = 4.0


@dataclass(frozen=True)
class Binning:
    """The user's options for the bins along the observable's first free axis.

    Attributes
    ----------
    windows
        A file of window functions.
    width
        The width of every bin, or zero if the values are not averages.
    power
        The weight within a bin is this power of the axis.
    """

    windows: Path | None = None
    width: float | None = None
    power: float | None = None


@dataclass(frozen=True)
class AlternativeBins:
    """Other bins that the values may be averages over, where the table doesn't say.

    Attributes
    ----------
    threshold
        They are ruled out if they lower chi^2 by less than this, which may be negative.
    question
        The end of a sentence that asks the user, and gives the options that settle it.
    """

    windows: list[Windows]
    threshold: float
    question: str


def choose_windows(
    table: Table, axis: Axis, columns: Mapping[BinPosition, Array], binning: Binning
) -> tuple[Windows | None, AlternativeBins | None]:
    """A measurement's windows, or None if its values are not averages, and any alternatives.

    `columns` are the table's columns for this axis. Bins in k have alternatives unless the user
    gives their weight.
    """
    name, has_edges = axis.name, "min" in columns or "max" in columns
    if binning.windows:
        if binning != Binning(binning.windows):
            raise InputError(
                "--windows says all about the bins; leave out the other options for them."
            )
        return read_windows(binning.windows, axis, len(table), columns.get("centre")), None
    if has_edges and (binning.width is not None or not {"min", "max"} <= columns.keys()):
        raise InputError(
            f"{table.path} needs both {name}_min and {name}_max, or else --bin-width; give one."
        )
    if has_edges:
        low, high = _ell_edges(table, columns) if name == ELL else (columns["min"], columns["max"])
    elif binning.width:
        low, high = columns["centre"] - binning.width / 2, columns["centre"] + binning.width / 2
    elif binning.power is not None:
        raise InputError(
            f"--bin-weight needs bins; add --bin-width, or columns {name}_min and {name}_max."
        )
    else:
        return None, None if binning.width == 0 else _implied_bins(table, axis, columns["centre"])
    first, last = axis.nodes[0], axis.nodes[-1]
    beyond = (name == ELL) & ((low < first - 0.5) | (high > last + 0.5))
    problem = f"its bin must rise, inside the emulator's {name} from {first:g} to {last:g}."
    table.refuse_rows((low >= high) | beyond | ((low < 0) & (first >= 0)), problem)
    if name != "k" or binning.power is not None:
        return bin_windows(name, low, high, binning.power), None
    return bin_windows(name, low, high), AlternativeBins(
        [bin_windows(name, low, high, power) for power in (0, -1)],
        -_DECISIVE_CHI2,
        f"on how {table.path} weights k in a bin; give --bin-weight 2 for an average over modes, "
        "0 for one over k, or -1 for one over ln k.",
    )


def _ell_edges(table: Table, columns: Mapping[BinPosition, Array]) -> tuple[Array, Array]:
    """Where each bin begins and ends between multipoles, from a table's ell_min and ell_max.

    Fractions are such edges already. Whole numbers are a bin's first and last multipoles. But if
    one multipole ends a bin and begins the next, only the centres can tell which bin has it.
    """
    low, high, centres = columns["min"], columns["max"], columns.get("centre")
    if (low % 1).any() or (high % 1).any():
        return low, high
    if not np.isin(low[low < high], high[low < high]).any():
        return low - 0.5, high + 0.5
    for shift in (-0.5, 0.5):
        if centres is not None and np.allclose(centres, (low + high) / 2 + shift, rtol=0, atol=0.1):
            return low + shift, high + shift
    raise InputError(
        f"{table.path} has bins that begin at the multipole where others end; give the first and "
        "the last multipole of each, as 30 and 59."
    )


def _implied_bins(table: Table, axis: Axis, centres: Array) -> AlternativeBins | None:
    """Touching bins, over which a table that gives only centres may still hold averages.

    How well they must fit depends on the evidence. No fit rules them out if the table speaks of
    bins, or has fractional multipoles. Values in ell, in mass, or in k that is not evenly spaced in
    ln k are mostly averages, so the bins stand unless they fit decisively worse. For any other
    table they must fit decisively better. Values in z are never taken for averages.
    """
    name, distinct, in_h = axis.name, np.unique(centres), bool(in_h_units(axis.unit))
    inside = axis.nodes[0] <= distinct[0] and distinct[-1] <= axis.nodes[-1]
    if name == "z" or len(distinct) < 3 or not (inside or (in_h and distinct[0] > 0)):
        return None
    threshold = _DECISIVE_CHI2
    if _WORDS_FOR_BINS.search(table.wording) or (name == ELL and (distinct % 1).any()):
        threshold = -np.inf
    elif name in (ELL, "mass") or (name == "k" and not _evenly_spaced(np.log(distinct))):
        threshold = -_DECISIVE_CHI2
    width = f"{np.diff(distinct).mean():.4g}" if _evenly_spaced(distinct) else "WIDTH"
    low, high = _bins_around(axis, centres, in_h=in_h)
    return AlternativeBins(
        [bin_windows(name, low, high, power) for power in ((0, 2) if name == "k" else (None,))],
        threshold,
        f"on whether {table.path} holds averages over bins; if so give --bin-width {width}, "
        f"columns {name}_min and {name}_max, or --windows FILE, and if not give --bin-width 0.",
    )


def _bins_around(axis: Axis, centres: Array, *, in_h: bool) -> tuple[Array, Array]:
    """The edges of bins that reach halfway to their nearest neighbours, inside the axis's range."""
    distinct, rows = np.unique(centres, return_inverse=True)
    logarithmic = axis.scale == "log" and not _evenly_spaced(distinct)
    transform, inverse = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    margin = 2.5 if in_h else 1  # The range in h units moves with h, which is 0.4 to 1.
    low, high = transform([axis.nodes[0] * margin, axis.nodes[-1] / margin])
    x = transform(distinct)
    gaps = np.diff(x, prepend=-np.inf, append=np.inf)
    half_width = np.min([gaps[1:] / 2, gaps[:-1] / 2, x - low, high - x], axis=0)
    half_width = np.maximum(half_width, 0.5 if axis.name == ELL else 0)
    return inverse(x - half_width)[rows], inverse(x + half_width)[rows]


def _evenly_spaced(rising: Array) -> bool:
    return bool(np.ptp(np.diff(rising)) < 0.05 * np.diff(rising).mean())
