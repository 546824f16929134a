"""Main effects and Sobol indices: which parameters move an observable, along its first axis.

Points are uniform in the design coordinates, inside the trained region. Constraints make those
depend on each other, so both estimators are of conditional moments (Kucherenko et al. 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.extras import require_extra
from emuherd.observables import Axis
from emuherd.parameters import ParameterSpace
from emuherd.prediction.predictor import Predictor

#: Where main effects are given, as shares of each parameter's range.
LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_DEGREE = 8  # Of the polynomial that stands for a main effect.
_REPEATS = 4  # Independent samples, whose scatter gives the error.
_MAX_DRAWS = 200
_BLOCK = 128  # Points whose predictions are held at once.
#: These cost no prediction, and only tell how the parameters are spread over the region.
_REGION_POINTS = 2**14


@dataclass(frozen=True)
class Sensitivity:
    """How much each parameter moves an observable, along one of its axes.

    Below, ``p`` counts the varied parameters and ``m`` the nodes of the axis, or 1 for a scalar.

    Attributes
    ----------
    parameters : tuple of str
        The varied parameters.
    labels : tuple of str
        Their design coordinates, which are what is varied.
    axis : Axis or None
        The axis along which the arrays run.
    held : dict of str to float
        The values at which the other axes are held.
    mean, std : numpy.ndarray
        The observable's mean and scatter over the region, of shape ``(m,)``, in its unit.
    first_order : numpy.ndarray
        The share of the variance that is due to a parameter alone, of shape ``(p, m)``.
    total : numpy.ndarray
        The same with its interactions.
    error : numpy.ndarray
        The larger of the two shares' standard errors, from sampling.
    levels : numpy.ndarray
        Five values of each design coordinate, of shape ``(p, 5)``.
    main_effects : numpy.ndarray
        At each of those, the mean over all other parameters less the overall mean, of shape
        ``(p, 5, m)``.
    """

    parameters: tuple[str, ...]
    labels: tuple[str, ...]
    axis: Axis | None
    held: dict[str, float]
    mean: Array
    std: Array
    first_order: Array
    total: Array
    error: Array
    levels: Array
    main_effects: Array


class _Sums(NamedTuple):
    """Running sums over the predictions, which aren't kept themselves."""

    products: Array  # Of the polynomial's terms with each other. The last term is 1.
    moments: Array  # Of the terms with the values.
    squares: Array
    redraw_variances: Array  # Half the squared change in redrawing each parameter.


class _Estimates(NamedTuple):
    first_order: Array
    total: Array
    effects: Array
    mean: Array
    std: Array


def sensitivity(
    predictor: Predictor, /, *, samples: int = 2048, seed: int = 1, **axes: float
) -> Sensitivity:
    """Sobol indices and main effects of an observable, over its trained region.

    Parameters
    ----------
    predictor : Predictor
        The observable to study.
    samples : int, optional
        From 256 to 65,536, and rounded up to a power of two. Each costs one prediction more than
        there are parameters.
    seed : int, optional
        For the random points.
    **axes : float
        A value to hold an axis at. The result runs along the first axis that isn't held, and any
        later ones are held at their first node.

    Returns
    -------
    Sensitivity
        The indices and effects along that axis.

    Raises
    ------
    ValueError
        If `samples` is out of range, or an axis is unknown or given several values.

    Examples
    --------
    >>> import emuherd
    >>> from emuherd.sensitivity import sensitivity
    >>> result = sensitivity(emuherd.load("planck")["H0"], samples=256)
    >>> result.parameters[result.first_order.argmax()]
    'omch2'
    """
    require_extra("fit", "scipy")
    if not 256 <= samples <= 2**16:
        raise InputError(f"samples is {samples}, and must lie from 256 to {2**16}.")
    space = predictor.space
    free = [axis for axis in predictor.observable.axes if axis.name not in axes]
    axis, held = next(iter(free), None), {each.name: each.nodes[0] for each in free[1:]} | axes
    if any(np.ndim(each) for each in held.values()):
        raise InputError("Hold each axis at one value.")
    size, generator = 2 ** int(np.ceil(np.log2(samples / _REPEATS))), np.random.default_rng(seed)
    inside = _inside(space, _REGION_POINTS, generator)[:, : len(space.varied)]
    region = _Region(inside)
    offset = predictor(space.from_unit(inside[:1]), **held).ravel()  # Sums keep their digits.

    def predict(places: Array) -> Array:
        return predictor(space.from_unit(places), **held).reshape(len(places), -1) - offset

    repeats = [
        reduce(_add, (_sums(space, region, predict, block, generator) for block in blocks))
        for _ in range(_REPEATS)
        for blocks in [np.split(_inside(space, size, generator), -(-size // _BLOCK))]
    ]
    estimates = region.estimates(reduce(_add, repeats))
    scatter = np.std([region.estimates(each)[:2] for each in repeats], axis=0, ddof=1).max(axis=0)
    low, high = np.array([each.range for each in space.varied.values()]).T
    return Sensitivity(
        parameters=tuple(space.varied),
        labels=tuple(each.coordinate or name for name, each in space.varied.items()),
        axis=axis,
        held=held,
        mean=offset + estimates.mean,
        std=estimates.std,
        first_order=estimates.first_order,
        total=estimates.total,
        error=scatter / np.sqrt(_REPEATS),
        levels=(low + (high - low) * (region.low + np.outer(LEVELS, region.width))).T,
        main_effects=estimates.effects,
    )


def _inside(space: ParameterSpace, size: int, generator: np.random.Generator) -> Array:
    """Pairs of points: each row holds one in the region, and then one anywhere in the box."""
    from scipy.stats import qmc  # An extra, and slow to import.

    count = len(space.varied)
    sequence, pairs = qmc.Sobol(2 * count, rng=generator), np.zeros((0, 2 * count))
    for _ in range(_MAX_DRAWS):
        block = sequence.random(size)
        pairs = np.concatenate([pairs, block[space.allows(block[:, :count])]])
        if len(pairs) >= size:
            return pairs[:size]
    raise InputError("The trained region is too small a part of its box to sample.")


def _add(one: _Sums, other: _Sums) -> _Sums:
    return _Sums(*map(np.add, one, other))


def _sums(
    space: ParameterSpace,
    region: "_Region",
    predict: Callable[[Array], Array],
    pairs: Array,
    generator: np.random.Generator,
) -> _Sums:
    places, others = np.hsplit(pairs, 2)
    drawn, values = [places], [predict(places)]
    for index in range(len(space.varied)):
        moved = places.copy()
        moved[:, index] = others[:, index]
        outside = np.arange(len(moved))
        for _ in range(_MAX_DRAWS):
            if not len(outside := outside[~space.allows(moved[outside])]):
                break
            moved[outside, index] = generator.random(len(outside))
        moved[outside] = places[outside]
        drawn.append(moved)
        values.append(predict(moved))
    redraw_variances = np.array([_squares(each - values[0]) / 2 for each in values[1:]])
    terms, stacked = region.terms(np.concatenate(drawn)), np.concatenate(values)
    return _Sums(terms.T @ terms, terms.T @ stacked, _squares(stacked), redraw_variances)


def _squares(values: Array) -> Array:
    """The sum of squares down each column."""
    return np.einsum("ij,ij->j", values, values)


class _Region:
    """The spread of the parameters over the region, and the fit of main effects there.

    Main effects come from one fit of a polynomial in each parameter to all the values. Fitted one
    at a time, each would have the others' effects for noise.
    """

    def __init__(self, places: Array) -> None:
        self.low = np.round(places.min(axis=0), 2)
        self.width = np.maximum(np.round(places.max(axis=0), 2) - self.low, 0.01)
        self._means = np.zeros(1)
        terms = self.terms(places)[:, :-1]
        self._means = terms.mean(axis=0)
        self._products = np.cov(terms, rowvar=False, bias=True)

    def terms(self, places: Array) -> Array:
        terms = legvander(2 * (places - self.low) / self.width - 1, _DEGREE)[..., 1:]
        return np.column_stack([terms.reshape(len(places), -1) - self._means, np.ones(len(places))])

    def estimates(self, sums: _Sums) -> _Estimates:
        count = sums.products[-1, -1]
        fitted = np.linalg.pinv(sums.products, hermitian=True) @ sums.moments
        shared = self._products @ fitted[:-1]
        unexplained = np.maximum(sums.squares - (fitted * sums.moments).sum(axis=0), 0) / count
        variance = (fitted[:-1] * shared).sum(axis=0) + unexplained
        whole = np.where(sums.squares > 0, variance, np.inf)
        first, effects, at_levels = [], [], legvander(2 * LEVELS - 1, _DEGREE)[:, 1:]
        for start in range(0, len(shared), _DEGREE):
            block = slice(start, start + _DEGREE)
            given = np.linalg.lstsq(self._products[block, block], shared[block])[0]
            first.append((given * shared[block]).sum(axis=0) / whole)
            effects.append((at_levels - self._means[block]) @ given)
        total = sums.redraw_variances * (len(first) + 1) / count / whole
        return _Estimates(np.array(first), total, np.array(effects), fitted[-1], np.sqrt(variance))
