"""The smallest ellipsoid of a cloud's own shape that holds the cloud."""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.formulas import sum_along


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid in a model's inputs."""

    #: (inputs + 1, inputs): its centre, then the map to the unit ball.
    rows: Array

    @classmethod
    def around(cls, points: Array, margin: float = 1.0) -> "Ellipsoid":
        """The one around these points, with its radius times `margin`."""
        centre, sizes = points.mean(axis=0), np.ptp(points, axis=0)
        sizes = np.where(sizes > 0, sizes, 1)
        _, widths, turn = np.linalg.svd((points - centre) / sizes, full_matrices=False)
        # Extra inputs follow from the others, so the cloud may be all but flat.
        whitener = turn.T / np.hypot(widths, 1e-3 * widths[0]) / sizes[:, None]
        reach = margin * np.linalg.norm((points - centre) @ whitener, axis=1).max()
        return cls(np.vstack([centre, whitener / reach]))

    def squared_radius(self, x: Array) -> Array:
        """The squared distance from its centre, which is 1 on its surface."""
        offsets = (x - self.rows[0]).dot(self.rows[1:])
        return sum_along(offsets * offsets, -1)
