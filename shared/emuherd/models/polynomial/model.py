"""Pico's model (Fendt and Wandelt 2007): polynomials for Karhunen-Loeve components.

One layer of polynomials covers the box. A second may correct it near the likelihood's peak, and
fades out around there. Each band of the observable's axis has components and terms of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from emuherd.arrays import Array, Arrays, PickledAsFields, within
from emuherd.models.components import Components
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.models.error_bars import Widening
from emuherd.models.polynomial.legendre import HIGHEST_ORDER, Terms
from emuherd.models.polynomial.partition import smooth_step
from emuherd.models.polynomial.ridge import triangular_factor
from emuherd.numerics.formulas import join, known_zero, root_of, scalar, sum_along, take

#: The near-peak layer is whole out to its furthest point, and gone at this squared radius.
FADED = 2.0
#: Marks a term that a band does without.
UNUSED = -1.0


@dataclass(frozen=True)
class Layer(PickledAsFields):
    """Polynomials for the weights of all bands' components: over the box, or near the peak."""

    frame: Array  # (2, inputs): the centre and the half-width of its points.
    terms: Terms
    coefficients: Array  # (terms, components of every band)
    points: Array  # (points, inputs), in the frame.
    ridges: Array  # (bands, terms)
    noise: Array  # (values,): the standard deviation of what no term explains.
    widening: Widening

    def weights(self, x: Array) -> Array:
        """The weights of the components at some inputs."""
        centre, half_width, terms, coefficients, cells, collect = self._by_cell
        x = (x - centre) / half_width
        columns = terms(x).dot(coefficients)
        if collect is None:
            return columns
        return (columns * terms.cells.memberships(x).dot(cells)).dot(collect)

    def std(self, x: Array, widths: Array, floor: Array) -> Array:
        """The std from the noise, from the uncertainty of the coefficients, and from the floor."""
        row = self.terms((x - self.frame[0]) / self.frame[1])
        roots = (take(row, used).dot(root) for used, root in self._covariance_roots)
        factors = 1 + join(*(scalar(sum_along(root * root, -1)) for root in roots))
        variance = self.noise**2 * factors.repeat(widths, axis=-1) + floor
        return root_of(variance) * self.widening(x, sum_along(factors, -1) / len(widths))[..., None]

    def error_covariances(self, inputs: Array) -> list[Array]:
        """For each band, the covariance of its errors among these inputs, over its noise's."""
        rows = self.terms((inputs - self.frame[0]) / self.frame[1])
        return [(each := rows[:, used] @ root) @ each.T for used, root in self._covariance_roots]

    @cached_property
    def _by_cell(self) -> tuple[Array, Array, Terms, Array, Array, Array | None]:
        """The coefficients, arranged for speed: cells share most terms, and few bands have any.

        After the frame come the distinct terms, with a column of coefficients for each component,
        and for each again in every cell where it differs. Then come the matrices from cells to
        their columns, and from columns to their components, which is None if there are no cells.
        """
        degrees, cell = self.terms.degrees.copy(), self.terms.degrees[:, -1]
        degrees[:, -1] = 0
        degrees, places = np.unique(degrees, axis=0, return_inverse=True)
        table = np.zeros((1 + len(self.terms.walls), len(degrees), self.coefficients.shape[1]))
        table[cell, places] = self.coefficients
        used: Array = np.asarray(table.any(axis=1))
        used[0] = True
        cell, component = np.nonzero(used)
        cells = (cell == np.arange(1, len(table))[:, None]) | (cell == 0)
        collect = np.eye(table.shape[2])[component] if cell.any() else None
        terms, coefficients = Terms(degrees, self.terms.walls), table[cell, :, component].T.copy()
        return self.frame[0], self.frame[1], terms, coefficients, cells.astype(float), collect

    @cached_property
    def _covariance_roots(self) -> list[tuple[Array, Array]]:
        """A square root of each band's covariance of coefficients. They are large, so made late."""
        roots = []
        for ridges in self.ridges:
            used = np.flatnonzero(ridges != UNUSED)
            terms = Terms(self.terms.degrees[used], self.terms.walls)
            factor = triangular_factor(terms, self.points, self.points[:, :0], ridges[used])
            roots.append((used, np.linalg.inv(factor)))
        return roots

    def arrays(self) -> dict[str, Array]:
        columns = {name: getattr(self, name) for name in ("frame", "points", "ridges")}
        return columns | {
            "degrees": self.terms.degrees,
            "walls": self.terms.walls,
            "coefficients": self.coefficients,
            "noise": self.noise.astype(np.float32),
            **self.widening.arrays(),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], bases: Sequence[Array]) -> "Layer":
        degrees, walls = arrays["degrees"], arrays["walls"]
        terms, inputs = len(degrees), arrays["frame"].shape[1]
        shapes = {
            "frame": (2, inputs),
            "degrees": (terms, inputs + 1),
            "walls": (*walls.shape[:2], inputs + 1),
            "coefficients": (terms, sum(len(basis) for basis in bases)),
            "points": (len(arrays["points"]), inputs),
            "ridges": (len(bases), terms),
            "noise": (sum(basis.shape[1] for basis in bases),),
        }
        if any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("the arrays' shapes disagree")
        if degrees.dtype != np.uint8 or (degrees > [*[HIGHEST_ORDER] * inputs, len(walls)]).any():
            raise ValueError("a term is out of range")
        widening = Widening.from_arrays(arrays, inputs)
        rest = {name: arrays[name] for name in ("coefficients", "points", "ridges", "noise")}
        return cls(arrays["frame"], Terms(degrees, walls), **rest, widening=widening)


@dataclass(frozen=True)
class PolynomialModel(PickledAsFields):
    """A `Model` whose values are `mean` plus the layers' weights times each band's basis."""

    kind: ClassVar[str] = "polynomial"

    mean: Array  # (values,)
    bases: Sequence[Array]  # For each band, (components, values).
    floor: Array  # (values,): variance from outside the fit.
    box: Layer
    peak: tuple[Layer, Ellipsoid] | None = None

    def predict(self, x: Array) -> Array:
        return self._components(self._weights(x))

    def restricted(self, columns: Array) -> Callable[[Array], Array]:
        components = Components(self.mean, self.bases, columns)
        return lambda x: components(self._weights(x))

    def std(self, x: Array) -> Array:
        widths = np.array([basis.shape[1] for basis in self.bases])
        std = self.box.std(x, widths, self.floor)
        if self.peak and not known_zero(share := _share(self.peak[1], x)):
            std += share * (self.peak[0].std(x, widths, self.floor) - std)
        return std

    def error_shapes(self, x: Array) -> Array:
        """None: its errors are those of the terms that it lacks, whose shapes it can't know."""
        return np.zeros((0, len(self.mean)))

    def covariances(self, inputs: Array, weights: Array, most: int) -> tuple[list[Array], Array]:
        """The covariance of each band's error."""
        ends = np.cumsum([basis.shape[1] for basis in self.bases])[:-1]
        noises = np.array([band.sum() for band in np.split((self.box.noise * weights) ** 2, ends)])
        pairs = zip(noises, self.box.error_covariances(inputs), strict=True)
        return [noise * covariance for noise, covariance in pairs][:most], noises[:most]

    def with_added_variance(self, variance: Array) -> Self:
        return replace(self, floor=self.floor + variance)

    def _weights(self, x: Array) -> Array:
        weights = self.box.weights(x)
        if self.peak and not known_zero(share := _share(self.peak[1], x)):
            weights += share * self.peak[0].weights(x)
        return weights

    @cached_property
    def _components(self) -> Components:
        return Components(self.mean, self.bases)

    def arrays(self) -> dict[str, Array]:
        """Its arrays. The bases were rounded to float32 before the fit, so they lose nothing."""
        arrays = {"mean": self.mean, "floor": self.floor.astype(np.float32)}
        arrays |= {f"bases/{n}": basis.astype(np.float32) for n, basis in enumerate(self.bases)}
        arrays |= {f"box/{name}": array for name, array in self.box.arrays().items()}
        if self.peak:
            arrays |= {f"peak/{name}": array for name, array in self.peak[0].arrays().items()}
            arrays["peak/region"] = self.peak[1].rows
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PolynomialModel":
        """Read a stored model. Raises ValueError or KeyError unless the arrays fit together."""
        bases = [arrays[f"bases/{n}"] for n in range(len(within(arrays, "bases/")))]
        box, peak = Layer.from_arrays(within(arrays, "box/"), bases), None
        if near := within(arrays, "peak/"):
            peak = Layer.from_arrays(near, bases), Ellipsoid(near["region"])
        if not arrays["mean"].shape == arrays["floor"].shape == box.noise.shape:
            raise ValueError("the arrays' shapes disagree")
        return cls(arrays["mean"], bases, arrays["floor"], box, peak)


def _share(region: Ellipsoid, x: Array) -> Array:
    """How much of the near-peak layer counts at these inputs, from 0 to 1."""
    return smooth_step((FADED - region.squared_radius(x)[..., None]) / (FADED - 1))
