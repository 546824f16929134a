"""A particle-mesh run that gives the shells of its layer of the light cone as it goes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.jobs.sky.layers import STEP_OFFSET, ConeLayer
from emuherd.physics.background import comoving_distance, redshift_at
from emuherd_worker.lightcone.crossings import COUNT_SHIFT, VELOCITY_UNIT, Drift, add_crossings
from emuherd_worker.lightcone.tiling import Slab
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.simulation import Simulation, SimulationState

#: A shell's far side is at most this factor further than its near side. Its particles count by
#: volume, and a map wants them by depth, which then changes a spectrum by under 0.5%.
_THICKEST = 1.11
#: Around the observer, where the lensing is weak, shells end at these shares of `resolved_from`.
_UNRESOLVED_SHELLS = (0.75, 0.5, 0.25)


@dataclass(frozen=True, eq=False)
class Shell:
    """The matter that the light cone meets between two distances, as maps in ring order.

    Attributes
    ----------
    near, far : float
        Its comoving radii in Mpc.
    z_near, z_far : float
        Their redshifts.
    density : ndarray of float32, shape (12 nside**2,)
        The contrast delta of cold dark matter and baryons, as the mean over a pixel's volume.
    momentum : ndarray of float32, shape (12 nside**2,)
        The same mean of 1 + delta times the peculiar velocity away from the observer, in km/s.
    """

    near: float
    far: float
    z_near: float
    z_far: float
    density: Array
    momentum: Array


class LayerRun(Simulation):
    """A run that ends when the cone leaves its layer."""

    step_offset = STEP_OFFSET

    def __init__(
        self, cosmo: Values, layer: ConeLayer, slabs: Sequence[Slab], nside: int, device: Device
    ) -> None:
        self.final_z = float(redshift_at(cosmo, layer.near))
        super().__init__(cosmo, layer.run, np.array([self.final_z]), device)
        self._layer, self._slabs, self._nside = layer, slabs, nside
        self._cone = np.append(comoving_distance(cosmo, 1 / self._a[:-1] - 1), layer.near)

    def shells(self, state: SimulationState) -> Iterator[Shell]:
        """Yield the shells that the last step swept through, from the farthest."""
        step = int(state.kicks) - 1
        if step + 1 == len(self._cone):  # The last step moves nothing.
            return
        for slab in self._slabs:
            near, far = max(slab.near, self._cone[step + 1]), min(slab.far, self._cone[step])
            for outer, inner in pairwise(self._radii(near, far)):
                yield self._shell(state, step, slab, inner, outer)

    def share_crossed(self, state: SimulationState) -> float:
        """Return the share of the layer's volume that the cone has been through."""
        near, far = self._layer.near, self._layer.far
        cone = min(far, self._cone[min(int(state.kicks), len(self._cone) - 1)])
        return (far**3 - cone**3) / (far**3 - near**3)

    def _radii(self, near: float, far: float) -> list[float]:
        if far <= near:
            return []
        inner = min(far, max(near, self._layer.resolved_from))
        radii = np.geomspace(far, inner, 1 + math.ceil(math.log(far / inner, _THICKEST))).tolist()
        unresolved = [self._layer.resolved_from * share for share in _UNRESOLVED_SHELLS]
        return radii + [r for r in unresolved if near < r < inner] + [near] * bool(near < inner)

    def _shell(
        self, state: SimulationState, step: int, slab: Slab, near: float, far: float
    ) -> Shell:
        mesh, device, count = self._resolution.mesh, self._device, 12 * self._nside**2
        cell, ends = slab.box / mesh, [step + 1, step]
        cone, start = self._cone[ends]
        km_per_s = cell * np.interp((near + far) / 2, self._cone[ends], self._km_per_s[ends])
        lengths = np.array([cone, start - cone, near, far]) / cell
        growth = self._growth.d1[step + 1] - self._growth.d1[step]
        drift = Drift(*np.array([growth, *lengths, km_per_s / VELOCITY_UNIT, self._nside], "f4"))
        # `add_crossings` takes particles up to half a box outside their own.
        corners = (slab.corners(near, far, margin=0.6 * slab.box) / cell).astype(np.float32)
        particles, rotation = (state.position, state.velocity), slab.rotation.astype(np.float32)
        pixels = device.xp.zeros(count, np.int64)
        if isinstance(device, Cpu):
            add_crossings(*particles, mesh, rotation, corners, drift, pixels, device.threads)
        else:
            from emuherd_worker.lightcone.gpu import add_crossings_on_gpu

            add_crossings_on_gpu(device.xp, *particles, rotation, corners, drift, pixels)
        sums = device.to_host(pixels)
        counts = (sums + (1 << (COUNT_SHIFT - 1))) >> COUNT_SHIFT
        sums -= counts << COUNT_SHIFT
        mean = 4 / 3 * np.pi * (far**3 - near**3) / self._layer.spacing**3 / count
        density = np.multiply(counts, 1 / mean, dtype=np.float32) - 1
        momentum = np.multiply(sums, VELOCITY_UNIT / mean, dtype=np.float32)
        z_near, z_far = redshift_at(self._cosmo, np.array([near, far])).tolist()
        return Shell(near, far, z_near, z_far, density, momentum)
