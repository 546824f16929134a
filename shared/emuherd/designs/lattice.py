"""Nested lattice designs: Algorithm 2 and section 3.3 of Heitmann et al. (2016)."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise

import numpy as np
import scipy

from emuherd.arrays import Array
from emuherd.designs.cube import Allowed, DesignError, allowed_fraction, anywhere, check_sizes
from emuherd.designs.dilation import best_basis, coset_labels
from emuherd.designs.enumeration import indices_in_cube
from emuherd.schema import Record

_MAX_POINTS = 4000
_TRIALS = 128  # Windows tried at once.
_SPREADS = (1.0, 0.5, 0.25, 0.12, 0.12, 0.06, 0.06, 0.03)  # Of each round, around the best so far.
_SEARCH_WORK = 40_000  # Rotations times points: a count, not a time, so the result is repeatable.
_ENOUGH_EXACT = 12


class Lattice(Record):
    """The coarsest lattice of a nested sequence: the points `basis` k + `origin` for integer k."""

    basis: tuple[tuple[float, ...], ...]
    origin: tuple[float, ...]
    dilation: tuple[tuple[int, ...], ...]

    def tiers(self, sizes: Sequence[int], allowed: Allowed = anywhere) -> list[Array]:
        """Return the points that each tier adds. A later tier moves no earlier one.

        A tier that ends inside a level takes that level's points farthest from those it has.
        """
        check_sizes(sizes, _MAX_POINTS)
        points = np.empty((0, len(self.origin)))
        for level in self._levels(allowed):
            points = np.concatenate([points, _farthest_first(level, points)])
            if len(points) >= sizes[-1]:
                break
        return np.split(points, sizes)[:-1]

    def _levels(self, allowed: Allowed) -> Iterator[Array]:
        basis, origin = np.array(self.basis), np.array(self.origin)
        for level in count():
            indices = indices_in_cube(basis, origin - 0.5, 0.5)
            if level:
                indices = indices[indices[:, 0] % 2 == 1]  # The even ones lie on the level before.
            points = np.clip(indices @ basis.T + origin, 0, 1)
            yield points[allowed(points)]
            basis = basis @ np.linalg.inv(self.dilation)


def find_lattice(
    sizes: Sequence[int], dimensions: int, seed: int, allowed: Allowed = anywhere
) -> Lattice:
    """Search rotations, shifts and scales for whole nested lattices of exactly these sizes."""
    check_sizes(sizes, _MAX_POINTS)
    if not 2 <= dimensions <= 12:
        raise DesignError(
            f"Lattice designs have 2 to 12 dimensions, not {dimensions}; use the sobol method."
        )
    doublings = [max(1, round(np.log2(high / low))) for low, high in pairwise(sizes)]
    depths = np.cumsum([0, *doublings[::-1]])[::-1]
    density = sizes[-1] / allowed_fraction(dimensions, allowed)
    rng = np.random.default_rng(seed)
    exact: list[Lattice] = []
    for _ in range(int(np.clip(_SEARCH_WORK / density, 8, 300))):
        if lattice := _try_rotation(sizes, depths, dimensions, density, allowed, rng):
            exact.append(lattice)
        if len(exact) * density >= _ENOUGH_EXACT * min(density, 200):
            break
    if not exact:
        doubled = [sizes[0] << int(depths[0] - depth) for depth in depths]
        advice = "another seed" if doubled == list(sizes) else f"sizes near {_listed(doubled)}"
        raise DesignError(
            f"Found no nested lattice of exactly {_listed(sizes)} points in {dimensions} "
            f"dimensions, as each level about doubles the last; try {advice}, fewer tiers or the "
            "sobol method."
        )
    # All are the same lattice but for scale, so the largest cell has the largest spacing.
    return max(exact, key=lambda lattice: abs(np.linalg.det(lattice.basis)))


def _try_rotation(
    sizes: Sequence[int],
    depths: Array,
    dimensions: int,
    density: float,
    allowed: Allowed,
    rng: np.random.Generator,
) -> Lattice | None:
    """List one rotated lattice in a larger cube, and slide a window over it until sizes match."""
    basis, dilation = best_basis(dimensions)
    rotation, triangle = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))
    basis = rotation * np.sign(np.diag(triangle)) @ basis / density ** (1 / dimensions)
    margin = (3 ** (1 / dimensions) - 1) / 2
    origin = basis @ rng.random(dimensions)
    indices = indices_in_cube(basis, origin, 0.5 + margin)
    points = indices @ basis.T + origin
    labels = coset_labels(indices, dilation, depths[0])

    # A window is a centre and, in the last column, a change to its half width.
    limits = margin * np.array([0.8] * dimensions + [0.2])
    best = np.zeros(dimensions + 1)
    for spread in _SPREADS:
        windows = best + spread * limits * rng.uniform(-1, 1, (_TRIALS, dimensions + 1))
        windows[0] = best
        windows = np.clip(windows, -limits, limits)
        errors, cosets = _size_errors(points, labels, windows, sizes, depths, allowed)
        winner = np.lexsort((windows[:, -1], errors))[0]
        best = windows[winner]
    if errors[winner]:
        return None
    width = 1 + 2 * best[-1]
    anchor = points[labels == cosets[winner]][0]
    return Lattice(
        basis=(basis @ np.linalg.matrix_power(dilation, depths[0]) / width).tolist(),
        origin=((anchor - best[:-1]) / width + 0.5).tolist(),
        dilation=dilation.tolist(),
    )


def _size_errors(
    points: Array,
    labels: Array,
    windows: Array,
    sizes: Sequence[int],
    depths: Array,
    allowed: Allowed,
) -> tuple[Array, Array]:
    """Return each window's least squared error in the sizes, and the coarsest coset with it."""
    centres, half_widths = windows[:, :-1], 0.5 + windows[:, -1:]
    inside = np.ones((len(windows), len(points)), dtype=bool)
    for coordinates, centre in zip(points.T, centres.T, strict=True):
        inside &= np.abs(coordinates - centre[:, None]) < half_widths
    window, point = np.nonzero(inside)
    keep = allowed((points[point] - centres[window]) / (2 * half_widths[window]) + 0.5)
    window, point = window[keep], point[keep]

    cosets = 1 << int(depths[0])
    counts = np.bincount(window * cosets + labels[point], minlength=len(windows) * cosets)
    errors = np.zeros((len(windows), cosets), dtype=np.int64)
    for size, depth in zip(sizes, depths, strict=True):
        in_tier = counts.reshape(len(windows), -1, 1 << int(depth)).sum(axis=1)
        errors += np.tile((in_tier - size) ** 2, cosets >> int(depth))
    return errors.min(axis=1), errors.argmin(axis=1)


def _farthest_first(candidates: Array, chosen: Array) -> Array:
    """Order candidates so that each is as far as it can be from the points before it."""
    if not len(chosen) or not len(candidates):
        return candidates
    # Neighbours on a lattice are all equally far. Crowding, which counts every neighbour, breaks
    # those ties; rounding keeps the order the same on every machine.
    nearest = scipy.spatial.KDTree(chosen).query(
        candidates, k=list(range(1, min(len(chosen), 30) + 1))
    )[0]
    unit = nearest.min()
    crowding = ((nearest / unit) ** -12).sum(axis=1)
    order = []
    for _ in candidates:
        order.append(index := int(np.round(crowding, 9).argmin()))
        squares = ((candidates - candidates[index]) ** 2).sum(axis=1) / unit**2
        crowding += np.maximum(squares, 1e-3) ** -6
        crowding[index] = np.inf
    return candidates[order]


def _listed(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes))
