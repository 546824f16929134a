"""The processor as a `Device`."""

from types import ModuleType

import ducc0
import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.initial_conditions import field
from emuherd_worker.nbody.mesh import Mesh
from emuherd_worker.nbody.power import sum_field_shells


class Cpu:
    """The processor, with a pool of threads."""

    def __init__(self, threads: Threads) -> None:
        self.xp: ModuleType = np
        self.threads = threads

    def to_device(self, array: Array) -> Array:
        """Return a NumPy array as one of this device's."""
        return array

    def to_host(self, array: Array) -> Array:
        """Return an array of this device's as NumPy's."""
        return array

    def wait(self) -> None:
        """Return once all work that was asked for is done."""

    def mesh(self, size: int) -> Mesh:
        """Make a mesh of `size` cells a side."""
        return Mesh(size, self.threads)

    def draw_field(
        self, out: Array, amplitudes: Array, seed: int, shift: float, *, fixed: bool
    ) -> None:
        """Put each `random_mode` in `out`, which is zero and laid out as a cube's real FFT."""
        arguments = out, amplitudes, np.uint64(seed), shift, fixed
        self.threads.parallel_for(field.draw, len(out), *arguments)

    def differentiate(
        self, modes: Array, factor: complex, axes: tuple[int, int], out: Array
    ) -> None:
        """Put each of the modes' `derivative` in `out`."""
        self.threads.parallel_for(field.differentiate, len(modes), modes, factor, *axes, out)

    def to_real(self, modes: Array, out: Array) -> None:
        """Put the sum of the modes' waves in `out`. The modes are overwritten."""
        options = {"out": out, "nthreads": self.threads.count, "allow_overwriting_input": True}
        ducc0.fft.c2r(modes, lastsize=len(out), forward=False, **options)

    def to_modes(self, values: Array) -> Array:
        """Return the Fourier coefficients of a cube, of which `to_real` makes it again."""
        return ducc0.fft.r2c(values, inorm=2, nthreads=self.threads.count)

    def sum_field_shells(self, modes: Array, count: int) -> Array:
        """Return NumPy's sums of 1, |k| and |delta_k|^2 over the shells from 0 to `count`."""
        return sum_field_shells(modes, count)

    def wrap(self, position: Array, size: float) -> None:
        """Wrap contiguous coordinates into the periodic box, in place."""
        cic.wrap(position.reshape(-1), size)

    def drift(self, position: Array, velocity: Array, dt: float, size: float) -> None:
        """Advance contiguous coordinates by `dt` times the velocities, in place, and wrap them."""
        cic.drift(position.reshape(-1), velocity.reshape(-1), dt, size)
