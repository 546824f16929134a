"""The kinetic Sunyaev-Zel'dovich (kSZ) effect, with electrons that follow the matter.

Along a line of sight the linear flow cancels, as it is a gradient. At a slab's two surfaces the
flow is cut, which leaves its potential there. That would outweigh the true signal below ell = 60,
so it is taken out again.
"""

import numpy as np
from scipy.ndimage import map_coordinates

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.pm import PmResolution
from emuherd.physics.background import hubble_rate, redshift_at
from emuherd.physics.constants import SPEED_OF_LIGHT
from emuherd.physics.growth import growth
from emuherd.sky.healpix import Sphere
from emuherd_worker.lightcone.shells import Shell
from emuherd_worker.lightcone.tiling import Slab
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.initial_conditions.particles import Phases, draw_field

_T_CMB = 2.7255e6  # In microkelvin.
#: Thomson's optical depth in one Mpc today, for omega_b = 1 in ionised hydrogen.
_DEPTH_PER_MPC = 2.3052e-5
_HELIUM = 0.245  # Its share of the baryons' mass. It has lost both electrons.
#: The potential is mostly in the longest waves, so a grid of this side holds it.
_GRID = 128
_PIXELS_AT_ONCE = 2**17


def shell_weight(cosmo: Values, shell: Shell) -> float:
    """Return the microkelvin that one km/s of a shell's momentum gives."""
    return _kernel(cosmo, (shell.z_near + shell.z_far) / 2) * (shell.far - shell.near)


class FlowPotential:
    """The potential of a box's linear flow. `power` is its linear spectrum, grown to today."""

    def __init__(
        self, k: Array, power: Array, run: PmResolution, phases: Phases, threads: Threads
    ) -> None:
        size, cpu = min(run.particles, _GRID), Cpu(threads)
        grid = PmResolution(particles=size, mesh=2 * size, box=run.box)
        self._values, self._threads = np.empty((size,) * 3, np.float32), threads
        cpu.to_real(draw_field(k, power / k**4, grid, phases, cpu), self._values)

    def remove_cuts(self, ksz: Array, slab: Slab, cosmo: Values) -> None:
        """Take what a slab's two surfaces have left out of a map, in place."""
        for distance, sign in ((slab.far, 1), (slab.near, -1)):
            z = float(redshift_at(cosmo, distance))
            a = np.array([1 / (1 + z)])
            factors = growth(cosmo, a)
            (km_per_s,) = a * hubble_rate(cosmo, a) * factors.f * factors.d1
            arguments = ksz, slab, distance, -sign * _kernel(cosmo, z) * km_per_s
            self._threads.parallel_for(self._add, len(ksz), *arguments)

    def _add(
        self, ksz: Array, slab: Slab, distance: float, factor: float, start: int, stop: int
    ) -> None:
        base = Sphere.of(ksz).base
        for first in range(start, stop, _PIXELS_AT_ONCE):
            pixels = np.arange(first, min(first + _PIXELS_AT_ONCE, stop))
            # The grid's first point lies a quarter of its spacing from the box's corner.
            places = len(self._values) * slab.in_box(distance * base.pix2vec(pixels)).T - 0.25
            ksz[pixels] += factor * map_coordinates(self._values, places, order=1, mode="grid-wrap")


def _kernel(cosmo: Values, z: float) -> float:
    """The microkelvin from one Mpc of mean density that recedes at one km/s."""
    depth = _DEPTH_PER_MPC * cosmo["omega_b"] * (1 - _HELIUM / 2) * (1 + z) ** 2
    return -_T_CMB * depth / SPEED_OF_LIGHT
