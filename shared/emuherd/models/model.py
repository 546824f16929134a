"""What fitting either kind of model gives."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from emuherd.arrays import Array
from emuherd.models.gaussian_process.model import GaussianProcessModel
from emuherd.models.polynomial.model import PolynomialModel

Model = GaussianProcessModel | PolynomialModel
M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True)
class Regression(Generic[M]):
    model: M
    #: (points, values): each point predicted from the others, less its true value; and its std.
    errors: Array
    stds: Array
