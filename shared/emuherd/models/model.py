"""What every kind of model takes, gives and must implement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from emuherd.arrays import Array, Arrays, Mask

#: No kind of model is fitted to fewer points.
FEWEST_POINTS = 5


class Model(Protocol):
    """A fitted regression from a point's inputs to an observable's flattened residuals.

    The inputs are the point's design coordinates, each from 0 to 1, and any that its baseline adds.
    """

    #: The name of its kind in `MODELS`, in campaign files and in emulator files.
    kind: ClassVar[str]

    @property
    def mean(self) -> Array:
        """The mean of its training values, of shape (values,)."""

    def predict(self, x: Array) -> Array:
        """The values, of shape (values,), at inputs of shape (inputs,), which may be complex."""

    def std(self, x: Array) -> Array:
        """The standard deviation of the error of `predict`, in the same shape."""

    def error_shapes(self, x: Array) -> Array:
        """Independent errors that make up some or all of `std`, of shape (modes, values).

        A model that doesn't know how its errors are correlated gives no rows.
        """

    def covariances(self, inputs: Array, weights: Array, most: int) -> tuple[list[Array], Array]:
        """How its errors go together between points, for `emuherd submit --adaptive`.

        For up to `most` independent contributions to the error times `weights`: their covariance
        matrices among the rows of `inputs`, and the variance of one more result's noise in each.
        """

    def with_added_variance(self, variance: Array) -> Self:
        """The same model, with this added to the square of `std` at its central points."""

    def arrays(self) -> dict[str, Array]:
        """All that it needs to be read again: finite arrays of float64, float32 or uint8."""


@dataclass(frozen=True)
class Problem:
    """What a model is fitted to."""

    inputs: Array  # (points, inputs)
    values: Array  # (points, values)
    #: (values,): what an error in each value is measured against.
    error_scales: Array
    #: An rms error, as a fraction of those, that nobody would notice.
    negligible_error: float
    #: (points,): cross-validation leaves out together the rows that have the same number.
    groups: Array
    #: (points,): the rows that lie near the likelihood's peak, where more accuracy is wanted.
    near_peak: Mask
    #: If the values are noisy, the covariance of one row's errors is noise^T noise.
    noise: Array | None = None
    #: Whether the values differ so much in size that they should be divided by their error scales.
    uneven: bool = False
    #: The index at which each stretch of values with its own physics begins, but for the first.
    bands: Sequence[int] = ()
    #: The campaign's options. `cuts` holds rising values of some inputs, by their indices.
    order: int | None = None
    cuts: Mapping[int, Sequence[float]] = field(default_factory=dict)
    clusters: int = 1

    @classmethod
    def plain(cls, inputs: Array, values: Array, negligible_error: float = 1e-9) -> Self:
        """With independent points, and errors that are measured against 1."""
        scales, rows = np.ones(values.shape[1]), np.arange(len(inputs))
        return cls(inputs, values, scales, negligible_error, rows, near_peak=rows < 0)

    def take(self, rows: Mask) -> Self:
        """With only these rows, as independent points that are spread over the box."""
        own = np.arange(rows.sum())
        return replace(
            self, inputs=self.inputs[rows], values=self.values[rows], groups=own, near_peak=own < 0
        )


M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True)
class Regression(Generic[M]):
    """A fitted model, and its cross-validation."""

    model: M
    #: (points, values): each point predicted without its group, less its true value; and its std.
    errors: Array
    stds: Array


@dataclass(frozen=True)
class ModelKind:
    """One entry of `emuherd.models.MODELS`."""

    #: Fits a model, and scales its error bars by cross-validation.
    fit: Callable[[Problem], Regression[Model]]
    #: Fits one whose error bars aren't needed, as for the errors of earlier tiers.
    quick_fit: Callable[[Problem], Model]
    #: Reads what `Model.arrays` gave. Raises ValueError or KeyError if they don't fit together.
    read: Callable[[Arrays], Model]
    most_points: int
    #: Unless it is asked for by name, it is tried only with so many more points than inputs.
    spare_points: int | None = None
    #: Those of `order`, `cuts` and `clusters` that it takes.
    options: tuple[str, ...] = ()
