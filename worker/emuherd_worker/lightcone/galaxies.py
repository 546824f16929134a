"""Galaxies on the light cone, from a TreePM run with the phases of the layers that they lie in."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from emuherd.arrays import Array, Values
from emuherd.errors import InputError
from emuherd.jobs.simulations.hosts import COMPLETE_FROM
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmResolution
from emuherd.jobs.sky.layers import FixedBox
from emuherd.physics.background import comoving_distance, omega_cb, redshift_at
from emuherd.physics.constants import CRITICAL_DENSITY, SPEED_OF_LIGHT
from emuherd_worker.galaxies.mocks import draw_galaxies
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.halos.host_catalogue import HostHalos
from emuherd_worker.lightcone.linear_spectra import LinearSpectra
from emuherd_worker.lightcone.seeds import Stream
from emuherd_worker.lightcone.tiling import Slab
from emuherd_worker.nbody.device import Device
from emuherd_worker.treepm.simulation import TreePm, TreePmState

#: The catalogue's columns. Angles are in degrees, and the mass is M200m in solar masses.
GALAXY_ROW = np.dtype(
    {
        "names": ["ra", "dec", "z_true", "z_observed", "halo_mass", "is_central"],
        "formats": ["f8", "f8", "f4", "f4", "f4", "?"],
    }
)
#: Halos are found at redshifts at most this far apart, and each set serves the nearest ones.
_OUTPUT_STEP = 0.1
#: The run resolves the halos of all but this share of the centrals. The rest are made up.
_MADE_UP = 0.12
#: In Mpc. A wider spacing gains nothing but gives too few particles to any halo.
_WIDEST_SPACING = 2.5
_MAX_GALAXIES, _MAX_BOXES_DEEP = 10**8, 25


class GalaxySample(Hod):
    """The galaxies that are wanted: their HOD, their highest redshift, and their run's size."""

    z: Annotated[float, Field(ge=0.01, le=2)]
    particles: Annotated[int, Field(ge=32, le=1024)] = 256

    def resolution(self, cosmo: Values) -> TreePmResolution:
        """Return the largest box in which `particles` resolve the halos."""
        mass, centrals = self._centrals()
        complete = np.interp(_MADE_UP, centrals.cumsum() / centrals.sum(), mass)
        spacing = (complete / (COMPLETE_FROM * CRITICAL_DENSITY * omega_cb(cosmo))) ** (1 / 3)
        box = max(10, self.particles * min(spacing, _WIDEST_SPACING))
        return TreePmResolution(particles=self.particles, box=box, steps=45, bend=0.1)

    def fixed_box(self, cosmo: Values) -> FixedBox:
        """Return the box that the layers must share, or refuse a sample that is too large."""
        fixed = FixedBox(self.resolution(cosmo).box, float(comoving_distance(cosmo, self.z)))
        if fixed.far > _MAX_BOXES_DEEP * fixed.side:
            raise InputError(
                f"These galaxies need so fine a run that its box of {fixed.side:.0f} Mpc would "
                f"repeat over {_MAX_BOXES_DEEP} times along a line of sight; lower their "
                "redshift, or raise their particles or log_mmin."
            )
        if self.rough_count(cosmo) > _MAX_GALAXIES:
            raise InputError(
                f"That would be about {self.rough_count(cosmo):.1g} galaxies, over "
                f"{_MAX_GALAXIES:.0g}; lower their redshift, or raise log_mmin or log_m1."
            )
        return fixed

    def rough_count(self, cosmo: Values) -> float:
        """Estimate the galaxies on the cone, to a factor of two."""
        mass, centrals = self._centrals()
        volume = 4 / 3 * np.pi * comoving_distance(cosmo, self.z) ** 3
        return float(centrals @ (1 + self.satellites(mass)) * volume)

    def _centrals(self) -> tuple[Array, Array]:
        """Bins of mass, and roughly the centrals in 1 Mpc^3 of each."""
        mass = np.geomspace(1e8, 1e16, 400)
        per_e_fold = 2e-4 * (mass / 1e13) ** -0.9 * np.exp(-mass / 5e14)
        return mass, per_e_fold * np.log(mass[1] / mass[0]) * self.centrals(mass)


class GalaxyRun(TreePm):
    """A TreePM run that gives the galaxies of a shell at each of its outputs."""

    def __init__(
        self, cosmo: Values, sample: GalaxySample, slabs: Sequence[Slab], device: Device
    ) -> None:
        edges = np.linspace(0, sample.z, 1 + math.ceil(sample.z / _OUTPUT_STEP))
        z = (edges[1:] + edges[:-1]) / 2
        super().__init__(cosmo, sample.resolution(cosmo), z, device, HaloFinding())
        self._host_outputs, self.final_z = self._outputs, float(z[0])
        self._sample, self._slabs, self._edges = sample, slabs, comoving_distance(cosmo, edges)

    def galaxies(self, state: TreePmState, linear: LinearSpectra, seed: int) -> Iterator[Array]:
        """Yield rows of `GALAXY_ROW`, if the last step found halos."""
        step = int(state.kicks) - self._first_kick - 1
        if step not in self._outputs:
            return
        output, run = self._outputs[::-1].index(step), self._resolution
        z, complete = self._z[output], COMPLETE_FROM * run.particle_mass(self._cosmo)
        spectrum = np.array([linear.k, linear.cold_at(z)])
        hosts = HostHalos.of_rows(self.host_halos, self._cosmo, run.box, z, spectrum, complete)
        generator = Stream.GALAXIES.generator(seed, output)
        for slab in self._slabs:
            near, far = max(slab.near, self._edges[output]), min(slab.far, self._edges[output + 1])
            margin = hosts.radius.max(initial=0)
            corners = slab.corners(near, far, margin) if near < far else ()
            copies = [
                self._in_copy(hosts, slab, corner, near, far, generator) for corner in corners
            ]
            if copies:
                yield self._rows(*map(np.concatenate, zip(*copies, strict=True)))

    def _add_spectrum(self, *_: object) -> None:
        """Measure none, as only the halos are wanted."""

    def _in_copy(
        self,
        hosts: HostHalos,
        slab: Slab,
        corner: Array,
        near: float,
        far: float,
        generator: np.random.Generator,
    ) -> tuple[Array, ...]:
        """Each copy of the box has galaxies of its own. A satellite stays with its host."""
        drawn = draw_galaxies(hosts, self._sample, generator)
        assert drawn.host is not None
        assert drawn.is_central is not None
        centres = hosts.position[drawn.host]
        position = drawn.position - slab.box * np.rint((drawn.position - centres) / slab.box)
        position = position @ slab.rotation.T + corner
        distance = np.linalg.norm(position, axis=1)
        inside = (distance >= near) & (distance < far)
        velocity, mass = drawn.velocity[inside] @ slab.rotation.T, hosts.mass[drawn.host[inside]]
        return position[inside], velocity, mass, drawn.is_central[inside]

    def _rows(self, position: Array, velocity: Array, mass: Array, is_central: Array) -> Array:
        rows, distance = np.empty(len(mass), GALAXY_ROW), np.linalg.norm(position, axis=1)
        rows["ra"] = np.degrees(np.arctan2(position[:, 1], position[:, 0])) % 360
        rows["dec"] = np.degrees(np.arcsin(position[:, 2] / distance))
        rows["z_true"] = z = redshift_at(self._cosmo, distance)
        receding = np.vecdot(position, velocity) / distance / SPEED_OF_LIGHT
        rows["z_observed"] = z + (1 + z) * receding
        rows["halo_mass"], rows["is_central"] = mass, is_central
        return rows
