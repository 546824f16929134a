"""Extend the particle-mesh runs' boost to small scales, through nested boxes.

The largest box has the phases of some of those runs, so they show how far it is from the mean.
`emuherd.spectra.nesting` then joins the smaller boxes to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emuherd.arrays import Array
from emuherd.interpolation import Interpolator
from emuherd.jobs.simulations.treepm import TreePmJob
from emuherd.spectra.nesting import BANDS, FinerBox, in_bands, join_boxes
from emuherd_worker.spectra.joining import MeasuredBoosts

#: The fractional sample variance left on the smallest scales, as standard deviations.
_LARGEST_BOX_SCATTER, _TWIN_SCATTER = 0.012, 0.035


@dataclass(frozen=True)
class BoxSpectrum:
    """One box's power and any twin's, over the linear one, as means over its realisations."""

    job: TreePmJob
    k: Array
    modes: Array
    boost: Array
    twin: Array | None = None

    def in_bands(self, values: Array) -> Array:
        """Return values in its shells as one column in the `BANDS`."""
        return in_bands(self.k, values)[:, None]


def extend_with_boxes(
    pm: MeasuredBoosts, same_phases: Array, boxes: Sequence[BoxSpectrum], linear: Array, kmax: float
) -> MeasuredBoosts:
    """Return boosts on the largest box's shells, at the resolution of the smallest.

    `same_phases` is the boost of the particle-mesh runs whose phases the largest box has.
    `linear` is the linear power in the `BANDS`.
    """
    largest, *smaller = boxes
    k, n_pm, x = largest.k, len(pm.k), largest.k * largest.job.spacing
    deviations = np.log(pm.boosts / same_phases)
    # Beyond the mesh, the clusters that set the last shells count for less and less.
    last_deviation = deviations[:, 3 * n_pm // 4 :].mean(axis=1)
    beyond_mesh = np.outer(last_deviation, k[n_pm] / k[n_pm:])
    log_boost, scatter = np.log(largest.boost), np.zeros((2, len(k)))
    scatter[0] = _LARGEST_BOX_SCATTER * _onset(x) / np.sqrt(largest.job.realisations)

    finer = []
    for before, box in zip(boxes, smaller, strict=False):
        assert box.twin is not None
        spacing = before.job.spacing
        finer.append(
            FinerBox(box.in_bands(box.boost), box.in_bands(box.twin), box.job.box, spacing)
        )
        residual = _TWIN_SCATTER * _onset(k * spacing / 5) / np.sqrt(box.job.realisations)
        scatter[1] = np.hypot(scatter[1], residual)
    if finer:
        own = largest.in_bands(largest.boost)
        both = np.hstack([own, join_boxes(own, finer, linear[:, None])])
        smooth, joined = (Interpolator(np.log(BANDS)).matrix(np.log(k)) @ np.log(both)).T
        # The largest box's own detail holds the baryon wiggles, and further on its lattice.
        log_boost = joined + (log_boost - smooth) / (1 + x**8)
    boosts = np.exp(log_boost + np.hstack([deviations, beyond_mesh]))
    return replace(pm, k=k, modes=largest.modes, converged_to=kmax, boosts=boosts, scatter=scatter)


def _onset(x: Array) -> Array:
    """Rise from 0 to 1 around x = k * spacing = 1, where two resolutions start to differ."""
    return x * x / (1 + x * x)
