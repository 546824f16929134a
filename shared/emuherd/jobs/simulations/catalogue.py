"""A halo catalogue's columns: what they can hold, and how closely honest replicas agree in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ColumnTolerance

#: Each column's name and unit.
COLUMNS = {
    "redshift": "",
    **dict.fromkeys(("x", "y", "z"), "Mpc"),
    **dict.fromkeys(("vx", "vy", "vz"), "km/s"),
    "fof_mass": "Msun",
    "so_mass": "Msun",
    "concentration": "",
    "particles": "",
}
#: Where a concentration is measured at all, it lies between these. Elsewhere it is 0.
CONCENTRATIONS = (1, 40)

_MAX_SPEED = 30_000  # km/s, a tenth of light's speed.
_POSITION_RTOL = 1e-5  # Positions are in single precision.


def column_tolerances(
    box: float, spacing: float, particle_mass: float, slack: float
) -> tuple[ColumnTolerance, ...]:
    """Return the tolerance of each of the `COLUMNS`, times `slack`.

    About 95% of an honest replica's halos are within these in all columns at once. `box` and the
    mean particle `spacing` are in Mpc, and `particle_mass` is in solar masses.
    """

    def within(absolute: float, relative: float = 0, period: float = 0) -> ColumnTolerance:
        return ColumnTolerance(absolute=slack * absolute, relative=slack * relative, period=period)

    return (
        ColumnTolerance(absolute=1e-3),
        *[within(spacing / 2, period=box)] * 3,
        *[within(50, 0.2)] * 3,
        *[within(10 * particle_mass, 0.3)] * 2,
        within(1, 0.4),
        within(10, 0.3),
    )


@dataclass(frozen=True)
class CatalogueLimits:
    """What a run's settings and cosmology fix about its catalogue.

    Attributes
    ----------
    particles, fewest
        The number of particles in the whole box, and in the smallest group that is listed.
    """

    box: float
    particles: int
    fewest: int
    particle_mass: float

    def impossibilities(self, arrays: Arrays, outputs: Mapping[str, Output]) -> Iterator[str]:
        """Yield a clause for each impossible thing in a result's catalogue."""
        rows, (sizes, z) = arrays["halos"], (axis.values for axis in outputs["fof_counts"].axes)
        halos = dict(zip(COLUMNS, rows.T, strict=True))
        for column, (possible, expected) in self._column_checks(halos, z).items():
            if not possible.all():
                yield f"its halos hold a {column} that is not {expected}"
        if len(np.unique(rows[:, :7], axis=0)) < len(rows):
            yield "its halos list one halo twice"
        at_z = (halos["redshift"][:, None] == z).astype(float)
        if (halos["particles"] @ at_z > self.particles).any():
            yield "its halos hold more particles than the box"
        for name, listed in count_halos(halos, self.particle_mass, sizes, z).items():
            unlisted = arrays[name] - listed
            # Only a full table may leave out its smallest halos.
            if (unlisted < 0).any() or (unlisted.any() and len(rows) < outputs["halos"].shape[0]):
                yield f"its halos are not those that its {name} count"

    def _column_checks(self, halos: Arrays, z: Array) -> dict[str, tuple[Array, str]]:
        """Return for each column which rows hold a possible value, and what such a value is."""
        members, concentration = halos["particles"], halos["concentration"]
        in_group, in_sphere = (halos[f"{name}_mass"] / self.particle_mass for name in ("fof", "so"))
        low, high = CONCENTRATIONS
        in_box = {x: np.abs(halos[x] / self.box - 0.5) <= 0.5 + _POSITION_RTOL for x in "xyz"}
        slow = {v: np.abs(halos[v]) < _MAX_SPEED for v in ("vx", "vy", "vz")}
        return {
            "redshift": (np.isin(halos["redshift"], z), "one of the run's outputs"),
            **{name: (possible, "in the box") for name, possible in in_box.items()},
            **{name: (possible, f"below {_MAX_SPEED} km/s") for name, possible in slow.items()},
            "particles": (
                (members == np.rint(members)) & (members >= self.fewest),
                f"a whole number of at least {self.fewest}",
            ),
            "fof_mass": (np.isclose(in_group, members, rtol=1e-9), "that of the group's particles"),
            "so_mass": (
                np.isclose(in_sphere, np.rint(in_sphere).clip(0, self.particles), rtol=1e-9),
                "that of some of the box's particles",
            ),
            "concentration": (
                (concentration == 0) | ((concentration >= low) & (concentration <= high)),
                f"0, or from {low} to {high}",
            ),
        }


def count_halos(halos: Arrays, particle_mass: float, sizes: Array, z: Array) -> dict[str, Array]:
    """Count the groups and the spheres with at least each size, in arrays of shape (sizes, z)."""
    at_z = (halos["redshift"][:, None] == z).astype(float)
    members = {name: np.rint(halos[f"{name}_mass"] / particle_mass) for name in ("fof", "so")}
    return {f"{name}_counts": (n >= sizes[:, None]) @ at_z for name, n in members.items()}
