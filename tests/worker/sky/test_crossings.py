"""The pixels of particles that cross a light cone, against healpy and plain geometry."""

import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

from emuherd.jobs.simulations.pm import PmJob
from emuherd.jobs.sky.layers import ConeLayer
from emuherd_worker.lightcone.crossings import (
    COUNT_SHIFT,
    Drift,
    add_crossings,
    crossing,
    ring_pixel,
)
from emuherd_worker.lightcone.tiling import slabs_of
from emuherd_worker.nbody.compilation import Threads


@pytest.mark.parametrize("nside", [16, 256, 4096])
def test_a_direction_is_in_healpys_pixel(nside):
    generator = np.random.default_rng(nside)
    pixels = [*generator.integers(12 * nside**2, size=600), *range(12), *range(-12, 0)]
    pixels = np.array(pixels) % (12 * nside**2)
    centres = (500 * np.transpose(healpy.pix2vec(nside, pixels))).astype("f4")
    assert [ring_pixel(*place, np.float32(nside)) for place in centres] == pixels.tolist()
    anywhere = generator.normal(size=(600, 3)).astype("f4")
    found = [ring_pixel(*place, np.float32(nside)) for place in anywhere]
    assert np.mean(found == healpy.vec2pix(nside, *anywhere.T)) > 0.99


@given(st.tuples(*[st.sampled_from([0, -0.0, 1e-30, -1e-30, 1, -1, 2 / 3, 1e4])] * 3))
def test_no_direction_falls_outside_the_map(place):
    assert 0 <= ring_pixel(*np.float32(place), np.float32(64)) < 12 * 64**2


def test_a_moving_particle_is_seen_where_the_light_left_it():
    place, velocity = np.float32([60, 70, 50]), np.float32([-30, 40, 10])
    drift = Drift(*np.float32([0.1, 100, 20, 100, 120, 16, 256]))
    earlier = brentq(lambda f: np.linalg.norm(place - f * 0.1 * velocity) - 100 - 20 * f, 0, 1)
    pixel, radial = crossing(tuple(place), tuple(velocity), drift)
    assert pixel == healpy.vec2pix(256, *(place - earlier * 0.1 * velocity))
    assert pixel != healpy.vec2pix(256, *place)
    assert radial == round(16 * place @ velocity / np.linalg.norm(place))
    assert crossing(tuple(place), tuple(velocity), drift._replace(near=np.float32(110)))[0] == -1


@given(st.integers(0, 2**32), st.floats(0, 3), st.floats(0.05, 1), st.integers(1, 3))
def test_a_shell_holds_each_copy_of_each_particle_in_it_once(seed, near, thickness, threads):
    generator, size, nside = np.random.default_rng(seed), 16, 16
    run = PmJob(particles=8, mesh=size, box=size)
    near, far = size * near, size * (near + thickness)
    (slab,) = slabs_of(ConeLayer(near, far, run, 1), generator)
    # Like a lattice's rows, runs of particles lie together, and wrap around the box.
    position = (generator.normal(size=(3, 77)).cumsum(axis=1) % size).astype("f4")
    pixels, drift = (
        np.zeros(12 * nside**2, int),
        np.float32([0, near, far - near, near, far, 1, nside]),
    )
    corners, rotation = slab.corners(near, far, 0.6 * size).astype("f4"), slab.rotation.astype("f4")
    with Threads(threads) as pool:
        add_crossings(position, 0 * position, size, rotation, corners, Drift(*drift), pixels, pool)

    copies = size * (np.indices((11,) * 3).reshape(3, -1).T - 5 - slab.observer)
    places = Rotation.from_matrix(slab.rotation).apply(
        (copies[:, None] + position.T).reshape(-1, 3)
    )
    distance = np.linalg.norm(places, axis=1)
    seen = healpy.vec2pix(nside, *places[(distance >= near) & (distance < far)].T)
    expected = np.bincount(seen, minlength=len(pixels))
    assert np.abs((pixels >> COUNT_SHIFT) - expected).sum() <= 2  # One may be on an edge.
