"""Find the numbers that stand in a table for runs that failed, such as -999, 0 or 1e30."""

import re

import numpy as np

from emuherd.arrays import Array, Mask

_NINES = re.compile(r"-?9{2,}(\.9+)?")
#: The spacing of a column's values at one end is judged from this many of them.
_NEAREST = 11
_FEWEST = 4
#: Where this share of a column is zero, zeros are empty bins, as in a count of halos.
_OFTEN = 0.2
#: Where a parameter has the first value, as w = -1, an effect or a ratio may be just the second.
_SWITCHED_OFF = ((0, 0), (0, 1), (1, 1), (-1, 1))


def failure_marks(values: Array, *, nines_only: bool = False) -> Mask:
    """Where a matrix, with a row for each point, holds a round number far from its column's others.

    `nines_only` is for columns in which any other round number may have been chosen.
    """
    marks = np.zeros(values.shape, dtype=bool)
    whole = (values == values.round()).all(axis=0)
    for ends in (values.min(axis=0), values.max(axis=0)):
        for column, end in enumerate(ends.tolist()):
            nines = bool(_NINES.fullmatch(f"{end:.7g}"))
            is_round = (end.is_integer() and not whole[column]) or float(f"{end:.0e}") == end
            if nines or (is_round and not nines_only):
                same = values[:, column] == end
                others = np.unique(values[~same, column])
                padded = end == 0 and values.shape[1] > 1 and _never_reach_zero(others)
                marks[:, column] |= same & (padded or _lies_apart(end, others, nines=nines))
    # One value all along a row, where other rows vary, needn't be beyond them to be a mark.
    level = np.ptp(values, axis=1) == 0
    if not nines_only and (~level).sum() >= _FEWEST:
        positive = (values[~level] > 0).all()
        empty = (values[~level] == 0).mean(axis=0)
        if ((empty >= _OFTEN) & (empty < 1)).any():
            marks[~level] &= values[~level] != 0
        for row in np.flatnonzero(level):
            value = values[row, 0]
            marks[row] |= bool(_NINES.fullmatch(f"{value:.7g}") or (positive and value <= 0))
    return marks


def _never_reach_zero(rising: Array) -> bool:
    """Positive values may span decades. Only counts, and rounded values, get to zero by steps."""
    return len(rising) >= _FEWEST and bool(rising[0] > 1.5 * np.diff(rising).min())


def _lies_apart(end: float, others: Array, *, nines: bool) -> bool:
    """`others` are distinct, and rise."""
    if len(others) < _FEWEST:
        return False
    others = others if end < others[0] else others[::-1]  # The nearest comes first.
    gap, positive = abs(others[0] - end), others.min() > 0
    if positive and end < 0 and (nines or end == -1) and (others != others.round()).any():
        return True
    if nines or (positive and end <= 0):
        return bool(gap > np.ptp(others[:_NEAREST]) * (1 if end <= 0 else 3))
    if positive:  # Values may span decades.
        gap, others = abs(np.log(others[0] / end)), np.log(others)
    return bool(gap > 2 * np.ptp(others))


def unexplained_marks(points: Array, values: Array) -> tuple[Mask, Mask]:
    """The marks that the parameters don't account for, and the zeros that lie beyond a threshold.

    Both matrices have a row for each point.
    """
    marks = failure_marks(values)
    for column in points.T[np.ptp(points, axis=0) > 0] if marks.any() else ():
        for fiducial, neutral in _SWITCHED_OFF:
            rows = column == fiducial
            marks[rows] &= ~(values[rows] == neutral).all(axis=0)
    usual = ~marks.any(axis=1)
    if usual.all() or usual.sum() < points.shape[1] + _FEWEST:
        return marks, np.zeros_like(marks)
    scaled = (points - points.mean(axis=0)) / np.where(np.ptp(points, axis=0), points.std(0), 1)
    terms = np.column_stack([scaled, np.ones(len(points))])
    slopes = np.linalg.lstsq(terms[usual], values[usual])[0]
    trend = terms @ slopes
    # A point far from the others may well have a value far from theirs.
    gaps = np.maximum(values[usual].min(axis=0) - values, values - values[usual].max(axis=0))
    misses = np.abs(values - trend)
    foreseen = marks & (np.maximum(misses, misses[usual].max(axis=0)) < gaps / 2)
    marks[2 * foreseen.sum(axis=1) > marks.sum(axis=1)] = False
    # The values fall towards a threshold, in one parameter or in all together.
    zeros = values == 0
    sign = np.sign(values[usual].mean(axis=0))
    beyond = _come_first(zeros, sign * trend)
    for column, slope in zip(scaled.T, slopes, strict=False):
        beyond |= _come_first(zeros, np.outer(column, sign * slope))
    is_spectrum = values.shape[1] > 1
    real = marks & zeros & beyond & (values.any(axis=1, keepdims=True) | (not is_spectrum))
    return marks & ~real, real


def _come_first(zeros: Mask, order: Array) -> Mask:
    """For each column, whether two or more zeros come before all its other values in that order."""
    last, first = np.where(zeros, order, -np.inf).max(0), np.where(zeros, np.inf, order).min(0)
    return (zeros.sum(axis=0) > 1) & (last < first)
