"""From an emulator's predictions to a measurement's values: picked from a grid, or averaged."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from emuherd import Predictor
from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.prediction.predictor import MAX_CORRELATED
from emuherd_coordinator.tables.measurements.measurement import Measurement
from emuherd_coordinator.tables.measurements.windows import Windows

_MAX_NODES, _MIN_NODES = 800, 30
#: A batch of predictions holds about so many numbers, or else one point's.
_MAX_NUMBERS = 2**21


class Projection:
    """The linear map W from predictions, on the grid of a measurement's coordinates, to it."""

    def __init__(self, predictor: Predictor, measurement: Measurement) -> None:
        self._predictor, self._measurement = predictor, measurement
        self._axes, self._matrix = self._on_grid(measurement.windows)

    def values(self, points: Arrays) -> Array:
        """The values that would be measured, a row for each point of a batch."""
        count, cells = self._matrix.shape
        grids = (self._predictor(batch, **self._axes) for batch in _batches(points, cells))
        rows = [(self._matrix @ grid.reshape(-1, cells).T).T for grid in grids]
        return np.concatenate([np.zeros((0, count)), *rows])

    def covariance(self, points: Arrays) -> Array:
        """Covariance of the emulation error in those values, W C W^T, averaged over the points.

        The error is smooth, so windows take it from a subset of their nodes.
        """
        windows, axes, matrix = self._measurement.windows, self._axes, self._matrix
        if windows:
            others = math.prod(len(nodes) for name, nodes in axes.items() if name != windows.axis)
            most = min(_MAX_NODES, MAX_CORRELATED // others)
            if most < _MIN_NODES:
                raise InputError(
                    f"Beside its bins, the measurement has {others:,} distinct places, and "
                    f"{MAX_CORRELATED // _MIN_NODES} is the most; give fewer."
                )
            axes, matrix = self._on_grid(_thinned(windows, most))
        count, cells = len(next(iter(points.values()))), matrix.shape[1]
        total = np.zeros((cells, cells))
        for batch in _batches(points, cells**2):
            total += self._predictor.covariance(batch, **axes).sum(axis=0)
        return matrix @ (matrix @ total).T / max(count, 1)

    def _on_grid(
        self, windows: Windows | None
    ) -> tuple[dict[str, Array], "scipy.sparse.csr_array"]:
        """The grid's axes, and the matrix that takes its flattened values to the measured ones."""
        count, coordinates = len(self._measurement.values), self._measurement.coordinates
        weights = scipy.sparse.coo_array(windows.weights if windows else np.ones((count, 1)))
        axes, cells = {}, np.zeros(weights.nnz, dtype=int)
        for name in (axis.name for axis in self._predictor.observable.axes):
            if windows and name == windows.axis:
                axes[name], index = windows.nodes, weights.col
            else:
                axes[name], index = np.unique(coordinates[name], return_inverse=True)
                index = index[weights.row]
            cells = cells * len(axes[name]) + index
        shape = count, math.prod(map(len, axes.values()))
        return axes, scipy.sparse.csr_array((weights.data, (weights.row, cells)), shape=shape)


def _batches(points: Arrays, numbers: int) -> Iterator[Arrays]:
    """The points in batches that fit in memory, if each point gives that many numbers."""
    size = max(_MAX_NUMBERS // numbers, 1)
    for start in range(0, len(next(iter(points.values()))), size):
        yield {name: values[start : start + size] for name, values in points.items()}


def _thinned(windows: Windows, most: int) -> Windows:
    """The same windows on at most that many nodes, with linear interpolation between those.

    The nodes are denser at the start, where a spectrum changes most from one to the next.
    """
    if len(windows.nodes) <= most:
        return windows
    indices = np.linspace(0, 1, most) ** 1.5 * (len(windows.nodes) - 1)
    nodes = windows.nodes[np.unique(indices.round().astype(int))]
    knots = np.concatenate([nodes[:1], nodes, nodes[-1:]])
    interpolation = scipy.interpolate.BSpline.design_matrix(windows.nodes, knots, 1)
    return Windows(windows.axis, nodes, windows.weights @ interpolation)
