import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.trees.kdtree import build_trees
from emuherd_worker.treepm.force_split import R_CUT
from emuherd_worker.treepm.short_range import short_range_force
from emuherd_worker.treepm.solver import CpuTreeSolver
from emuherd_worker.treepm.subcycling import Subcycler
from tests.ewald import SIZE, force_errors, lumpy

ONE = Threads(1)


@pytest.mark.parametrize("share", [0, 0.6])
def test_the_force_is_within_a_percent_of_ewalds(share):
    errors = force_errors(lumpy(24**3, share), SIZE, 0.16, 500)
    assert np.sqrt(np.mean(errors**2)) < 0.01


@given(st.integers(1, 3000), st.sampled_from([1, 3, 10**6]), st.integers(0, 99))
def test_the_trees_hold_each_particle_once_and_within_its_nodes_bounds(count, distinct, seed):
    position = lumpy(count, 0.5, seed)[:, np.arange(count) % distinct].copy()
    trees = build_trees(position, SIZE, ONE)
    assert sorted(trees.order) == list(range(count))
    np.testing.assert_equal(trees.points[:count, :3], position.T[trees.order])
    for node, ((start, stop), box) in enumerate(zip(trees.ranges, trees.bounds, strict=True)):
        own = trees.points[start:stop]
        assert (np.abs(own[:, :3] - box[:3]) <= box[3:6]).all()
        centre = [*own[:, :3].mean(axis=0, dtype=float), len(own)]
        np.testing.assert_allclose(trees.points[count + node], centre, atol=1e-3)


@given(st.floats(0.01, 7))
def test_a_pair_pulls_alike_across_the_boxs_face_and_not_beyond_the_reach(r):
    trees = build_trees(np.float32([[r / 2, SIZE - r / 2], [1, 1], [1, 1]]), SIZE, ONE)
    force = short_range_force(trees, 0.2, 4 * np.pi, ONE)[0, np.argsort(trees.order)]
    held = np.clip(r, 0.2, R_CUT)
    pull = r * (held**-3 - (2.5 - 1.5 * (held / R_CUT) ** 2) / R_CUT**3)
    # AVX-512 has 1 / r^3 to 2 parts in 10,000, and near the reach the ball's pull cancels that.
    np.testing.assert_allclose(force, [-pull, pull], rtol=1e-3, atol=2e-4 * r / held**3)
    assert force[0] == pytest.approx(-force[1], rel=1e-3, abs=1e-6)
    assert r < 1.001 * R_CUT or not force.any()


@given(st.integers(1, 700), st.sampled_from([0, 0.5, 0.95]), st.integers(0, 99))
def test_the_walk_finds_the_force_of_all_pairs_under_any_threads(count, share, seed):
    trees = build_trees(lumpy(count, share, seed), SIZE, ONE)
    force = short_range_force(trees, 0.2, 4 * np.pi, ONE)
    position = trees.points[:count, :3].astype(float)
    apart = (position - position[:, None] + SIZE / 2) % SIZE - SIZE / 2
    r = np.linalg.norm(apart, axis=2, keepdims=True)
    held = np.clip(r, 0.2, R_CUT)
    pulls = apart * (held**-3 - (2.5 - 1.5 * (held / R_CUT) ** 2) / R_CUT**3)
    newtons = np.sum(r / held**3 * (r < R_CUT + 1), axis=(1, 2))
    errors = np.linalg.norm(force.T - pulls.sum(axis=1), axis=1) / (newtons + 1e-6)
    assert errors.max() < 0.1  # A lone monopole, at the widest angle.
    assert np.sqrt(np.mean(errors**2)) < 0.005
    with Threads(3) as three:
        np.testing.assert_equal(short_range_force(trees, 0.2, 4 * np.pi, three), force)


def test_a_processor_without_wide_vectors_finds_that_force_too(tmp_path):
    test = f"{__file__}::test_the_walk_finds_the_force_of_all_pairs_under_any_threads"
    older = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": tmp_path}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    run = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout


def test_short_steps_follow_an_orbit_that_one_long_step_loses():
    position = np.float32([[20, 20.5, 40], [9, 9, 9], [9, 9, 9]])
    velocity = np.float32([[0, 0, 1], [-0.8, 0.8, 0], [0, 0, 0]])

    def rates(_, state):
        r = np.linalg.norm(state[:2])
        pull = r**-3 - (2.5 - 1.5 * (r / R_CUT) ** 2) / R_CUT**3
        return [*state[2:], *(-2 * pull * state[:2])]

    truth = solve_ivp(rates, (0, 0.7), [0.5, 0, 0, 1.6], rtol=1e-9).y[:2, -1]
    misses = []
    for bend in (100, 0.01):
        subcycler, places = (
            Subcycler(SIZE, 0.05, 4 * np.pi, 1, bend, CpuTreeSolver(Cpu(ONE))),
            position.copy(),
        )
        trees = build_trees(places, SIZE, ONE)
        force = short_range_force(trees, 0.05, 4 * np.pi, ONE)[:, np.argsort(trees.order)]
        speeds = np.ascontiguousarray(velocity + np.float32(0.35) * force)
        subcycler.drift(
            places, speeds, subcycler.needs_substeps(np.ascontiguousarray(force), 0.7), 0.7
        )
        np.testing.assert_allclose(speeds.sum(axis=1), [1, 0, 0], atol=1e-4)
        assert places[0, 2] == pytest.approx(40.7)
        misses.append(np.linalg.norm(places[:2, 1] - places[:2, 0] - truth))
    assert misses[1] < 0.05 < 1 < misses[0]
