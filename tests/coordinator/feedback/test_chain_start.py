import numpy as np
from cobaya.samplers.mcmc.proposal import BlockedProposer
from hypothesis import given
from hypothesis import strategies as st

from emuherd_coordinator.feedback.chain_start import as_cobaya_takes


@given(st.integers(0, 1000), st.integers(0, 6), st.sampled_from([1e-12, 1e-10, 0.01]))
def test_cobaya_takes_the_covariance_however_small_one_parameter_is(seed, place, size):
    random = np.random.default_rng(seed)
    sizes = np.insert(10 ** random.uniform(-2, 1, 6), place, size)
    samples = random.normal(size=(200, 7)) @ (np.eye(7) + random.normal(size=(7, 7)) / 3) * sizes
    covariance = np.cov(samples.T)
    taken = as_cobaya_takes(covariance)
    BlockedProposer([list(range(7))], random, np.ones(1, dtype=int)).set_covariance(taken)
    assert np.array_equal(taken.diagonal(), covariance.diagonal())
    others = np.ix_(*[np.arange(7) != place] * 2)
    assert np.array_equal(taken[others], covariance[others])
    assert size < 0.01 or np.array_equal(taken, covariance)
