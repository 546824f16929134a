"""Principal components of an observable, with a Gaussian process for each one's weight."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.models.components import Components
from emuherd.models.error_bars import Widening
from emuherd.models.gaussian_process.process import JITTER, GaussianProcess
from emuherd.numerics.formulas import root_of

MAX_TRAINING_POINTS = 5000  # An exact Gaussian process costs the cube of this.
_OWN_ARRAYS = ("centre", "mean", "basis", "scales", "floor")
_PROCESS_ARRAYS = ("inputs", "kernels", "amplitudes", "weights")


@dataclass(frozen=True)
class GaussianProcessModel:
    """A `Model` whose values are `mean` plus the processes' predictions times `basis`."""

    kind: ClassVar[str] = "gaussian_process"

    centre: Array  # (inputs,)
    mean: Array  # (values,)
    basis: Array  # (components, values)
    scales: Array  # (values,): what cross-validation multiplies the processes' variance by.
    floor: Array  # (values,): the variance of what the components leave out.
    process: GaussianProcess
    widening: Widening

    def predict(self, x: Array) -> Array:
        return self.process.mean(x - self.centre).dot(self.basis) + self.mean

    def restricted(self, columns: Array) -> Callable[[Array], Array]:
        components = Components(self.mean, [self.basis], columns)
        return lambda x: components(self.process.mean(x - self.centre))

    def std(self, x: Array) -> Array:
        variances = self.process.variance(x - self.centre)
        std = root_of(self.scales * (variances @ self.basis**2) + self.floor)
        return std * self.widening(x, variances.sum(axis=-1))[..., None]

    def error_shapes(self, x: Array) -> Array:
        variances = self.process.variance(x - self.centre)
        shapes = root_of(variances[:, None] * self.scales) * self.basis
        return shapes * self.widening(x, variances.sum())

    def covariances(self, inputs: Array, weights: Array, most: int) -> tuple[list[Array], Array]:
        """The covariances of the components that add most to the weighted error."""
        places, process = inputs - self.centre, self.process
        sizes = (self.scales * (self.basis * weights) ** 2).mean(axis=1)
        typical = sizes * process.variance(places[:50]).mean(axis=0)
        chosen = np.argsort(-typical)[:most]
        noises = (sizes * process.amplitudes * (process.kernels[:, -1] + JITTER))[chosen]
        return [
            sizes[component] * process.covariance_among(places, component) for component in chosen
        ], noises

    def with_added_variance(self, variance: Array) -> Self:
        return replace(self, floor=self.floor + variance)

    def times(self, sizes: Array) -> "GaussianProcessModel":
        """The model of its values multiplied by these sizes."""
        return replace(
            self, mean=self.mean * sizes, basis=self.basis * sizes, floor=self.floor * sizes**2
        )

    def arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _OWN_ARRAYS}
        arrays |= {name: getattr(self.process, name) for name in _PROCESS_ARRAYS}
        return arrays | self.widening.arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "GaussianProcessModel":
        """Read a stored model. Raises ValueError or KeyError unless the arrays fit together."""
        (points, inputs), (components, values) = arrays["inputs"].shape, arrays["basis"].shape
        shapes = {
            "centre": (inputs,),
            "mean": (values,),
            "scales": (values,),
            "floor": (values,),
            "kernels": (components, inputs + 2),
            "amplitudes": (components,),
            "weights": (components, points),
        }
        if any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("the arrays' shapes disagree")
        if points > MAX_TRAINING_POINTS:
            raise ValueError("it has too many points")
        if any((arrays[name] < 0).any() for name in ("scales", "floor", "kernels", "amplitudes")):
            raise ValueError("a variance is negative")
        process = GaussianProcess(**{name: arrays[name] for name in _PROCESS_ARRAYS})
        fields = {name: arrays[name] for name in _OWN_ARRAYS}
        return cls(**fields, process=process, widening=Widening.from_arrays(arrays, inputs))
