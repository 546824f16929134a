"""Power beyond the mesh's reach, from the box folded onto itself (Jenkins et al. 1998)."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.mesh import Mesh
from emuherd_worker.nbody.power import Shells, without_aliases


def folded_sums(position: Array, size: int, mesh: Mesh, count: int, folds: list[int]) -> Array:
    """(folds, count): each shell's sum of squared coefficients. `size` is the box in `position`."""
    sums, folded = [], np.empty_like(position)
    for fold in folds:
        np.multiply(position, np.float32(fold * mesh.size / size), out=folded)
        cic.wrap(folded.reshape(-1), mesh.size)
        shells = Shells(mesh.size, count)
        mesh.measure(folded, shells)
        sums.append(shells.totals() / float(position.shape[1]) ** 2)
    return np.array(sums)


def unfolded(sums: Array, modes: Array, k: Array, mesh: int, kept: list[tuple[int, int]]) -> Array:
    """Mean squared coefficients, in the shells that are `kept`: each a fold's place and its own."""
    means = np.array([without_aliases(each / modes, k, mesh) for each in sums])
    return means[tuple(np.transpose(kept))]
