"""Error bars: how they widen away from the training points, and their scale by cross-validation.

`benchmarks/error_bars.py` measures how often they hold the truth.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.numerics.formulas import namespace

_FOLDS = 5
_TWO_SIGMA = 0.9545
_POINTS_FOR_HALF_TRUST = 50
_POINTS_FOR_DOUBLE = 8
#: A Gaussian's standard deviation over its median size.
MEDIAN_TO_STD = 1.48
#: An input that varies by less than this is a constant, as where its parameters are fixed.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Widening:
    """A factor on a model's std, which is 1 among the central half of its training points.

    Cross-validation measures how well a model interpolates. At the edge of the training points it
    extrapolates, and its errors grow faster than its own variance says. So the std grows as the
    squared distance from the points' centre, and as the fourth root of that variance. In few
    dimensions the points crowd up to the edge and the errors jump there, so it grows faster still
    past nine in ten of them.

    Attributes
    ----------
    metric : Array
        The weights of the inputs' squared offsets, whose sum is 1 at the median training point.
    rim : Array
        That sum at the ninth decile of the training points.
    typical_variance : Array
        The model's own variance at the median left-out point.
    """

    centre: Array  # (inputs,)
    metric: Array
    rim: Array
    typical_variance: Array

    @classmethod
    def around(cls, inputs: Array, variances: Array) -> "Widening":
        """The widening for training points at these inputs, with these left-out variances."""
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
        varies = spread > ROUNDING * np.maximum(np.abs(centre), 1)
        metric = np.divide(1, spread**2, out=np.zeros_like(spread), where=varies)
        median, rim = np.quantile((inputs - centre) ** 2 @ metric, [0.5, 0.9])
        typical_variance = np.asarray(np.median(variances) or 1.0)
        ninth_decile = np.asarray(rim / median if median else 1.0)
        return cls(centre, metric / (median or 1), ninth_decile, typical_variance)

    @classmethod
    def none(cls, inputs: int) -> "Widening":
        """A factor of 1 everywhere."""
        return cls(np.zeros(inputs), np.zeros(inputs), np.ones(()), np.asarray(np.finfo(float).max))

    def __call__(self, x: Array, variance: Array) -> Array:
        """The factor at one point or at each row, given the model's own variance there."""
        squared_distance = ((x - self.centre) ** 2).dot(self.metric)
        xp, dimensions = namespace(x), max(int(np.count_nonzero(self.metric)), 1)
        excess = xp.maximum(variance / self.typical_variance, 1)
        past_rim = xp.maximum(squared_distance / self.rim, 1) ** (4 / dimensions)
        return xp.maximum(squared_distance, 1) * past_rim * excess**0.25

    def arrays(self) -> dict[str, Array]:
        return {f"widening/{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], inputs: int) -> "Widening":
        """Read a stored widening. Files before format 4 have none."""
        if "widening/centre" not in arrays:
            return cls.none(inputs)
        widening = cls(*(arrays[f"widening/{field.name}"] for field in fields(cls)))
        shapes = [array.shape for array in vars(widening).values()]
        if (
            shapes != [(inputs,), (inputs,), (), ()]
            or min(widening.rim, widening.typical_variance) <= 0
        ):
            raise ValueError("the widening doesn't fit its model")
        return widening


def folds(groups: Array, most_searched: int) -> list[Mask]:
    """The points to leave out, in turn and by whole groups, of the search for terms or kernels.

    There are none if the search sees under half of the groups anyway.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    count = numbers.max() + 1
    fold = np.random.default_rng(0).permutation(count)[numbers] % _FOLDS
    return [fold == number for number in range(min(_FOLDS, count)) if count < 2 * most_searched]


def calibrate(errors: Array, stds: Array, groups: Array) -> Array:
    """The factor on each value's std that puts 95% of the errors within two of it.

    With few points, each leans towards the common one.
    """
    tested = stds > 0
    if not (errors[tested] != 0).any():
        return np.ones(errors.shape[1])
    count = len(np.unique(groups))
    ratios = np.abs(errors) / np.where(tested, stds, 1)
    # One bad point is no trend.
    cap = 1.5 * np.quantile(ratios[tested & (errors != 0)], _TWO_SIGMA)
    rms = np.sqrt((np.minimum(ratios, cap) ** 2).mean(axis=0))
    shape = np.where(rms > 0, rms, 1) ** (count / (count + _POINTS_FOR_HALF_TRUST))
    # A scale from few points is itself unsure, and they seldom include a hard one.
    margin = 1 + (_POINTS_FOR_DOUBLE / count) ** 2
    return shape * margin * np.quantile((ratios / shape)[tested], _TWO_SIGMA) / 2
