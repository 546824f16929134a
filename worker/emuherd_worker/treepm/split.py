"""Newton's force in two parts: the mesh's, and a short-range rest that ends at `REACH`.

The mesh's part is the pull of a ball of that radius, whose density falls as 1 - r^2 / REACH^2.
Outside the ball that is Newton's. Balls with softer edges need a longer reach for the same error.
Lengths are in cells, which are half of the particles' spacing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import spherical_jn

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel

REACH = 5.25
#: The ball's enclosed mass over r^3, in rising powers of r^2.
BALL = (2.5 / REACH**3, -1.5 / REACH**5)

#: Between these rms contrasts of the linear field, the lattice is lost.
_STIRRING = (0.3, 0.7)


def graininess(contrast: float) -> float:
    """How far the force is that of point masses, from 0 to 1, and not of a fluid.

    Point masses on a lattice grow too slowly (Marcos et al. 2006). So while there is a lattice, the
    force has only the waves that it can carry, each at full strength, and no short-range part.
    """
    through = float(np.clip((contrast - _STIRRING[0]) / (_STIRRING[1] - _STIRRING[0]), 0, 1))
    return through * through * (3 - 2 * through)


@dataclass(frozen=True)
class LongRange:
    """Minus the potential of a unit contrast, at each wave vector with no negative component."""

    values: Array

    def apply(self, sheets: Array, first: int, scale: float) -> None:
        _multiply(sheets, first, self.values, np.float32(scale))


def long_range(mesh: int, grainy: float = 1) -> LongRange:
    """Hockney and Eastwood's best kernel for cloud-in-cell and a central difference."""
    numbers = np.arange(mesh // 2 + 1)
    k = 2 * np.pi * numbers / mesh
    slope = np.where(2 * numbers == mesh, 0, np.sin(k))
    window = np.sinc(numbers / mesh) ** 4
    x = REACH * k[1] * np.sqrt(np.maximum(np.arange(3 * numbers[-1] ** 2 + 1), 1))
    ball = 15 * spherical_jn(2, x) / x**2
    sharpening = window / (1 - 2 / 3 * np.sin(k / 2) ** 2) ** 2
    values = np.empty((len(k),) * 3, np.float32)
    _tabulate(
        values, k, slope, grainy * ball, sharpening, (1 - grainy, (4 * numbers < mesh) / window)
    )
    return LongRange(values)


@kernel
def _tabulate(
    values: Array, k: Array, slope: Array, ball: Array, undo: Array, fluid: tuple[float, Array]
) -> None:
    share, carried = fluid
    for x in range(len(k)):
        for y in range(len(k)):
            for z in range(len(k)):
                along = k[x] * slope[x] + k[y] * slope[y] + k[z] * slope[z]
                lengths = (slope[x] ** 2 + slope[y] ** 2 + slope[z] ** 2) * (
                    k[x] ** 2 + k[y] ** 2 + k[z] ** 2
                )
                strength = ball[x * x + y * y + z * z] * undo[x] * undo[y] * undo[z]
                strength += share * carried[x] * carried[y] * carried[z]
                values[x, y, z] = strength * along / lengths if lengths else 0


@kernel
def _multiply(sheets: Array, first: int, values: Array, scale: np.float32) -> None:
    """Coefficients are the constant, then a cosine and a sine for each wavenumber but the last."""
    top = len(values) - 1
    for x in range(len(sheets)):
        for place in range(sheets.shape[1]):
            row, own = sheets[x, place], values[(x + 1) // 2, (first + place + 1) // 2]
            row[0] *= scale * own[0]
            pairs, inner = row[1:], own[1:]
            for z in range(top - 1):
                pairs[2 * z] *= scale * inner[z]
                pairs[2 * z + 1] *= scale * inner[z]
            row[2 * top - 1] *= scale * own[top]
