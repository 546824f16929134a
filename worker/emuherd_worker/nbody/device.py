"""The device that a run's particles live on: the processor, or an NVIDIA GPU.

Time stepping, growth and the formulas are the same for both. A device has only the loops.
"""

from types import ModuleType
from typing import Protocol

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.greens_function import GreensFunction
from emuherd_worker.nbody.power import ShellSums
from emuherd_worker.nbody.steps import KickDrift


class PoissonSolver(Protocol):
    """A periodic mesh on a device. `Mesh` documents its methods."""

    size: int

    def solve(
        self, position: Array, green: GreensFunction, shells: ShellSums | None = None
    ) -> None: ...

    def measure(self, position: Array, shells: ShellSums) -> None: ...

    def advance(self, position: Array, velocity: Array, step: KickDrift) -> None: ...


class Device(Protocol):
    """Holds arrays, and loops over their particles or modes. `Cpu` documents its methods.

    Attributes
    ----------
    xp
        NumPy or CuPy, whichever makes its arrays.
    threads
        The processor's threads. They find the halos, whatever the device.
    """

    xp: ModuleType
    threads: Threads

    def to_device(self, array: Array) -> Array: ...

    def to_host(self, array: Array) -> Array: ...

    def wait(self) -> None: ...

    def mesh(self, size: int) -> PoissonSolver: ...

    def draw_field(
        self, out: Array, amplitudes: Array, seed: int, shift: float, *, fixed: bool
    ) -> None: ...

    def differentiate(
        self, modes: Array, factor: complex, axes: tuple[int, int], out: Array
    ) -> None: ...

    def to_real(self, modes: Array, out: Array) -> None: ...

    def to_modes(self, values: Array) -> Array: ...

    def sum_field_shells(self, modes: Array, count: int) -> Array: ...

    def wrap(self, position: Array, size: float) -> None: ...

    def drift(self, position: Array, velocity: Array, dt: float, size: float) -> None: ...
