"""The parameter values that formulas take, and the work that several of them share."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.numerics.formulas import namespace

T = TypeVar("T")
#: A batch is worked out so many points at a time, which bounds its memory and fits the cache.
CHUNK = 128


class Points(dict[str, Any]):
    """Each parameter's value as a scalar, at one point or a batch. It is never changed.

    Attributes
    ----------
    xp : module
        The namespace of its values: `numpy` or `jax.numpy`.
    batch : tuple of int
        () for one point, and (points,) for a batch.
    shared : dict
        Whatever has been worked out for these points, so that observables can share it.
    """

    __slots__ = ("batch", "shared", "xp")

    def __init__(self, scalars: Values, xp: Any = np, batch: tuple[int, ...] = ()) -> None:
        super().__init__(scalars)
        self.xp, self.batch = xp, batch
        self.shared: dict[Hashable, Any] = {}

    def once(self, formula: Callable[["Points"], T]) -> T:
        """What a formula gives for these points. It is worked out only the first time."""
        if formula not in self.shared:
            self.shared[formula] = formula(self)
        return self.shared[formula]


def as_batch(points: Sequence[Mapping[str, float]]) -> dict[str, Array]:
    """Each parameter's values at one or more points, as a predictor takes a batch."""
    return {name: np.array([point[name] for point in points], dtype=float) for name in points[0]}


def in_chunks(points: Sequence[Mapping[str, float]]) -> Iterator[tuple[slice, Points]]:
    """The rows of a few points at a time, and those points."""
    for start in range(0, len(points), CHUNK):
        rows = slice(start, start + CHUNK)
        yield rows, as_points(as_batch(points[rows]))


def as_points(values: Values) -> Points:
    """Points from numbers, or from arrays of one length, flat or as columns."""
    if isinstance(values, Points):
        return values
    scalars = {name: v.reshape(-1, 1) if getattr(v, "ndim", 0) else v for name, v in values.items()}
    batch = max(getattr(value, "shape", ())[:1] for value in scalars.values())
    return Points(scalars, namespace(*scalars.values()), batch)
