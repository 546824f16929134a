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
                marks[:, column] |= same & _lies_apart(end, values[~same, column], nines=nines)
    # One value all along a row, where other rows vary, needn't be beyond them to be a mark.
    level = np.ptp(values, axis=1) == 0
    if not nines_only and (~level).sum() >= _FEWEST:
        positive = (values[~level] > 0).all()
        if (values[~level] == 0).mean(axis=0).max() >= _OFTEN:
            marks[~level] &= values[~level] != 0
        for row in np.flatnonzero(level):
            value = values[row, 0]
            marks[row] |= bool(_NINES.fullmatch(f"{value:.7g}") or (positive and value <= 0))
    return marks


def _lies_apart(end: float, others: Array, *, nines: bool) -> bool:
    others = np.unique(others)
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
