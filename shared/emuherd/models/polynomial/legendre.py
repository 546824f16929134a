"""Products of Legendre polynomials, each perhaps confined to one cell of a partition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from emuherd.arrays import Array
from emuherd.models.polynomial.partition import Cells
from emuherd.numerics.formulas import dot, namespace, powers, product, take

HIGHEST_ORDER = 6

_ORDERS = HIGHEST_ORDER + 1
_MIN_HALVED = 1500  # Factors, of all terms together.
#: From powers to Legendre polynomials of unit variance between -1 and 1.
_FROM_POWERS = np.array(
    [
        np.pad(legendre.leg2poly([0] * n + [np.sqrt(2 * n + 1)]), (0, HIGHEST_ORDER - n))
        for n in range(HIGHEST_ORDER + 1)
    ]
)


@dataclass(frozen=True)
class Terms:
    """The terms of a polynomial."""

    #: (terms, inputs + 1): a term's degree in each input, then its cell from 1, or 0 for all.
    degrees: Array
    walls: Array

    def __call__(self, x: Array) -> Array:
        """The value of every term, at one point or at each row."""
        halves, left, right = self._factors
        table = powers(x.T, _ORDERS)  # Points come last, as whole rows are quick to gather.
        table = dot(_FROM_POWERS, table.reshape(_ORDERS, -1)).reshape(-1, *x.shape[:-1])
        if self._in_cells:
            table = namespace(x).concatenate([table, self.cells.memberships(x).T])
        products = product(take(table, halves, 0), 0)
        if left is not None:
            products = take(products, left, axis=0) * take(products, right, axis=0)
        return products.T

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.walls)

    @cached_property
    def _in_cells(self) -> bool:
        return bool(self.degrees[:, -1].any())

    @cached_property
    def _factors(self) -> tuple[Array, Array | None, Array | None]:
        """Each term as the product of two halves, which many terms share.

        Returns the factors of every half, as places in the table of Legendre polynomials, where
        place 0 holds 1; and each term's two halves. Few terms are quicker left whole.
        """
        degrees, inputs = self.degrees.astype(int), self.degrees.shape[1] - 1
        places = degrees * inputs + np.arange(inputs + 1)
        places[:, -1] = _ORDERS * inputs + degrees[:, -1] - 1
        most = max(-(-(degrees > 0).sum(axis=1).max() // 2), 1)
        ordered = np.sort(np.pad(places * (degrees > 0), ((0, 0), (1, 0))), axis=1)[:, -2 * most :]
        if ordered.size < _MIN_HALVED:
            return ordered[:, ordered.any(axis=0) | (np.arange(2 * most) > 0)].T.copy(), None, None
        both = np.concatenate([ordered[:, ::2], ordered[:, 1::2]])
        halves, which = np.unique(both, axis=0, return_inverse=True)
        return halves.T.copy(), which[: len(degrees)], which[len(degrees) :]
