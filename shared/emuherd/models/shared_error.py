"""An error that the training values themselves have, such as that of a fit to simulations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from emuherd.arrays import Array, Arrays, PickledAsFields, within
from emuherd.models import find_model
from emuherd.models.model import Model, Problem
from emuherd.numerics.formulas import namespace

_MODEL, _PREFIX = "polynomial", "shared/"
#: An error bar needs no more than a quadratic, and its logarithm may be off by this much.
_ORDER, _NEGLIGIBLE = 2, 0.2
#: The error is taken to be smooth, with so many independent stretches along k or mass, and along z.
_STRETCHES = (8, 3)
#: That is so for this share of its variance. With all, a covariance would be nearly singular.
_SMOOTH_SHARE = 0.9


@dataclass(frozen=True)
class SharedError(PickledAsFields):
    """The std of an observable's residuals. `model` gives ln std from the design's coordinates.

    `modes`, if they were measured, are rows whose products add up to the error's correlations.
    """

    model: Model
    shape: tuple[int, ...]
    modes: Array | None = None

    @classmethod
    def fit(cls, coordinates: Array, stds: Array) -> Self:
        """Learn it from its values at the training points, with a first axis over those."""
        problem = Problem.plain(coordinates, np.log(stds).reshape(len(stds), -1))
        problem = replace(problem, order=_ORDER, negligible_error=_NEGLIGIBLE)
        return cls(find_model(_MODEL).fit(problem).model, stds.shape[1:])

    @classmethod
    def from_arrays(cls, arrays: Arrays, shape: tuple[int, ...]) -> Self | None:
        """Read it from a part's arrays in an emulator file, if it is among them."""
        own = within(arrays, _PREFIX)
        if (modes := own.get("modes")) is not None and modes.shape[1:] != (math.prod(shape),):
            raise ValueError("a shared error's modes don't fit its observable")
        return cls(find_model(_MODEL).read(own), shape, modes) if own else None

    def arrays(self) -> dict[str, Array]:
        """What `from_arrays` reads."""
        own = self.model.arrays() | ({} if self.modes is None else {"modes": self.modes})
        return {_PREFIX + name: array for name, array in own.items()}

    def std(self, coordinates: Array) -> Array:
        """Its size, on the flattened grid."""
        return namespace(coordinates).exp(self.model.predict(coordinates))

    def error_shapes(self, coordinates: Array) -> Array:
        """Independent errors at one point, which make up most of `std`."""
        if self.modes is not None:
            return self.std(coordinates) * self.modes
        return _SMOOTH_SHARE**0.5 * self.std(coordinates) * self._stretches

    @cached_property
    def _stretches(self) -> Array:
        bumps = [
            np.exp(-((np.linspace(0, count - 1, nodes) - np.arange(count)[:, None]) ** 2))
            for count, nodes in zip(_STRETCHES, self.shape, strict=True)
        ]
        return reduce(np.kron, (bump / np.linalg.norm(bump, axis=0) for bump in bumps))
