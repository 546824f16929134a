"""A user's measurement of an observable: its values, their places or bins, and their errors."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.fitting.datasets.failures import failure_marks
from emuherd.observables import Axis, Observable
from emuherd.prediction.predictor import MOST_CORRELATED
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.measurements.bins import (
    MULTIPOLES,
    Windows,
    bin_windows,
    bins_around,
    is_even,
    multipole_edges,
    read_windows,
)
from emuherd_coordinator.tables.measurements.columns import Columns, expected_names, read_columns
from emuherd_coordinator.tables.measurements.covariance import read_covariance
from emuherd_coordinator.tables.measurements.headings import Edge, has_h
from emuherd_coordinator.tables.table import Table

#: Words in a header or a title which show that the values are averages.
_BINNED = re.compile(
    r"(?i)(?<![a-z])(bin|band|averag|n_?modes|width|(k|l|ell|m)_?(eff|mid|cen|mean|av))"
)
#: A difference in chi^2 that tells two readings apart.
_DECISIVE = 4.0


@dataclass(frozen=True)
class Binning:
    """What the user says of the bins along the observable's first axis."""

    windows: Path | None = None
    #: Zero for values that aren't averages.
    width: float | None = None
    #: The weight in a bin is this power of the axis.
    power: float | None = None


@dataclass(frozen=True)
class OtherBins:
    """Bins that a measurement's values may be averages over, as its table doesn't say."""

    windows: list[Windows]
    #: They are ruled out if they lower chi^2 by less than this, which may be negative.
    threshold: float
    #: The end of a sentence, with the way to settle it.
    question: str


@dataclass(frozen=True)
class Measurement:
    #: Each value's place on each of the observable's axes, but for that of the windows.
    places: dict[str, Array]
    values: Array
    covariance: Array
    windows: Windows | None = None
    other_bins: OtherBins | None = None


def read_measurement(
    path: Path,
    covariance: Path | None,
    observable: Observable,
    held: Mapping[str, float],
    others: Collection[str] = (),
    binning: Binning | None = None,
) -> Measurement:
    """`held` has the axes that are the same for all rows. `others` are the other observables."""
    binning, axes = binning or Binning(), [each.name for each in observable.axes]
    for name in held.keys() - set(axes):
        raise InputError(
            f"{name} is no axis of {observable.name}; its axes: {', '.join(axes) or 'none'}."
        )
    table = read_table(path, expected_names(observable))
    _check_size(table, 1)
    free = [axis for axis in observable.axes if axis.name not in held]
    if not free and binning != Binning():
        raise InputError(f"No axis of {observable.name} is left to bin; give no option for bins.")
    unplaced = list(held)
    if binning.windows and (table.names or table.width == 1):
        unplaced.append(free[0].name)
    found = read_columns(table, observable, unplaced, others, has_matrix=covariance is not None)
    for name in held.keys() & found.places.keys():
        raise InputError(
            f"{path} has a column {name}; give {name} either there or on the command line."
        )
    first = found.places.get(free[0].name, {}) if free else {}
    windows, other = _windows(table, free[0], first, binning) if free else (None, None)
    places = {name: np.full(len(table), value) for name, value in held.items()}
    for name in (axis.name for axis in free[bool(windows) :]):
        if found.places[name].keys() != {"centre"}:
            raise InputError(
                f"{path} has bins in {name}, and they may only be in {free[0].name}; give each "
                f"row's effective {name} alone."
            )
        places[name] = found.places[name]["centre"]
    _check_size(table, math.prod(len(np.unique(each)) for each in places.values()))
    return Measurement(places, found.values, _covariance(table, found, covariance), windows, other)


def _covariance(table: Table, found: Columns, matrix: Path | None) -> Array:
    for row in np.flatnonzero(failure_marks(found.values[:, None], nines_only=True)).tolist():
        raise InputError(
            f"{table.place(row)}: {found.values[row]:g} seems to mark a missing value; leave that "
            "row out."
        )
    for row in [] if found.std is None else np.flatnonzero(found.std <= 0).tolist():
        raise InputError(
            f"{table.place(row)}: its std is not positive; give each value its one-sigma error."
        )
    if matrix:
        return read_covariance(matrix, found.values, found.std)
    if found.std is None:
        raise InputError(f"{table.path} has no errors; add a column std, or give --covariance.")
    return np.diag(found.std**2)


def _check_size(table: Table, cells: int) -> None:
    if max(cells, len(table)) > MOST_CORRELATED:
        size = f"{len(table):,} rows" + f", on a grid of {cells:,} distinct places" * (cells > 1)
        raise InputError(
            f"{table.path} has {size}, and {MOST_CORRELATED:,} is the most; bin it more coarsely."
        )


def _windows(
    table: Table, axis: Axis, places: Mapping[Edge, Array], binning: Binning
) -> tuple[Windows | None, OtherBins | None]:
    """None for values at their places."""
    name, has_edges = axis.name, "min" in places or "max" in places
    if binning.windows:
        if binning != Binning(binning.windows):
            raise InputError(
                "--windows says all about the bins; leave out the other options for them."
            )
        return read_windows(binning.windows, axis, len(table), places.get("centre")), None
    if has_edges and (binning.width is not None or not {"min", "max"} <= places.keys()):
        raise InputError(
            f"{table.path} needs both {name}_min and {name}_max, or else --bin-width; give one."
        )
    if has_edges:
        low, high = places["min"], places["max"]
    elif binning.width:
        low, high = places["centre"] - binning.width / 2, places["centre"] + binning.width / 2
    elif binning.power is not None:
        raise InputError(
            f"--bin-weight needs bins; add --bin-width, or columns {name}_min and {name}_max."
        )
    else:
        return None, None if binning.width == 0 else _touching_bins(table, axis, places["centre"])
    if name == MULTIPOLES and has_edges:
        low, high = multipole_edges(table.path, low, high, places.get("centre"))
    beyond = (name == MULTIPOLES) & ((low < axis.nodes[0] - 0.5) | (high > axis.nodes[-1] + 0.5))
    for row in np.flatnonzero((low >= high) | beyond | ((low < 0) & (axis.nodes[0] >= 0))):
        raise InputError(
            f"{table.place(int(row))}: its bin must rise, inside the emulator's {name} from "
            f"{axis.nodes[0]:g} to {axis.nodes[-1]:g}."
        )
    if name != "k" or binning.power is not None:
        return bin_windows(name, low, high, binning.power), None
    return bin_windows(name, low, high), OtherBins(
        [bin_windows(name, low, high, power) for power in (0, -1)],
        -_DECISIVE,
        f"on how {table.path} weights k in a bin; give --bin-weight 2 for an average over modes, "
        "0 for one over k, or -1 for one over ln k.",
    )


def _touching_bins(table: Table, axis: Axis, centres: Array) -> OtherBins | None:
    """A table that gives no bins may still hold averages, over bins that touch."""
    name, distinct = axis.name, np.unique(centres)
    inside = axis.nodes[0] <= distinct[0] and distinct[-1] <= axis.nodes[-1]
    if name == "z" or len(distinct) < 3 or not (inside or (has_h(axis.unit) and distinct[0] > 0)):
        return None
    if _BINNED.search(table.wording) or (name == MULTIPOLES and (distinct % 1).any()):
        threshold = -np.inf
    elif name in (MULTIPOLES, "mass") or (name == "k" and not is_even(np.log(distinct))):
        threshold = -_DECISIVE  # Such values are mostly averages, so the fit must show otherwise.
    else:
        threshold = _DECISIVE
    width = f"{np.diff(distinct).mean():.4g}" if is_even(distinct) else "WIDTH"
    question = (
        f"on whether {table.path} holds averages over bins; if so give --bin-width {width}, "
        f"columns {name}_min and {name}_max, or --windows FILE, and if not give --bin-width 0."
    )
    low, high = bins_around(axis, centres, in_h=bool(has_h(axis.unit)))
    powers = (0, 2) if name == "k" else (None,)
    return OtherBins([bin_windows(name, low, high, each) for each in powers], threshold, question)
