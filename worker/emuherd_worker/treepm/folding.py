"""Measure power beyond the mesh's resolution by folding the box (Jenkins et al. 1998)."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.device import Device, PoissonSolver
from emuherd_worker.nbody.power import ShellSums, without_aliases


def folded_power_sums(
    position: Array, size: int, mesh: PoissonSolver, count: int, folds: list[int], device: Device
) -> Array:
    """Return each shell's sum of |delta_k|^2 for each folding factor, as (folds, count).

    `size` is the side of the box, in the units of `position`.
    """
    sums, folded = [], device.xp.empty_like(position)
    for fold in folds:
        device.xp.multiply(position, np.float32(fold * mesh.size / size), out=folded)
        device.wrap(folded, mesh.size)
        shells = ShellSums(mesh.size, count)
        mesh.measure(folded, shells)
        sums.append(shells.totals() / float(position.shape[1]) ** 2)
    return np.array(sums)


def join_folds(
    sums: Array, modes: Array, k: Array, mesh: int, kept: list[tuple[int, int]]
) -> Array:
    """Return the mean |delta_k|^2 in the `kept` shells, each given as (fold's index, shell)."""
    means = np.array([without_aliases(row / modes, k, mesh) for row in sums])
    return means[tuple(np.transpose(kept))]
