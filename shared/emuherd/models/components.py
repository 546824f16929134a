"""Principal components of an observable, with a Gaussian process for each one's weight."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from emuherd.arrays import Array
from emuherd.models.gaussian_process import GaussianProcess


@dataclass(frozen=True)
class ComponentModel:
    kind: ClassVar = "gaussian_process"

    centre: Array  # (inputs,)
    mean: Array  # (values,)
    basis: Array  # (components, values)
    scales: Array  # (values,): what cross-validation multiplies the processes' variance by.
    floor: Array  # (values,): the variance of what the components leave out.
    process: GaussianProcess

    def predict(self, x: Array) -> Array:
        values = self.process.mean(x - self.centre) @ self.basis
        values += self.mean
        return values

    def std(self, x: Array) -> Array:
        variance = self.process.variance(x - self.centre) @ self.basis**2
        return np.sqrt(self.scales * variance + self.floor)

    def arrays(self) -> dict[str, Array]:
        own = {name: getattr(self, name) for name in ("centre", "mean", "basis", "scales", "floor")}
        names = ("inputs", "kernels", "amplitudes", "weights")
        return own | {name: getattr(self.process, name) for name in names}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "ComponentModel":
        """Raises ValueError or KeyError unless the arrays are all there and fit together."""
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
        if any((arrays[name] < 0).any() for name in ("scales", "floor", "kernels", "amplitudes")):
            raise ValueError("a variance is negative")
        process = GaussianProcess(
            arrays["inputs"], arrays["kernels"], arrays["amplitudes"], arrays["weights"]
        )
        return cls(
            arrays["centre"],
            arrays["mean"],
            arrays["basis"],
            arrays["scales"],
            arrays["floor"],
            process,
        )
