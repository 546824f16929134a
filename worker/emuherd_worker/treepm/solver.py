"""What a TreePM run needs of its device, besides the mesh: the trees and their force."""

from typing import Any, Protocol, TypeVar

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import kernel
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.greens_function import TabulatedGreensFunction
from emuherd_worker.nbody.trees.kdtree import KdTrees, build_trees
from emuherd_worker.treepm.force_split import long_range_greens_function
from emuherd_worker.treepm.short_range import short_range_force

#: Each device has trees of its own kind. Their `order` is as `KdTrees` has it.
Trees = TypeVar("Trees")
#: Below this many particles, a second thread costs more than it saves.
_GRAIN = 2**14


class TreeSolver(Protocol[Trees]):
    """Splits the force on one device. `CpuTreeSolver` documents its methods."""

    device: Device

    def long_range(self, mesh: int, discreteness: float) -> TabulatedGreensFunction: ...

    def build(self, position: Array, box_size: float) -> Trees: ...

    def reorder(self, trees: Trees, *arrays: Array) -> None: ...

    def gather(self, indices: Array, *arrays: Array) -> list[Array]: ...

    def scatter(self, indices: Array, values: Array, array: Array) -> None: ...

    def force(self, trees: Trees, softening: float, mass: float) -> Array: ...

    def indices_above(self, force: Array, squared: np.float32) -> Array: ...

    def for_halo_finder(self, trees: Trees, *arrays: Array) -> tuple[KdTrees, list[Array]]: ...


class CpuTreeSolver:
    """A `TreeSolver` on the processor. Vectors have the shape (3, particles)."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def long_range(self, mesh: int, discreteness: float) -> TabulatedGreensFunction:
        """Tabulate the mesh's Green's function."""
        return long_range_greens_function(mesh, discreteness)

    def build(self, position: Array, box_size: float) -> KdTrees:
        """Build the trees of these particles."""
        return build_trees(position, box_size, self.device.threads)

    def reorder(self, trees: KdTrees, *arrays: Array) -> None:
        """Put float32 vectors in the trees' order, in place."""
        rows = [array[axis : axis + 1] for array in arrays for axis in range(3)]

        def reorder(start: int, stop: int) -> None:
            spare = np.empty_like(rows[0])
            for row in rows[start:stop]:
                _gather(trees.order, row, spare, 0, len(trees.order))
                row[:] = spare

        self.device.threads.parallel_for(reorder, len(rows))

    def gather(self, indices: Array, *arrays: Array) -> list[Array]:
        """Return the columns of two-dimensional arrays at these indices."""
        gathered = [np.empty((len(array), len(indices)), array.dtype) for array in arrays]

        def gather(start: int, stop: int) -> None:
            for array, out in zip(arrays, gathered, strict=True):
                _gather(indices, array, out, start, stop)

        self.device.threads.parallel_for(gather, len(indices), grain=_GRAIN)
        return gathered

    def scatter(self, indices: Array, values: Array, array: Array) -> None:
        """Put columns back where they were gathered from."""
        self.device.threads.parallel_for(
            _scatter, len(indices), indices, values, array, grain=_GRAIN
        )

    def force(self, trees: KdTrees, softening: float, mass: float) -> Array:
        """Return the `short_range_force`, in the trees' order."""
        return short_range_force(trees, softening, mass, self.device.threads)

    def indices_above(self, force: Array, squared: np.float32) -> Array:
        """Return the indices of the vectors whose squared length is over a limit."""
        return _indices_above(force, squared)

    def for_halo_finder(self, trees: KdTrees, *arrays: Array) -> tuple[KdTrees, list[Array]]:
        """Return k-d trees of the same particles, and these vectors in their order, in NumPy."""
        return trees, list(arrays)


def tree_solver(device: Device) -> TreeSolver[Any]:
    """Return the solver for a device."""
    if isinstance(device, Cpu):
        return CpuTreeSolver(device)
    from emuherd_worker.treepm.gpu.solver import GpuTreeSolver

    return GpuTreeSolver(device)


@kernel
def _indices_above(force: Array, squared: np.float32) -> Array:
    indices, count = np.empty(force.shape[1], np.uint32), np.uint64(0)
    for p in range(force.shape[1]):
        x, y, z = force[0, p], force[1, p], force[2, p]
        indices[count] = p
        count += np.uint64(x * x + y * y + z * z > squared)
    return indices[:count].copy()


@kernel
def _gather(indices: Array, array: Array, out: Array, start: int, stop: int) -> None:
    for row in range(len(array)):
        for p in range(np.uint64(start), np.uint64(stop)):
            out[row, p] = array[row, indices[p]]


@kernel
def _scatter(indices: Array, values: Array, array: Array, start: int, stop: int) -> None:
    for row in range(len(array)):
        for p in range(np.uint64(start), np.uint64(stop)):
            array[row, indices[p]] = values[row, p]
