import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from emuherd.designs.cube import DesignError
from emuherd.designs.dilation import best_basis, coset_labels
from emuherd.designs.enumeration import indices_in_cube
from emuherd.designs.latin import latin_tiers, symmetric_latin_hypercube
from emuherd.designs.lattice import find_lattice
from emuherd.designs.sobol import sobol_tiers


def lattice_tiers(sizes, dimensions, seed, *allowed):
    return find_lattice(sizes, dimensions, seed, *allowed).tiers(sizes, *allowed)


def below_diagonal(points):
    return points[:, 0] + points[:, 1] < 1.4


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_sizes_are_spaced_wider_than_its_design(seed):
    points = np.concatenate(lattice_tiers([26, 55, 101], 8, seed))
    assert len(points) == 101
    for size, published in [(26, 0.751), (55, 0.689), (101, 0.632)]:
        assert pdist(points[:size]).min() > published


@pytest.mark.parametrize("dimensions", range(2, 13))
def test_each_tier_is_a_whole_lattice_of_exactly_its_size(dimensions):
    sizes = [19, 38, 77]
    lattice = find_lattice(sizes, dimensions, seed=3)
    points = np.concatenate(lattice.tiers(sizes))
    basis, origin = np.array(lattice.basis), np.array(lattice.origin)
    assert ((points >= 0) & (points <= 1)).all()
    for size in sizes:
        indices = np.linalg.solve(basis, (points[:size] - origin).T)
        np.testing.assert_allclose(indices, np.rint(indices), atol=1e-7)
        assert len(indices_in_cube(basis, origin - 0.5, 0.5)) == size
        basis = basis @ np.linalg.inv(lattice.dilation)


@pytest.mark.parametrize("dimensions", range(2, 13))
def test_dilating_is_a_scaled_rotation(dimensions):
    basis, dilation = best_basis(dimensions)
    turn = basis @ dilation @ np.linalg.inv(basis)
    np.testing.assert_allclose(turn.T @ turn, 4 ** (1 / dimensions) * np.eye(dimensions), atol=1e-9)


@given(st.integers(2, 4), st.integers(0, 1000))
def test_enumeration_finds_what_brute_force_does(dimensions, seed):
    rng = np.random.default_rng(seed)
    basis = 0.4 * np.linalg.qr(rng.normal(size=(dimensions,) * 2))[0] @ best_basis(dimensions)[0]
    origin = rng.uniform(-0.3, 0.3, dimensions)
    every = np.indices((17,) * dimensions).reshape(dimensions, -1).T - 8
    inside = every[np.abs(every @ basis.T + origin).max(axis=1) <= 0.5]
    assert sorted(indices_in_cube(basis, origin, 0.5).tolist()) == sorted(inside.tolist())


@given(st.lists(st.integers(-50, 50), min_size=12, max_size=12))
def test_a_step_on_the_coarse_lattice_keeps_the_coset(numbers):
    start, step = np.reshape(numbers, (2, 6))
    dilation = best_basis(6)[1]
    labels = coset_labels(np.array([start, start + dilation @ dilation @ step]), dilation, 2)
    assert labels[0] == labels[1]


@pytest.mark.parametrize("make", [lattice_tiers, sobol_tiers, latin_tiers])
def test_designs_repeat_by_seed_and_hold_no_point_twice(make):
    points, again, other = (np.concatenate(make([11, 22], 3, seed)) for seed in (5, 5, 6))
    assert np.array_equal(points, again)
    assert not np.array_equal(points, other)
    assert pdist(points).min() > 0.005


@pytest.mark.parametrize("make", [lattice_tiers, sobol_tiers])
def test_constraints_hold_and_sizes_stay_exact(make):
    tiers = make([20, 41], 4, 1, below_diagonal)
    assert [len(tier) for tier in tiers] == [20, 21]
    assert below_diagonal(np.concatenate(tiers)).all()


def test_later_tiers_of_any_size_move_no_earlier_point():
    lattice = find_lattice([26, 55], 8, 1)
    before, after = lattice.tiers([26, 55]), lattice.tiers([26, 55, 70, 300])
    assert [len(tier) for tier in after] == [26, 29, 15, 230]
    assert np.array_equal(np.concatenate(before), np.concatenate(after[:2]))
    assert pdist(np.concatenate(after)).min() > 0.5


@pytest.mark.parametrize("size", [2, 9, 10])
def test_a_symmetric_latin_hypercube_is_both(size):
    points = symmetric_latin_hypercube(size, 7, 1)
    np.testing.assert_allclose(np.sort(points, axis=0).T, [np.linspace(0, 1, size)] * 7, atol=1e-12)
    assert all(np.isclose(points, 1 - point).all(axis=1).any() for point in points)


@pytest.mark.parametrize(
    ("sizes", "dimensions", "message"),
    [
        ([26, 30], 8, "near 26,52"),
        ([55, 26], 8, "rise"),
        ([9], 13, "2 to 12"),
        ([10**9], 3, "most"),
    ],
)
def test_what_cannot_be_had_is_explained(sizes, dimensions, message):
    with pytest.raises(DesignError, match=message):
        find_lattice(sizes, dimensions, 1)
