"""Extend the particle-mesh runs' boost to small scales, through nested boxes.

The largest box has the phases of some of those runs, so they show how far it is from the mean. Each
smaller box adds only its ratio to its twin, a run with the same phases that is as coarse as the box
before. A small box's sample variance and missing long waves are in both, and cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.spectra.convolution import smooth_ratio
from emuherd_worker.spectra.joining import MeasuredBoosts

#: The fractional sample variance left on the smallest scales, as standard deviations.
_LARGEST_BOX_SCATTER, _TWIN_SCATTER = 0.012, 0.035


@dataclass(frozen=True)
class BoxSpectrum:
    """One box's spectrum at one redshift, as a mean over its realisations.

    Attributes
    ----------
    ratio
        The largest box's power over its own linear field's, or a smaller one's over its twin's.
    spacing
        The particle spacing in Mpc: the largest box's own, or the twin's.
    """

    k: Array
    modes: Array
    realisations: int
    ratio: Array
    spacing: float


def extend_with_boxes(
    pm: MeasuredBoosts, same_phases: Array, boxes: Sequence[BoxSpectrum], kmax: float
) -> MeasuredBoosts:
    """Return boosts on the largest box's shells, corrected by each smaller box in turn.

    `same_phases` is the boost of the particle-mesh runs whose phases the largest box has.
    """
    largest, *smaller = boxes
    k, n_pm = largest.k, len(pm.k)
    deviations = np.log(pm.boosts / same_phases)
    # Beyond the mesh, the clusters that set the last shells count for less and less.
    last_deviation = deviations[:, 3 * n_pm // 4 :].mean(axis=1)
    beyond_mesh = np.outer(last_deviation, k[n_pm] / k[n_pm:])
    log_boosts = np.log(largest.ratio) + np.hstack([deviations, beyond_mesh])

    scatter = np.zeros((2, len(k)))
    scatter[0] = _LARGEST_BOX_SCATTER * _onset(k * largest.spacing) / np.sqrt(largest.realisations)
    for box in smaller:
        errors = np.sqrt(2 / box.modes / box.realisations) * _onset(box.k * box.spacing)
        log_boosts += smooth_ratio(k * box.spacing, box.k * box.spacing, np.log(box.ratio), errors)
        residual = _TWIN_SCATTER * _onset(k * box.spacing / 5) / np.sqrt(box.realisations)
        scatter[1] = np.hypot(scatter[1], residual)
    boosts = np.exp(log_boosts)
    return replace(pm, k=k, modes=largest.modes, converged_to=kmax, boosts=boosts, scatter=scatter)


def _onset(x: Array) -> Array:
    """Rise from 0 to 1 around x = k * spacing = 1, where two resolutions start to differ."""
    return x * x / (1 + x * x)
