import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emuherd.models.ellipsoid import Ellipsoid
from emuherd.parameters import ParameterSpace, Range
from emuherd_coordinator.feedback.drawing import spread_out, within_reach

seeds, dimensions = st.integers(0, 1000), st.integers(1, 6)


def cloud(seed, count, size):
    """Correlated points, in units that differ a millionfold."""
    random = np.random.default_rng(seed)
    mixing = np.eye(size) + random.normal(size=(size, size)) / 3
    return 5 + random.normal(size=(count, size)) @ mixing * np.geomspace(1e-4, 100, size)


@given(seeds, dimensions)
def test_new_runs_are_distinct_and_reach_every_end_of_the_samples(seed, size):
    candidates, runs = np.split(cloud(seed, 210, size), [200])
    chosen = spread_out(candidates, runs, 4 * size)
    assert len(set(chosen)) == 4 * size
    every = np.vstack([runs, candidates[chosen]])
    assert (every.min(axis=0) <= candidates.min(axis=0)).all()
    assert (every.max(axis=0) >= candidates.max(axis=0)).all()


@given(seeds, dimensions)
def test_the_ranges_hold_all_that_is_within_reach(seed, size):
    runs = cloud(seed, 20, size)
    space = ParameterSpace(varied={f"p{n}": Range(range=(0, 1)) for n in range(size)})
    low, high = np.array([span.range for span in within_reach(space, runs).varied.values()]).T
    trials = runs.mean(axis=0) + 6 * (cloud(seed, 500, size) - 5)
    reached = trials[Ellipsoid.around(runs, 4).squared_radius(trials) <= 1]
    assert len(reached)
    assert ((low <= reached) & (reached <= high)).all()
