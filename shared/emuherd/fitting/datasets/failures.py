"""Find failure markers: numbers such as -999, 0 or 1e30 that stand in a table for a failed run.

An emulator that is trained on one is wrong everywhere, so the user is asked about each. A marker is
a round number that lies far from the other values of its column, and that the parameters don't
explain.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from emuherd.arrays import Array, Arrays, Mask
from emuherd.errors import InputError, listed

_MIN_VALUES = 4  # With fewer, nothing can be called unusual.
_NEAREST_VALUES = 11
_MIN_SHARE_OF_EMPTY_BINS = 0.2
#: Where a parameter has the first value, as w = -1, an effect or a ratio may be just the second.
_SWITCHED_OFF = ((0, 0), (0, 1), (1, 1), (-1, 1))


def check_for_failed_runs(
    parameters: Arrays, outputs: Arrays, real_values: Sequence[float], place: Callable[[int], str]
) -> list[str]:
    """Refuse tables that hold a failure marker, unless it is one of the user's `real_values`.

    Returns a note for each output whose zeros were taken as real. `place` names a row in messages.
    """

    def rows(cells: Mask) -> str:
        return listed([*map(place, np.flatnonzero(cells.any(axis=1)).tolist())])

    def refuse(name: str, values: Array, markers: Mask) -> None:
        for value in real_values:
            markers = markers & ~np.isclose(values, value, rtol=1e-5, atol=0)
        if markers.any():
            value, first_row = values[markers][0], values[markers.any(axis=1)][0]
            what = f"{value:g}" if first_row.any() or len(first_row) == 1 else "all zero"
            raise InputError(
                f"{name} is {what} in row {rows(markers)}, as if that run had failed; leave such "
                f"points out or, if they are real, give --real-value {value:g} (in Python, "
                f"real_values=[{value:g}])."
            )

    if np.ndim(real_values) != 1 or np.asarray(real_values).dtype.kind not in "fiu":
        raise InputError("real_values is a list of numbers, as [0].")
    for name, column in parameters.items():
        refuse(name, column[:, None], failure_markers(column[:, None], nines_only=True))
    points, notes = np.column_stack(list(parameters.values())), []
    for name, array in outputs.items():
        values = array.reshape(len(array), -1)
        markers, zeros = _unexplained_markers(points, values)
        refuse(name, values, markers)
        if zeros.any() and 0 not in real_values:
            notes.append(
                f"{name} is 0 only beyond a threshold, in row {rows(zeros)}, and is taken as real."
            )
    return notes


def failure_markers(values: Array, *, nines_only: bool = False) -> Mask:
    """Which cells of a matrix, with a row for each point, look like failure markers.

    Only a column's smallest and largest values can be markers, and only if they are round: all
    nines, one significant digit, or a whole number among fractions. `nines_only` is for columns in
    which the user may have chosen any other round number, as parameters are.

    Two more rules look along the rows. A row of one value, where other rows vary, is a marker if
    that is all nines, or is not positive where all else is. And if a column is often zero, but not
    always, the table is a count with empty bins, so no zero in a row that varies is a marker.
    """
    markers = np.zeros(values.shape, dtype=bool)
    all_whole = (values == values.round()).all(axis=0)
    for extremes in (values.min(axis=0), values.max(axis=0)):
        for column, extreme in enumerate(extremes.tolist()):
            one_digit = float(f"{extreme:.0e}") == extreme
            is_round = one_digit or (extreme.is_integer() and not all_whole[column])
            if _is_nines(extreme) or (is_round and not nines_only):
                rows = values[:, column] == extreme
                others = np.unique(values[~rows, column])
                padding = extreme == 0 and values.shape[1] > 1 and _never_reach_zero(others)
                markers[:, column] |= rows & (padding or _is_outlier(extreme, others))
    varies = np.ptp(values, axis=1) != 0
    if not nines_only and varies.sum() >= _MIN_VALUES:
        positive = (values[varies] > 0).all()
        share_of_zeros = (values[varies] == 0).mean(axis=0)
        if ((share_of_zeros >= _MIN_SHARE_OF_EMPTY_BINS) & (share_of_zeros < 1)).any():
            markers[varies] &= values[varies] != 0
        for row in np.flatnonzero(~varies):
            markers[row] |= _is_nines(values[row, 0]) or (positive and values[row, 0] <= 0)
    return markers


def standardised(matrix: Array) -> Array:
    """Each column less its mean, over its standard deviation. A constant column becomes zero."""
    return (matrix - matrix.mean(axis=0)) / np.where(np.ptp(matrix, axis=0), matrix.std(axis=0), 1)


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.7g}"))


def _never_reach_zero(rising: Array) -> bool:
    """Whether these values stop more than a step short of zero, so that a zero is padding.

    A spectrum may come close to zero over many decades. Only counts and rounded values reach it.
    """
    return len(rising) >= _MIN_VALUES and bool(rising[0] > 1.5 * np.diff(rising).min())


def _is_outlier(extreme: float, others: Array) -> bool:
    """Whether a round value lies apart from its column's other values, which rise.

    The more usual a marker is, the smaller the gap that it needs:

    - -1 and negative nines need none, among positive values that aren't all whole.
    - Other nines, and a value that isn't positive where all others are, need a gap wider than the
      span of the nearest others; three times wider if the value is positive.
    - Any other needs twice the span of all the others, in logarithms if those are positive.
    """
    if len(others) < _MIN_VALUES:
        return False
    others = others if extreme < others[0] else others[::-1]  # The nearest comes first.
    gap, positive, nines = abs(others[0] - extreme), others.min() > 0, _is_nines(extreme)
    if positive and extreme < 0 and (nines or extreme == -1) and (others != others.round()).any():
        return True
    if nines or (positive and extreme <= 0):
        return bool(gap > np.ptp(others[:_NEAREST_VALUES]) * (1 if extreme <= 0 else 3))
    if positive:
        gap, others = abs(np.log(others[0] / extreme)), np.log(others)
    return bool(gap > 2 * np.ptp(others))


def _unexplained_markers(points: Array, values: Array) -> tuple[Mask, Mask]:
    """The markers that the parameters don't explain, and the zeros that a threshold does.

    Both matrices have a row for each point. There are three explanations:

    - A parameter switches the effect off, so that all points with its value give just 0 or 1.
    - A point lies far from the others, and a linear fit to those predicts most of its markers.
    - The values fall to zero beyond a threshold, in one parameter or along that fit. A whole
      spectrum of zeros is never explained in this way.
    """
    markers = failure_markers(values)
    for parameter in points.T[np.ptp(points, axis=0) > 0] if markers.any() else ():
        for fiducial, neutral in _SWITCHED_OFF:
            rows = parameter == fiducial
            markers[rows] &= ~(values[rows] == neutral).all(axis=0)
    clean = ~markers.any(axis=1)
    if clean.all() or clean.sum() < points.shape[1] + _MIN_VALUES:
        return markers, np.zeros_like(markers)

    scaled = standardised(points)
    terms = np.column_stack([scaled, np.ones(len(points))])
    slopes = np.linalg.lstsq(terms[clean], values[clean])[0]
    trend = terms @ slopes
    gaps = np.maximum(values[clean].min(axis=0) - values, values - values[clean].max(axis=0))
    residuals = np.abs(values - trend)
    predicted = markers & (np.maximum(residuals, residuals[clean].max(axis=0)) < gaps / 2)
    markers[2 * predicted.sum(axis=1) > markers.sum(axis=1)] = False

    zeros, sign = values == 0, np.sign(values[clean].mean(axis=0))
    has_threshold = _zeros_come_first(zeros, sign * trend)
    for parameter, slope in zip(scaled.T, slopes, strict=False):
        has_threshold |= _zeros_come_first(zeros, np.outer(parameter, sign * slope))
    empty_spectrum = zeros.all(axis=1, keepdims=True) & (values.shape[1] > 1)
    real_zeros = markers & zeros & has_threshold & ~empty_spectrum
    return markers & ~real_zeros, real_zeros


def _zeros_come_first(zeros: Mask, order: Array) -> Mask:
    """For each column, whether two or more zeros come before all its other values in that order."""
    last_zero = np.where(zeros, order, -np.inf).max(axis=0)
    return (zeros.sum(axis=0) > 1) & (last_zero < np.where(zeros, np.inf, order).min(axis=0))
