"""Products of Legendre polynomials, each perhaps confined to one cell of a partition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from emuherd.arrays import Array
from emuherd.models.polynomial.partition import memberships_at

HIGHEST_ORDER = 6

_POWERS = np.arange(HIGHEST_ORDER + 1.0)
#: From powers to Legendre polynomials of unit variance between -1 and 1.
_FROM_POWERS = np.array(
    [
        np.pad(legendre.leg2poly([0] * n + [np.sqrt(2 * n + 1)]), (0, HIGHEST_ORDER - n))
        for n in range(HIGHEST_ORDER + 1)
    ]
).T


@dataclass(frozen=True)
class Terms:
    """The terms of a polynomial."""

    #: (terms, inputs + 1): a term's degree in each input, then its cell from 1, or 0 for all.
    degrees: Array
    walls: Array

    def __call__(self, x: Array) -> Array:
        """The value of every term, at one point or at each row."""
        table = (x[..., None] ** _POWERS).dot(_FROM_POWERS).reshape(*x.shape[:-1], -1)
        if self._in_cells:
            shares = [memberships_at(self.walls, each) for each in np.atleast_2d(x)]
            table = np.concatenate([table, np.reshape(shares, (*x.shape[:-1], -1))], axis=-1)
        return np.multiply.reduce(table.take(self._factors, axis=-1), axis=-2)

    @cached_property
    def _in_cells(self) -> bool:
        return bool(self.degrees[:, -1].any())

    @cached_property
    def _factors(self) -> Array:
        """Each term's factors, as places in the table of values. Most have few; place 0 holds 1."""
        degrees = self.degrees.astype(int)
        places = degrees + len(_POWERS) * np.arange(degrees.shape[1])
        places[:, -1] -= 1
        ordered = np.sort(places * (degrees > 0), axis=1)
        most = max((degrees > 0).sum(axis=1).max(), 1)
        return np.ascontiguousarray(ordered[:, -most:].T)
