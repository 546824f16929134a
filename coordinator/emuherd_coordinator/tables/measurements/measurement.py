"""Read a user's measurement of an observable: its values, their coordinates, and their errors."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.fitting.datasets.failures import failure_markers
from emuherd.observables import Observable
from emuherd.prediction.predictor import MAX_CORRELATED
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.measurements.binning import AlternativeBins, Binning, choose_windows
from emuherd_coordinator.tables.measurements.columns import expected_names, read_columns
from emuherd_coordinator.tables.measurements.covariance import read_covariance
from emuherd_coordinator.tables.measurements.windows import Windows
from emuherd_coordinator.tables.table import Table


@dataclass(frozen=True)
class Measurement:
    """Measured values of an observable, with Gaussian errors.

    Attributes
    ----------
    coordinates
        Each value's coordinate on each of the observable's axes, but for the axis of `windows`.
    windows
        How the values average the observable along one axis, if they do.
    alternatives
        Other bins that the table could mean, which the fit must rule out.
    """

    coordinates: dict[str, Array]
    values: Array
    covariance: Array
    windows: Windows | None = None
    alternatives: AlternativeBins | None = None


def read_measurement(
    path: Path,
    covariance: Path | None,
    observable: Observable,
    held: Mapping[str, float],
    others: Collection[str] = (),
    binning: Binning | None = None,
) -> Measurement:
    """Read a measurement's table, and its covariance matrix if that has a file.

    `held` has the axes that the user holds at one value for all rows. Bins may only be along the
    first of the other axes. `others` names the emulator's observables, so that a column that holds
    another of them is refused.
    """
    binning, axes = binning or Binning(), [axis.name for axis in observable.axes]
    if unknown := [name for name in held if name not in axes]:
        raise InputError(
            f"{unknown[0]} is no axis of {observable.name}; its axes: {', '.join(axes) or 'none'}."
        )
    table = read_table(path, expected_names(observable))
    _check_size(table, 1)
    free = [axis for axis in observable.axes if axis.name not in held]
    if not free and binning != Binning():
        raise InputError(f"No axis of {observable.name} is left to bin; give no option for bins.")
    optional = list(held)
    if binning.windows and (table.names or table.width == 1):
        optional.append(free[0].name)
    columns, values, std = read_columns(table, observable, optional, others, bool(covariance))
    if name := min(held.keys() & columns.keys(), default=None):
        raise InputError(
            f"{path} has a column {name}; give {name} either there or on the command line."
        )
    first = columns.get(free[0].name, {}) if free else {}
    windows, alternatives = choose_windows(table, free[0], first, binning) if free else (None, None)
    coordinates = {name: np.full(len(table), value) for name, value in held.items()}
    for axis in free[1:] if windows else free:
        if columns[axis.name].keys() != {"centre"}:
            raise InputError(
                f"{path} has bins in {axis.name}, and they may only be in {free[0].name}; give "
                f"each row's effective {axis.name} alone."
            )
        coordinates[axis.name] = columns[axis.name]["centre"]
    _check_size(table, math.prod(len(np.unique(x)) for x in coordinates.values()))
    matrix = _covariance(table, values, std, covariance)
    return Measurement(coordinates, values, matrix, windows, alternatives)


def _covariance(table: Table, values: Array, std: Array | None, matrix: Path | None) -> Array:
    if (missing := failure_markers(values[:, None], nines_only=True)[:, 0]).any():
        problem = f"{values[missing][0]:g} seems to mark a missing value; leave that row out."
        raise table.error(missing.argmax(), problem)
    if std is not None:
        table.refuse_rows(std <= 0, "its std is not positive; give each value its one-sigma error.")
    if matrix:
        return read_covariance(matrix, values, std)
    if std is None:
        raise InputError(f"{table.path} has no errors; add a column std, or give --covariance.")
    return np.diag(std**2)


def _check_size(table: Table, grid_size: int) -> None:
    """Refuse more rows, or a larger grid, than the emulator gives its error's covariance for."""
    if max(grid_size, len(table)) > MAX_CORRELATED:
        grid = f", on a grid of {grid_size:,} distinct places" if grid_size > 1 else ""
        raise InputError(
            f"{table.path} has {len(table):,} rows{grid}, and {MAX_CORRELATED:,} is the most; bin "
            "it more coarsely."
        )
