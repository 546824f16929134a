"""Choose the boxes of a light cone, and estimate their time and memory.

A multipole ell is the wavenumber ell / chi at the distance chi. So the cone is cut into *layers*,
each half as far as the one behind, and each is filled with copies of a box half as large.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emuherd.arrays import Values
from emuherd.jobs.simulations.pm import START_A, PmJob
from emuherd.jobs.sky.settings import SkySettings
from emuherd.physics.background import comoving_distance, redshift_at

#: The number of layers follows from this universe, so that it is the same in all of a campaign.
TYPICAL_BACKGROUND = {"omega_m": 0.143, "omega_nu": 0.0, "h": 0.68, "w0": -1.0, "wa": 0.0}
#: The particles' spacing at a layer's far side, times the highest wavenumber that is wanted there:
#: what is aimed at, and the most.
_K_SPACING, _MOST_K_SPACING = 0.6, 0.7
#: The multipole of a box's longest wave at its layer's far side, unless that needs more particles.
_FUNDAMENTAL = 17
#: The particles along a box's side. Their meshes transform quickly, and the last needs 5.5 GB.
_SIZES = (16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 448)
#: The innermost layer reaches this share of the way to the nearest bin's sources, unless its box
#: would then be under `_SMALLEST_BOX` Mpc, which is no fair sample of the universe.
_INNERMOST, _SMALLEST_BOX = 0.3, 150.0
#: The spectrum is trusted from this multiple of the boxes' fundamental multipole.
_FUNDAMENTALS_LOST = 1.4
#: Within this share of the innermost layer's radius, shot noise rules the highest multipoles.
_UNRESOLVED = 1 / 4
#: In Mpc. The lattice of sparser particles is never erased, and its moire shows in the pixels.
_WIDEST_SPACING = 20.0
#: The errors that can be promised, each for sources from this z and boxes from this side in Mpc.
#: Small boxes lack long waves and rare clusters. `benchmarks/sky_maps.py redshifts` tests these.
_PERCENTS = {5: (0.45, 280.0), 10: (0.25, 160.0), 25: (0.0, 120.0)}
#: A layer's steps are even in ln(a + this), so that they are short when halos' orbits are.
STEP_OFFSET = 1.0
#: The steps that a run to today would take, at two spacings in Mpc. A finer mesh resolves quicker
#: orbits, and longer steps would puff halos up. `benchmarks/sky_maps.py steps` tests these.
_STEPS_AT_SPACINGS = {0.6: 54, 2.4: 30}
_FEWEST_STEPS = 10
#: On one core: for each particle that crosses the cone, and for each pixel of each shell.
_CROSSING_SECONDS, _PIXEL_SECONDS, _SHELLS_IN_A_LAYER = 7e-9, 2e-8, 20


@dataclass(frozen=True)
class ConeLayer:
    """The part of a light cone between two comoving distances in Mpc, and the run that fills it.

    Attributes
    ----------
    field
        Layers with the same number have the same box and phases.
    """

    near: float
    far: float
    run: PmJob
    field: int

    @property
    def crossings(self) -> float:
        """The number of particles that cross the cone in it."""
        return 4 / 3 * np.pi * (self.far**3 - self.near**3) / self.spacing**3

    @property
    def resolved_from(self) -> float:
        """Its near side, but for the innermost layer, whose nearest particles are too sparse."""
        return self.near or _UNRESOLVED * self.far

    @property
    def spacing(self) -> float:
        return self.run.box / self.run.particles


@dataclass(frozen=True)
class FixedBox:
    """A box that all layers must use up to the distance `far`, because galaxies lie in it."""

    side: float
    far: float


class Accuracy(NamedTuple):
    """The multipoles between which a bin's spectrum is good to about so many percent."""

    ell_min: int
    ell_max: int
    percent: int


def choose_layers(
    sky: SkySettings, cosmo: Values, fixed: FixedBox | None = None
) -> list[ConeLayer]:
    """Return the layers, from the farthest. Without `fixed`, the universe only scales them."""
    particles = _nearest_size(2 * np.pi * sky.highest_multipole / (_FUNDAMENTAL * _K_SPACING))
    widest = _MOST_K_SPACING / sky.highest_multipole  # The angle of the particles' spacing.
    typical = float(comoving_distance(TYPICAL_BACKGROUND, sky.depth))
    # A box's side over its layer's outer radius.
    aspect = max(min(2 * np.pi / _FUNDAMENTAL, particles * widest), _SMALLEST_BOX / typical)
    depth = float(comoving_distance(cosmo, sky.depth))
    edges = depth / 2.0 ** np.arange(_count(sky, aspect))
    shared = max(fixed.far, edges[-1]) if fixed else 0.0
    if fixed:  # It takes the place of an edge near it, rather than make a thin layer.
        kept = [edge for edge in edges[1:] if not 0.75 < edge / shared < 1.15]
        edges = np.unique([max(depth, shared), shared, *kept])[::-1]
    layers = []
    for number, (far, near) in enumerate(zip(edges, [*edges[1:], 0.0], strict=True), 1):
        box, field = (fixed.side, 0) if fixed and far <= shared else (aspect * far, number)
        needed = box * max(0.999 / (widest * far), typical / depth / _WIDEST_SPACING)
        size = next((size for size in _SIZES if size >= needed), _SIZES[-1])
        size = max(size, particles if field else 0)
        steps = layer_steps(box / size, float(redshift_at(cosmo, near)))
        run = PmJob(particles=size, mesh=2 * size, box=box, steps=steps)
        layers.append(ConeLayer(float(near), float(far), run, field))
    return layers


def accuracy(
    sky: SkySettings, cosmo: Values, layers: Sequence[ConeLayer], z: float
) -> Accuracy | None:
    """Return how well the layers give the spectrum of sources at a mean z, if they do at all."""
    distance = float(comoving_distance(cosmo, z))
    lenses = [layer for layer in layers if layer.near < distance]
    lowest = max(2 * np.pi * min(layer.far, distance) / layer.run.box for layer in lenses)
    resolved = min(_MOST_K_SPACING * layer.far / layer.spacing for layer in lenses)
    resolved *= min(1, _INNERMOST * distance / layers[-1].far)
    ell_min = math.ceil(_FUNDAMENTALS_LOST * max(lowest, _FUNDAMENTAL))
    ell_max = min(sky.highest_multipole, round(resolved))
    box = min(layer.run.box for layer in lenses if layer.far > _INNERMOST * distance)
    percents = [
        percent for percent, (near, small) in _PERCENTS.items() if z >= near and box >= small
    ]
    return (
        Accuracy(ell_min, ell_max, percents[0]) if percents and ell_max >= 1.25 * ell_min else None
    )


def layer_steps(spacing: float, final_z: float) -> int:
    """Return the steps of a run to this redshift, whose particles are so many Mpc apart."""
    spacings, steps = zip(*_STEPS_AT_SPACINGS.items(), strict=True)
    start, end, today = np.log(np.array([START_A, 1 / (1 + final_z), 1]) + STEP_OFFSET)
    to_today = np.interp(np.log(spacing), np.log(spacings), steps)
    return max(_FEWEST_STEPS, round(to_today * (end - start) / (today - start)))


def layer_seconds(sky: SkySettings, layer: ConeLayer) -> float:
    """Estimate a layer's time on one core."""
    shells = _SHELLS_IN_A_LAYER * _PIXEL_SECONDS * 12 * sky.nside**2 * (1 + sky.bins / 4)
    return layer.run.cost() + _CROSSING_SECONDS * layer.crossings + shells


def transform_seconds(sky: SkySettings) -> float:
    """Estimate the time on one core of what is done with the finished maps."""
    return 3e-8 * sky.nside**3 * sky.bins


def megabytes(sky: SkySettings, of_runs: int) -> int:
    """Estimate the peak memory: of a run with a shell and the maps, or of the maps' transforms."""
    million_pixels = 12e-6 * sky.nside**2
    running = of_runs + million_pixels * (32 + 4 * sky.bins)
    return math.ceil(max(running, 400 + million_pixels * (110 + 16 * sky.bins)))


def _count(sky: SkySettings, aspect: float) -> int:
    far, nearest = comoving_distance(
        TYPICAL_BACKGROUND, np.array([sky.depth, sky.mean_redshifts.min()])
    )
    wanted = math.ceil(math.log2(far / (_INNERMOST * nearest)))
    return 1 + max(0, min(wanted, math.floor(math.log2(aspect * far / _SMALLEST_BOX))))


def _nearest_size(particles: float) -> int:
    return min(_SIZES, key=lambda size: abs(math.log(size / particles)))
