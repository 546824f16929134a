"""What a TreePM run needs of a GPU, besides its mesh."""

import numpy as np
from numba import cuda

from emuherd.arrays import Array
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.devices.gpu.launching import Kernel
from emuherd_worker.nbody.devices.gpu.modes import indices_of
from emuherd_worker.nbody.greens_function import TabulatedGreensFunction
from emuherd_worker.nbody.trees.kdtree import KdTrees, build_trees
from emuherd_worker.treepm.force_split import influence, influence_factors
from emuherd_worker.treepm.gpu.tree import HilbertTree, build_tree
from emuherd_worker.treepm.gpu.walk import short_range_force


class GpuTreeSolver:
    """A `TreeSolver` on a GPU. `CpuTreeSolver` documents its methods."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def long_range(self, mesh: int, discreteness: float) -> TabulatedGreensFunction:
        per_axis, ball = influence_factors(mesh, discreteness)
        values = self.device.xp.empty((len(per_axis),) * 3, np.float32)
        arrays = map(self.device.to_device, (per_axis, ball))
        _tabulate(values.size, values, *arrays, 1.0 - discreteness)
        return TabulatedGreensFunction(values)

    def build(self, position: Array, box_size: float) -> HilbertTree:
        return build_tree(self.device.xp, position, box_size)

    def reorder(self, trees: HilbertTree, *arrays: Array) -> None:
        for array in arrays:
            array[...] = array.take(trees.order, axis=1)

    def gather(self, indices: Array, *arrays: Array) -> list[Array]:
        return [array.take(indices, axis=1) for array in arrays]

    def scatter(self, indices: Array, values: Array, array: Array) -> None:
        array[:, indices] = values

    def force(self, trees: HilbertTree, softening: float, mass: float) -> Array:
        return short_range_force(self.device.xp, trees, softening, mass)

    def indices_above(self, force: Array, squared: np.float32) -> Array:
        return self.device.xp.flatnonzero((force * force).sum(axis=0) > squared)

    def for_halo_finder(self, trees: HilbertTree, *arrays: Array) -> tuple[KdTrees, list[Array]]:
        to_host = self.device.to_host
        found = build_trees(to_host(trees.points), trees.box_size, self.device.threads)
        return found, [to_host(array).take(found.order, axis=1) for array in arrays]


@Kernel
def _tabulate(values: Array, per_axis: Array, ball: Array, fluid_weight: float) -> None:
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        x, y, z = indices_of(i, len(values), len(values))
        values[x, y, z] = influence(x, y, z, per_axis, ball, fluid_weight)
