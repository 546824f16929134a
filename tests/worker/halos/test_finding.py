import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd_worker.halos import find_halos, friends_of_friends
from tests.reference import FIDUCIAL, scipy_groups

BOX = 64.0


@given(st.integers(1, 4000), st.floats(0.05, 1), st.floats(0, 1), st.integers(0, 99))
def test_groups_are_those_of_scipys_tree(count, linking_length, share, seed):
    rng, inside = np.random.default_rng(seed), int(share * count)
    position = rng.random((count, 3)) * BOX
    lumps = rng.integers(2, size=(inside, 3)) * BOX / 2
    position[:inside] = lumps + 6 * rng.standard_normal((inside, 3)) * rng.random((inside, 1)) ** 3
    position = np.rint(position * 16) / 16 % BOX  # Exact in float32, with many at one place.
    length = np.sqrt(np.floor((16 * linking_length * BOX / count ** (1 / 3)) ** 2 - 1) + 0.5) / 16
    ours = friends_of_friends(position, BOX, length * count ** (1 / 3) / BOX)
    theirs = scipy_groups(position, BOX, length)
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))
    assert (ours[ours] == ours).all()


def test_a_million_particles_at_one_place_are_one_group():
    assert len(set(friends_of_friends(np.ones((10**6, 3)), BOX))) == 1


def nfw(count, radius, concentration, rng):
    """With `count` particles inside the radius, and more out to twice that."""
    x = np.geomspace(1e-3, 2 * concentration, 2000)
    mass = np.log1p(x) - x / (1 + x)
    mass *= count / np.interp(concentration, x, mass)
    r = np.interp(np.arange(0.5, mass[-1]), mass, x) * radius / concentration
    directions = rng.standard_normal((len(r), 3))
    return r[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("z", "settings", "over_mean"),
    [
        (0, {}, 200 * 0.71**2 / 0.1335),
        (1, {"overdensity": 500}, 500 * (1 + (0.71**2 / 0.1335 - 1) / 8)),
        (1, {"reference": "mean"}, 200),
    ],
)
def test_a_halo_across_the_corner_has_its_centre_mass_and_concentration(z, settings, over_mean):
    rng, total, count, centre = np.random.default_rng(1), 200_000, 5000, np.array([0.1, 63.8, 0.2])
    radius = BOX * (count / total / over_mean / (4 / 3 * np.pi)) ** (1 / 3)
    halo = centre + nfw(count, radius, 6, rng)
    field = 20 + 24 * (np.indices((60,) * 3).reshape(3, -1).T[: total - len(halo)] / 60)
    position, velocity = np.vstack([halo % BOX, field]), np.zeros((total, 3))
    velocity[: len(halo)] = [100, -50, 0]

    (found,) = find_halos(position, velocity, cosmo=FIDUCIAL, box=BOX, z=z, **settings)
    particle = 2.77537e11 * 0.1335 * BOX**3 / total
    np.testing.assert_allclose([found[axis] for axis in "xyz"], centre, atol=0.03 * radius)
    assert [found["vx"], found["vy"], found["redshift"]] == [100, -50, z]
    assert found["so_mass"] == pytest.approx(count * particle, rel=0.005)
    assert found["fof_mass"] == pytest.approx(found["particles"] * particle, rel=1e-5)
    assert found["concentration"] == pytest.approx(6, rel=0.05)
    (soft,) = find_halos(
        position, velocity, cosmo=FIDUCIAL, box=BOX, z=z, softening=0.5, **settings
    )
    assert soft["concentration"] == 0


@pytest.mark.parametrize("unit", [1 / BOX, 0.71, 1 / 0.71])
def test_positions_in_another_unit_than_the_box_are_refused(unit):
    position = np.random.default_rng(0).random((1000, 3)) * BOX
    with pytest.raises(ValueError, match="give both in Mpc"):
        find_halos(unit * position, position, cosmo=FIDUCIAL, box=BOX)


def test_a_smooth_field_has_no_halos():
    position = np.indices((8,) * 3).reshape(3, -1).T * 8
    assert find_halos(position, 0 * position, cosmo=FIDUCIAL, box=BOX)["fof_mass"].shape == (0,)


@pytest.mark.parametrize(
    ("position", "message"),
    [
        (np.ones((3, 10)), "shape"),
        (np.ones((0, 3)), "shape"),
        ([[1, 2, 3], [1, 2]], "shape"),
        (np.full((5, 3), np.nan), "NaN"),
        (np.full((5, 3), 1000 * BOX), "one unit"),
    ],
)
def test_bad_positions_are_named(position, message):
    with pytest.raises(ValueError, match=message):
        friends_of_friends(position, BOX)
