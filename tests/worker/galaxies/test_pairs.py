"""Pair counts, against a count of every pair."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd_worker.galaxies import count_pairs

BOX = 64.0


def separations(one, other):
    offsets = one[:, None] - other
    offsets -= BOX * np.rint(offsets / BOX)
    return offsets[~np.eye(len(one), dtype=bool)] if one is other else offsets.reshape(-1, 3)


def binned(values, edges):
    return np.histogram(values[values < edges[-1]], edges)[0]


def clumps(seed, count):
    """Clumps of all sizes, and a few points on faces of the box."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, BOX, (1 + count // 3, 3))[rng.integers(1 + count // 3, size=count)]
    points = centres + rng.normal(size=(count, 3)) * 10 ** rng.uniform(-4, 1, (count, 1))
    points[rng.random(points.shape) < 0.02] = 0
    return points % BOX


@given(
    seed=st.integers(0, 1000),
    counts=st.tuples(st.integers(0, 600), st.none() | st.integers(0, 300)),
    edges=st.sets(st.floats(1e-4, BOX / 2), min_size=2, max_size=30).map(sorted),
    pimax=st.floats(0.5, BOX / 2),
    from_zero=st.booleans(),
)
def test_every_kind_of_count_is_exact(seed, counts, edges, pimax, from_zero):
    one, edges = clumps(seed, counts[0]), np.array([0.0] * from_zero + edges)
    other = None if counts[1] is None else clumps(seed + 1, counts[1])
    x, y, z = separations(one, one if other is None else other).T
    s = np.sqrt(x * x + y * y + z * z)
    assert count_pairs(one, BOX, edges, other=other).tolist() == binned(s, edges).tolist()
    across = count_pairs(one, BOX, edges, other=other, pimax=pimax)
    assert across.tolist() == binned(np.hypot(x, y)[abs(z) < pimax], edges).tolist()
    mu = np.minimum((7 * abs(z) / np.maximum(s, 1e-300)).astype(int), 6)
    by_mu = count_pairs(one, BOX, edges, other=other, mu_bins=7)
    assert by_mu.T.tolist() == [binned(s[mu == n], edges).tolist() for n in range(7)]


def test_a_dense_lattice_has_its_neighbours_in_the_bins_that_begin_at_them():
    lattice = 2.0 * np.indices((32,) * 3).reshape(3, -1).T
    for moved in (lattice, lattice - BOX / 2, lattice + BOX):
        assert (count_pairs(moved, BOX, [0, 2, 2.5, 3, 4, 4.1]) / 32**3).tolist() == [
            0,
            6,
            12,
            8,
            6,
        ]
    near = np.linalg.norm(np.indices((17,) * 3).reshape(3, -1) - 8, axis=0) < 8
    assert count_pairs(lattice, BOX, [0, 16])[0] == 32**3 * (near.sum() - 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [1, 33]}, "over half the box"),
        ({"pimax": 40}, "over half the box"),
        ({"edges": [2, 1]}, "must rise"),
        ({"edges": [1, np.nan]}, "finite"),
        ({"pimax": 5, "mu_bins": 4}, "not both"),
        ({"box": BOX / 0.7}, "one unit"),
        ({"box": BOX * 0.7}, "one unit"),
        ({"position": clumps(0, 500).T}, r"shape \(objects, 3\)"),
        ({"other": [[1, 2, np.inf]]}, "other must be finite"),
        ({"other": np.ma.masked_equal([[1, 2, 3]], 3)}, "other must be finite"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        count_pairs(**{"position": clumps(0, 500), "box": BOX, "edges": [1, 5]} | change)
