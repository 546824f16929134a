"""Find the redshifts at which a model switches off, so that they don't spoil the others' fit.

CAMB's halofit leaves a spectrum linear from the redshift at which it finds no nonlinear scale,
near z = 9. That redshift moves with the parameters, so the values around it jump from run to run.
No smooth model follows them, and unchecked they would choose its components and terms.
"""

import numpy as np

from emuherd.arrays import Array, Mask

#: A node jumps if it is this many times as rough as those of the axis's first quarter.
_CONTRAST = 30.0
#: Below this rms second difference of the logarithm, a node does no harm.
_HARMLESS = 1e-3


def jumping_nodes(residuals: Array) -> Mask:
    """Which nodes of the last axis jump, from logarithms of shape (runs, wavenumbers, nodes)."""
    if residuals.shape[-1] < 3:
        return np.zeros(residuals.shape[-1], dtype=bool)
    bends = np.diff(residuals, 2).var(axis=0)
    roughness = np.pad(np.sqrt(bends.mean(axis=0)), 1, mode="edge")
    usual = np.median(roughness[: 1 + len(roughness) // 4])
    return np.asarray(roughness > max(_CONTRAST * usual, _HARMLESS))
