"""What every kind of model takes, gives and must implement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from emuherd.arrays import Array, Arrays, Mask
from emuherd.numerics.formulas import take

#: No kind of model is fitted to fewer points.
MIN_POINTS = 5


class Model(Protocol):
    """A fitted regression from a point's inputs to an observable's flattened residuals.

    The inputs are the point's design coordinates, each from 0 to 1, and any that its baseline adds.
    `predict`, `std` and `error_shapes` are formulas: they take one point or a batch, as NumPy's or
    JAX's arrays, from whose namespace they take their functions, and they change nothing in place.
    A subclass inherits `restricted`.
    """

    #: The name of its kind in ``MODELS``, in campaign files and in emulator files.
    kind: ClassVar[str]

    def predict(self, x: Array) -> Array:
        """Predict the residuals.

        Parameters
        ----------
        x : numpy.ndarray
            The inputs, of shape ``(..., inputs)``.

        Returns
        -------
        numpy.ndarray
            A new array, of shape ``(..., values)``.
        """

    def restricted(self, columns: Array) -> Callable[[Array], Array]:
        """A formula like `predict` for only some values. A model may give a quicker one than this.

        Parameters
        ----------
        columns : numpy.ndarray of int
            The rising indices of the values that are wanted.

        Returns
        -------
        callable
            From inputs of shape ``(..., inputs)`` to values of shape ``(..., columns)``.
        """
        return lambda x: take(self.predict(x), columns)

    def std(self, x: Array) -> Array:
        """Standard deviation of the error of `predict`. Two of it must hold about 95% of errors.

        Parameters
        ----------
        x : numpy.ndarray
            The inputs, of shape ``(..., inputs)``.

        Returns
        -------
        numpy.ndarray
            A new array, of shape ``(..., values)``.
        """

    def error_shapes(self, x: Array) -> Array:
        """Independent errors that make up some or all of `std`, for `Predictor.covariance`.

        Parameters
        ----------
        x : numpy.ndarray
            One point's inputs, of shape ``(inputs,)``.

        Returns
        -------
        numpy.ndarray
            Of shape ``(modes, values)``. A model that doesn't know any gives no rows.
        """

    def covariances(self, inputs: Array, weights: Array, most: int) -> tuple[list[Array], Array]:
        """How its errors go together between points, for ``emuherd submit --adaptive``.

        Parameters
        ----------
        inputs : numpy.ndarray
            Candidate points, of shape ``(points, inputs)``.
        weights : numpy.ndarray
            What each value's error is multiplied by, of shape ``(values,)`` or ``(1,)``.
        most : int
            The most independent contributions to the error to give.

        Returns
        -------
        covariances : list of numpy.ndarray
            For each contribution, its covariance among the points: ``(points, points)``.
        noises : numpy.ndarray
            For each contribution, the variance of the noise that one more result would have.
        """

    def with_added_variance(self, variance: Array) -> Self:
        """A copy whose `std` also holds an error from outside the fit.

        Parameters
        ----------
        variance : numpy.ndarray
            Of shape ``(values,)``.

        Returns
        -------
        Model
            It predicts the same values.
        """

    def arrays(self) -> dict[str, Array]:
        """All that the model's kind needs to read it again from an emulator file.

        Returns
        -------
        dict of str to numpy.ndarray
            Finite arrays of float64, float32 or uint8. Those of float32 are read back as float64.
        """


@dataclass(frozen=True)
class Problem:
    """What a model is fitted to.

    Attributes
    ----------
    inputs : numpy.ndarray
        Of shape ``(points, inputs)``.
    values : numpy.ndarray
        The residuals to learn, of shape ``(points, values)``.
    error_scales : numpy.ndarray
        What an error in each value is measured against, of shape ``(values,)``.
    negligible_error : float
        An rms error, as a fraction of those scales, that nobody would notice.
    groups : numpy.ndarray
        A number for each point. Cross-validation leaves out together the points that share one.
    near_peak : numpy.ndarray of bool
        The points that lie near the likelihood's peak, where more accuracy is wanted.
    noise : numpy.ndarray or None
        If the values are noisy, the covariance of one point's errors is ``noise.T @ noise``.
    uneven : bool
        Whether the values differ so much in size that they should be divided by their scales.
    bands : sequence of int
        The index at which each stretch of values with its own physics begins, but for the first.
    order, cuts, clusters
        The campaign's options. ``cuts`` holds rising values of some inputs, by their indices.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd.models.model import Problem
    >>> x = np.random.default_rng(0).random((20, 2))
    >>> Problem.plain(x, x**2).error_scales
    array([1., 1.])
    """

    inputs: Array  # (points, inputs)
    values: Array  # (points, values)
    error_scales: Array
    negligible_error: float
    groups: Array
    near_peak: Mask
    noise: Array | None = None
    uneven: bool = False
    bands: Sequence[int] = ()
    order: int | None = None
    cuts: Mapping[int, Sequence[float]] = field(default_factory=dict)
    clusters: int = 1

    @classmethod
    def plain(cls, inputs: Array, values: Array, negligible_error: float = 1e-9) -> Self:
        """With independent points, and errors that are measured against 1."""
        scales, rows = np.ones(values.shape[1]), np.arange(len(inputs))
        return cls(inputs, values, scales, negligible_error, rows, near_peak=rows < 0)

    def take(self, rows: Mask) -> Self:
        """The problem at some of its points, as ones that are spread over the box.

        Parameters
        ----------
        rows : numpy.ndarray of bool
            Which points to keep, of shape ``(points,)``.

        Returns
        -------
        Problem
            With the same scales and options.
        """
        at = {name: getattr(self, name)[rows] for name in ("inputs", "values", "groups")}
        return replace(self, **at, near_peak=np.zeros(rows.sum(), dtype=bool))


M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True)
class Regression(Generic[M]):
    """A fitted model, with its cross-validation.

    Attributes
    ----------
    model : Model
        Fitted to all the points.
    errors : numpy.ndarray
        Each point as predicted without its group, less its true values: ``(points, values)``.
    stds : numpy.ndarray
        The std that the model claims for each of those errors.
    """

    model: M
    errors: Array
    stds: Array


@dataclass(frozen=True)
class ModelKind:
    """One entry of ``emuherd.models.MODELS``: how to fit and read a kind of model.

    Attributes
    ----------
    fit : callable
        From a `Problem` to a `Regression`, with error bars that are scaled by cross-validation.
    quick_fit : callable
        From a `Problem` to a `Model` whose error bars aren't needed, as for earlier tiers' errors.
    read : callable
        From what `Model.arrays` gave to the model. It raises ValueError or KeyError unless the
        arrays are all there and fit together.
    most_points : int
        The most training points that it takes.
    spare_points : int or None
        Unless it is asked for by name, it is tried only with so many more points than inputs.
    options : tuple of str
        Those of ``order``, ``cuts`` and ``clusters`` that it takes.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd.models import MODELS
    >>> from emuherd.models.model import Problem
    >>> x = np.random.default_rng(0).random((20, 2))
    >>> model = MODELS["polynomial"].fit(Problem.plain(x, x**2)).model
    >>> model.predict(np.array([0.5, 0.3])).round(3)
    array([0.25, 0.09])
    """

    fit: Callable[[Problem], Regression[Model]]
    quick_fit: Callable[[Problem], Model]
    read: Callable[[Arrays], Model]
    most_points: int
    spare_points: int | None = None
    options: tuple[str, ...] = ()
