"""The region that an emulator may answer in: the campaign's, less what its points don't reach.

No design touches every face and corner, and `std` widens towards them. A part of the box is cut
off only if it is emptier than points spread evenly would leave it.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from emuherd.arrays import Array
from emuherd.errors import listed
from emuherd.models.repeated_values import groups_of, levels_of
from emuherd.parameters import ParameterSpace, Point, Support

#: An end of a range is cut off if an even spread would have put this many points there. However
#: many points there are, its share of the region need be no more, and no less, than these.
_MISSED_AT_AN_END, _SMALLEST_END, _LARGEST_END = 5, 0.01, 0.15
#: The same for a corner, of which there are far more to be empty by chance.
_MISSED_IN_A_CORNER, _SMALLEST_CORNER = 12, 0.02
_CORNER_MARGIN = 0.02
#: A gap inside one range counts if an even spread would leave one so wide with this probability.
_GAP_BY_CHANCE = 1e-4
_WIDEST_STEP = 4  # Between a grid's levels, in typical steps.
#: A hole lies this many times as far from the nearest point as any place in a few even spreads.
_HOLE, _EVEN_SPREADS = 1.25, 8
_SMALLEST_RADIUS, _SMALLEST_HOLES = 0.05, 0.005
_PROBES = 4000
#: Around a thinning cloud, the region goes this share of each point's distance from the centre
#: beyond it, and at least so far from every point.
MARGIN, _CLOUD_RADIUS = 0.3, 0.25
_ROUNDING = 1e-8


def reached_region(
    space: ParameterSpace, point_sets: Sequence[Sequence[Point]], *, thinning: bool = False
) -> tuple[ParameterSpace, list[str]]:
    """The region that every set of training points reaches, and a sentence for each cut.

    `thinning` is for a cloud that thins out, as a posterior's does. Its outermost points lie where
    they do by chance, so its region goes a little beyond them, lest it cut into the tails.
    """
    region, notes = space.with_constraints(space.binding_constraints()), []
    distinct = {np.array([space.to_unit(p) for p in points]).tobytes() for points in point_sets}
    for stored in sorted(distinct):
        units = np.frombuffer(stored).reshape(-1, len(space.varied))
        if thinning:
            region = _around_cloud(region, units)
            notes.append(
                "The emulator answers only around its training points, which follow a posterior."
            )
            continue
        for cut in (_cut_ends, _cut_gaps, _cut_corners, _cut_holes):
            region, cut_notes = cut(region, units)
            notes += cut_notes
        tied = groups_of(units)[1]
        counts = {
            name: len(levels_of(units[:, n]))
            for n, name in enumerate(space.varied)
            if n not in tied
        }
        if few := [name for name, count in counts.items() if count > 2]:
            notes.append(
                f"The training points repeat a few values of {listed(few)}, and the measured "
                "errors hold only at those. Between them they may be far larger, as std shows."
            )
    return region, notes


def _around_cloud(region: ParameterSpace, units: Array) -> ParameterSpace:
    widest_gap = KDTree(units).query(units, k=2)[0][:, 1].max()
    units = np.vstack([units, (units + MARGIN * (units - units.mean(axis=0))).clip(0, 1)])
    region = _cut_corners(_cut_ends(region, units)[0], units)[0]
    return _cut_holes(region, units, max(_HOLE * widest_gap, _CLOUD_RADIUS))[0]


def _cut_ends(region: ParameterSpace, units: Array) -> tuple[ParameterSpace, list[str]]:
    """Cut an empty end off each range, at its last point."""
    probes, lows, highs = _probes(region, 0, 1), units.min(axis=0), units.max(axis=0)
    enough = np.clip(_MISSED_AT_AN_END / len(units), _SMALLEST_END, _LARGEST_END) * len(probes)
    constraints, notes = dict(region.constraints), []
    for place, (name, span) in enumerate(region.varied.items()):
        low, high, along = lows[place], highs[place], probes[:, place]
        # Even a slight gap is out of reach of points that hardly vary.
        most = min(enough, (high - low) * len(probes))
        empty = np.array([(along < low).sum(), (along > high).sum()]) > most
        ends = np.where(empty, [low, high], [0, 1])
        if not empty.any():
            continue
        least, greatest = span.range[0] + ends * (span.range[1] - span.range[0])
        what = name
        if mapping := span.mapping:
            what, least, greatest = mapping.label, mapping.to_sum(greatest), mapping.to_sum(least)
        constraints[_label(constraints, f"trained_least_{name}")] = f"{what} >= {least:.15g}"
        constraints[_label(constraints, f"trained_most_{name}")] = f"{what} <= {greatest:.15g}"
        notes.append(
            f"The training points reach only {what} from {least:.4g} to {greatest:.4g}, "
            "so the emulator refuses the rest of that range."
        )
    return region.with_constraints(constraints), notes


def _cut_gaps(region: ParameterSpace, units: Array) -> tuple[ParameterSpace, list[str]]:
    """Cut gaps out of each parameter's range. In many dimensions they wouldn't show as holes."""
    probes, notes = _probes(region, units.min(axis=0), units.max(axis=0)), []
    by_chance = max(1 - (_GAP_BY_CHANCE / len(units)) ** (1 / len(units)), 2 * _SMALLEST_RADIUS)
    for name, along, even in zip(region.varied, units.T, probes.T, strict=True):
        values = np.unique(along.round(9))
        gaps = np.diff(values)
        wide = np.diff(np.sort(even).searchsorted(values)) > by_chance * len(even)
        if len(levels_of(along)) > 2:  # `std` counts the error between levels, unless far apart.
            wide &= gaps > _WIDEST_STEP * np.median(gaps)
        if not wide.any():
            continue
        radius = gaps[~wide].max(initial=0) / 2 + _ROUNDING
        support = Support(parameters=(name,), points=values[:, None].tolist(), radius=radius)
        region = region.with_supports((*region.supports, support))
        notes.append(
            f"The training points have only two values of {name}, so it answers only at those."
            if len(values) == 2
            else f"The training points leave a gap in {name}, of {gaps.max():.0%} of its range, "
            "so it doesn't answer there."
        )
    return region, notes


def _cut_corners(region: ParameterSpace, units: Array) -> tuple[ParameterSpace, list[str]]:
    """Cut off large empty corners, by planes that touch the cloud of points."""
    probes = _probes(region, units.min(axis=0), units.max(axis=0), 3 * _PROBES)
    values, probes = (_varied_values(region, places) for places in (units, probes))
    names, varies = np.array(list(region.varied)), np.ptp(units, axis=0) > 0
    values, probes = values[:, varies], probes[:, varies]
    names, spans = names[varies], np.ptp(values, axis=0)
    enough = max(_SMALLEST_CORNER, _MISSED_IN_A_CORNER / len(units))
    constraints, inequalities = dict(region.constraints), []
    for columns, normals in _planes(values / spans):
        slopes = normals / spans[columns, None]
        reach = (values[:, columns] @ slopes).max(axis=0) + _CORNER_MARGIN
        beyond = probes[:, columns] @ slopes > reach
        best = beyond.sum(axis=0).argmax()
        if beyond[:, best].sum() > enough * len(probes):
            inequalities.append(_inequality(names[columns], slopes[:, best], reach[best]))
            constraints[_label(constraints, f"trained_corner_{len(inequalities)}")] = inequalities[
                -1
            ]
            probes = probes[~beyond[:, best]]
    limits = listed(inequalities, 3)
    note = f"The points leave corners of the box empty, so it answers only where {limits}."
    return region.with_constraints(constraints), [note] if inequalities else []


def _planes(scaled: Array) -> Iterator[tuple[list[int], Array]]:
    """Families of planes to try, as columns and normals: for each pair, then principal axes."""
    columns = list(range(scaled.shape[1]))
    for pair in combinations(columns, 2):
        for angles in np.pi / 2 * (np.arange(4)[:, None] + np.linspace(0, 1, 26)[1:-1]):
            yield list(pair), np.array([np.cos(angles), np.sin(angles)])
    if len(columns) > 2:
        for axis in np.linalg.eigh(np.cov(scaled.T))[1].T:
            yield from ((columns, sign * axis[:, None]) for sign in (1, -1))


def _inequality(names: Array, slopes: Array, limit: float) -> str:
    first, *others = np.argsort(-np.abs(slopes)) if len(names) > 2 else range(2)
    terms = "".join(f" {slopes[n] / slopes[first]:+.8g} * {names[n]}" for n in others)
    return (
        f"{names[first]}{terms} {'<=' if slopes[first] > 0 else '>='} {limit / slopes[first]:.8g}"
    )


def _cut_holes(
    region: ParameterSpace, units: Array, least_radius: float = _SMALLEST_RADIUS
) -> tuple[ParameterSpace, list[str]]:
    """Cut out what no plane can, such as the space between two clusters or inside a curve."""
    low, high = units.min(axis=0), units.max(axis=0)
    even = _probes(region, low, high, _PROBES + _EVEN_SPREADS * len(units))
    probes = even[:_PROBES]
    if len(even) < _EVEN_SPREADS:
        return region, []
    # On a grid, the middle of a cell is no hole: `std` counts the error between levels.
    steps = [np.median(np.diff(levels)) for levels in map(levels_of, units.T) if len(levels) > 2]
    spreads = (even[::-1][start::_EVEN_SPREADS][: len(units)] for start in range(_EVEN_SPREADS))
    furthest = max(KDTree(spread).query(probes)[0].max() for spread in spreads)
    radius = max(float(np.hypot(_HOLE * furthest, np.linalg.norm(steps) / 2)), least_radius)
    share = (KDTree(units).query(probes)[0] > radius).mean()
    if share < _SMALLEST_HOLES:
        return region, []
    _, kept = np.unique(np.round(10 * units / radius), axis=0, return_index=True)
    support = Support(
        parameters=tuple(region.varied), points=units[kept].round(4).tolist(), radius=radius
    )
    note = (
        f"The training points leave holes, {share:.1%} of the region, so it answers only within "
        f"{radius:.2g} of one of them, with each range counted as 1."
    )
    return region.with_supports((*region.supports, support)), [note]


def _probes(
    region: ParameterSpace, low: Array | float, high: Array | float, count: int = _PROBES
) -> Array:
    """Random design coordinates from `low` to `high` in the region, to measure volumes by."""
    generator = np.random.default_rng(0)

    def propose() -> Array:
        block = generator.uniform(low, high, (count, len(region.varied)))
        for support in region.supports:
            if len(support.parameters) == 1:  # One with gaps is drawn from the values that it has.
                column = region.names.index(support.parameters[0])
                block[:, column] = generator.choice(np.ravel(support.points), count)
        return block

    return region.with_supports(()).draw(count, propose)


def _varied_values(space: ParameterSpace, units: Array) -> Array:
    values = space.from_unit(units)
    return np.column_stack([values[name] for name in space.varied])


def _label(constraints: dict[str, str], wanted: str) -> str:
    """An unused label for a constraint, as several sets of points may cut the same range."""
    label = wanted[:60]
    return f"{label}_{len(constraints)}" if label in constraints else label
