"""Carry the particle-mesh runs' boost to small scales, through nested boxes.

The largest box has the phases of some of those runs, so they show how far it strays from the mean.
Each smaller box adds only its ratio to its own twin, which is as coarse as the box before. What a
small box lacks or happens to hold is in both, and cancels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.spectra.convolution import smooth_ratio
from emuherd_worker.spectra.joining import Measured

#: The scatter that is left on the smallest scales: in the largest box, and in a twin's ratio.
_UNSHARED, _UNCANCELLED = 0.012, 0.035


@dataclass(frozen=True)
class BoxSpectrum:
    """One box at one redshift, as a mean over its realisations."""

    k: Array
    modes: Array
    realisations: int
    #: The largest box's power over its own linear field's, or a smaller one's over its twin's.
    ratio: Array
    #: In Mpc: the largest box's own, or the twin's.
    spacing: float


def nested(
    mesh_runs: Measured, same_phases: Array, boxes: Sequence[BoxSpectrum], kmax: float
) -> Measured:
    """`same_phases` is the boost of the particle-mesh runs that the first box repeats."""
    largest, *smaller = boxes
    k, shared = largest.k, len(mesh_runs.k)
    strays = np.log(mesh_runs.boosts / same_phases)
    # Beyond the mesh, the clusters that set the last shells count for less and less.
    last = strays[:, 3 * shared // 4 :].mean(axis=1)
    log_boosts = np.log(largest.ratio) + np.hstack([strays, np.outer(last, k[shared] / k[shared:])])

    scatter = np.zeros((2, len(k)))
    scatter[0] = _UNSHARED * _onset(k * largest.spacing) / np.sqrt(largest.realisations)
    for box in smaller:
        errors = np.sqrt(2 / box.modes / box.realisations) * _onset(box.k * box.spacing)
        log_boosts += smooth_ratio(k * box.spacing, box.k * box.spacing, np.log(box.ratio), errors)
        left = _UNCANCELLED * _onset(k * box.spacing / 5) / np.sqrt(box.realisations)
        scatter[1] = np.hypot(scatter[1], left)
    boosts = np.exp(log_boosts)
    return replace(
        mesh_runs, k=k, modes=largest.modes, converged_to=kmax, boosts=boosts, scatter=scatter
    )


def _onset(x: Array) -> Array:
    """Two resolutions agree on large scales, and part where k times the spacing is near 1."""
    return x * x / (1 + x * x)
