"""Values as a mean plus weighted principal components, as both of emuherd's models give them."""

from collections.abc import Sequence

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.formulas import namespace

#: A further matrix product costs as much as multiplying by this many zeros.
_ZEROS_A_CALL = 5000


class Components:
    """The formula from weights to values. Each basis covers the next band of the values."""

    def __init__(self, mean: Array, bases: Sequence[Array], columns: Array | None = None) -> None:
        """With `columns`, it gives only the values at those rising indices."""
        kept = np.ones(len(mean), bool) if columns is None else np.isin(range(len(mean)), columns)
        bands = np.split(kept, np.cumsum([basis.shape[1] for basis in bases])[:-1])
        ends = np.cumsum([len(basis) for basis in bases]).tolist()
        self._mean = mean[kept]
        self._blocks: list[tuple[slice, Array]] = []
        for basis, band, end in zip(bases, bands, ends, strict=True):
            if band.any():
                self._append(end - len(basis), basis if band.all() else basis[:, band].copy())

    def __call__(self, weights: Array) -> Array:
        if len(self._blocks) == 1:
            values = weights[..., self._blocks[0][0]].dot(self._blocks[0][1])
        else:
            blocks = [weights[..., rows].dot(basis) for rows, basis in self._blocks]
            values = namespace(weights).concatenate(blocks, axis=-1)
        values += self._mean
        return values

    def _append(self, start: int, basis: Array) -> None:
        """Add a band, as part of the block before it if both are narrow."""
        if self._blocks and self._blocks[-1][0].stop == start:
            rows, last = self._blocks[-1]
            above, below = (
                np.zeros((len(last), basis.shape[1])),
                np.zeros((len(basis), last.shape[1])),
            )
            if above.size + below.size < _ZEROS_A_CALL:
                start, basis = (
                    rows.start,
                    np.block([[self._blocks.pop()[1], above], [below, basis]]),
                )
        self._blocks.append((slice(start, start + len(basis)), basis))
