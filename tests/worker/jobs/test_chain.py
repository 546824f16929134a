"""camb -> pm -> analysis, called as a worker's child calls them."""

import time
from contextlib import suppress

import numpy as np
import pytest

from emuherd_coordinator.results.replica_comparison import disagreement
from emuherd_worker.jobs.checkpoint import Checkpoint, checkpoint_file
from tests.reference import MASSIVE, Universe
from tests.simulations import Chain


@pytest.fixture(scope="module")
def chain():
    return Chain(MASSIVE, particles=24, mesh=48, realisations=4)


def test_faint_simulations_give_cambs_spectra_at_every_output():
    point = MASSIVE | {"sigma8": 0.0076, "omega_nu": 0.009, "wa": 0.8}
    faint = Chain(point, particles=64, mesh=128, box=487.5, realisations=2)
    k, z = faint.axes
    runs, truth = faint.simulate_all(), Universe(point, z)
    boost = np.mean([each["pm_pk_cb"] / each["pm_linear_pk"] for each in runs], axis=0)
    np.testing.assert_allclose(boost[:2], 1, atol=0.003)
    found = faint.analyse(runs)
    np.testing.assert_allclose(found["nonlinear_pk"], truth.power(k), rtol=0.003)
    np.testing.assert_allclose(found["nonlinear_pk_cb"], truth.power(k, "delta_nonu"), rtol=0.003)


def test_neutrinos_are_added_as_in_the_papers_equation_13(chain):
    found, (k, z) = chain.analyse(chain.simulate_all()), chain.axes
    share = MASSIVE["omega_nu"] / MASSIVE["omega_m"]
    neutrinos = share * np.sqrt(Universe(MASSIVE, z).power(k, "delta_nu"))
    expected = ((1 - share) * np.sqrt(found["nonlinear_pk_cb"]) + neutrinos) ** 2
    np.testing.assert_allclose(found["nonlinear_pk"], expected, rtol=2e-4)


@pytest.mark.parametrize("damage", [None, "cut", "flipped"])
def test_an_interrupted_run_goes_on_to_the_same_bits(chain, tmp_path, damage):
    def stop_halfway(fraction):
        if fraction > 0.5:
            raise InterruptedError

    with suppress(InterruptedError):
        chain.simulate(0, checkpoint=Checkpoint(tmp_path, 0), report=stop_halfway)
    content = bytearray(checkpoint_file(tmp_path).read_bytes())
    content[50_000] ^= damage == "flipped"
    checkpoint_file(tmp_path).write_bytes(content[:-100] if damage == "cut" else content)
    done = []
    resumed = chain.simulate(0, checkpoint=Checkpoint(tmp_path, 0), report=done.append, threads=2)
    assert (len(done) < 31) == (damage is None)
    np.testing.assert_equal(resumed, chain.simulate(0))


def test_a_checkpoint_brings_its_time_with_it_and_serves_no_other_work(tmp_path):
    first = Checkpoint(tmp_path, 0, "ours")
    time.sleep(0.2)
    first.offer({"x": np.ones(2)})
    assert Checkpoint(tmp_path, 0, "theirs").load() is None
    second = Checkpoint(tmp_path, 0, "ours")
    np.testing.assert_equal(second.load(), {"x": np.ones(2)})
    assert second.spent()[1] > 0.2


def test_points_that_differ_only_in_their_spectrum_have_other_phases(chain):
    other = chain.simulate(0, point=MASSIVE | {"ns": 1.0})
    assert np.abs(other["pm_pk_cb"] / chain.simulate(0)["pm_pk_cb"] - 1).max() > 0.01


def test_small_scales_may_differ_more_between_replicas_than_large_ones():
    output = Chain(MASSIVE).pm.outputs["pm_pk_cb"]
    ones, small = np.ones(output.shape), output.axes[0].values[:, None] > 0.5
    for change, caught in ((0.005 * small, False), (0.02 * small, True), (0.005 * ~small, True)):
        assert bool(disagreement({"p": ones}, {"p": ones + change}, {"p": output})) == caught


def test_replicas_agree_despite_rounding_and_not_with_another_seed_or_cosmology(chain):
    honest, outputs = chain.simulate(0), chain.pm.outputs
    assert not disagreement(honest, chain.simulate(0, amplitude=1 + 3e-7), outputs)
    # A cheat can copy all but the simulated spectrum from a linear calculation.
    for wrong in (
        chain.simulate(1),
        chain.simulate(2),
        chain.simulate(0, amplitude=1.003),
    ):
        assert disagreement(honest, honest | {"pm_pk_cb": wrong["pm_pk_cb"]}, outputs)
