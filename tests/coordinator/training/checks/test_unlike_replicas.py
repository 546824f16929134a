"""Replicas that agree only within the tolerance go to a trusted host where the choice matters."""

import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd.jobs.results import decode, encode
from emuherd.protocol.work import Outcome
from tests.campaigns import WALKS, Crowd, Luck, all_done, edit, toy_campaign
from tests.coordinator.results.test_trusted_replicas import EXACT, worst_total
from tests.shared.fitting.test_correction import FINE


class OnlyTheSum(Crowd):
    """No observable is of the first job, which only the second reads."""

    @staticmethod
    def write_campaign(path, **campaign):
        edit(toy_campaign(path, **campaign), "curve = {}\noffset = {}", "")
        return path


def unchecked(crowd, job):
    own = "SELECT task_id FROM results WHERE host_id = 1"
    return crowd.count("tasks", f"job = '{job}' AND id NOT IN ({own})")


@pytest.mark.parametrize("cost", [1.0, 0.05], ids=["a cheap reader", "a costly reader"])
@pytest.mark.parametrize("bias", [5e-9, 5e-8, 9e-5])
def test_a_bias_in_an_input_is_checked_if_it_could_move_what_reads_it(tmp_path, bias, cost):
    campaign = {"tiers": (40,), "holdout": False, "job": f"stated_cost = {cost}", "extra": EXACT}
    crowd = OnlyTheSum(tmp_path, Luck(0.999), **campaign)
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases={pair[0]: bias})
    assert worst_total(crowd) > bias / 2
    crowd.train(lambda: crowd.finish(*pair))
    assert all_done(tmp_path)
    if bias < (1e-8 if cost == 1 else 1e-6):
        assert unchecked(crowd, "toy") >= 30  # A few are checked as outliers.
        assert crowd.count("results", "standing = 'withdrawn'") == 0
    else:
        total = emuherd.load(tmp_path)["total"]
        for point in ({"a": 0.3, "b": 0.6}, {"a": 0.7, "b": 0.4}):
            assert total(point) == pytest.approx(toy_jobs.curve(**point).sum(), rel=2e-5)


class SteepReader(OnlyTheSum):
    """Its second job gives the 300th power of one value, and so magnifies a bias 300 times."""

    def deliver(self, host, assignment, bias=0.0):
        if assignment.job.kind == "toy":
            return super().deliver(host, assignment, bias)
        read = decode(self.intake.read(assignment.inputs[0]), assignment.job.needs[0].outputs)
        payload = encode({"total": (read["curve"][10] / toy_jobs.curve(0.5, 0.5)[10]) ** 300})
        return self.intake.deliver(host, assignment.attempt, Outcome(seconds=1, elapsed=1), payload)


def test_a_tiny_bias_is_checked_where_the_reader_magnifies_it(tmp_path):
    crowd = SteepReader(tmp_path, Luck(0.999), tiers=(40,), holdout=False, extra=EXACT)
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases={pair[0]: 5e-8})
    assert unchecked(crowd, "toy") >= 30
    crowd.train(lambda: crowd.finish(*pair))
    assert unchecked(crowd, "toy") < 25  # Those that stay have too little influence.
    assert crowd.count("results", "input_replaced") >= 10


def curvature(curve):
    return 1 - np.diff(np.log(curve[9:12]), 2)[0] / 0.01


class CurvatureReader(OnlyTheSum):
    """Its second job takes a second derivative, which magnifies no smooth change."""

    def deliver(self, host, assignment, bias=0.0):
        if assignment.job.kind == "toy":
            return super().deliver(host, assignment, bias)
        read = decode(self.intake.read(assignment.inputs[0]), assignment.job.needs[0].outputs)
        payload = encode({"total": curvature(read["curve"])})
        return self.intake.deliver(host, assignment.attempt, Outcome(seconds=1, elapsed=1), payload)


def test_a_zigzag_that_only_a_derivative_magnifies_stays_out_of_the_emulator(tmp_path):
    crowd = CurvatureReader(tmp_path, Luck(0.999), tiers=(40,), holdout=False, extra=EXACT)
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases={pair[0]: 4e-7 * (-1.0) ** np.arange(21)})
    crowd.train(lambda: crowd.finish(*pair))
    total = emuherd.load(tmp_path)["total"]
    for point in ({"a": 0.3, "b": 0.6}, {"a": 0.7, "b": 0.4}, {"a": 0.1, "b": 0.2}):
        # The forged values are 1.6e-4 too high.
        assert total(point) == pytest.approx(curvature(toy_jobs.curve(**point)), rel=3e-6)


class Simulating(Crowd):
    """A simulation reads the first job, and a cheap job averages its realisations."""

    able = Crowd.able.model_copy(
        update={"kinds": Crowd.able.kinds | {"toy_walk": 1, "toy_mean": 1}}
    )

    @staticmethod
    def write_campaign(path, **campaign):
        edit(toy_campaign(path, **campaign), "total = {}", "total = {}\nmean = {}")
        edit(path, "realisations = 3", "realisations = 2\ntolerance = 1e-4")
        return path

    def deliver(self, host, assignment, bias=0.0):
        if assignment.job.kind == "toy_walk":
            arrays = {"end": np.array((2 + np.sin(assignment.parameters["a"])) * (1 + bias))}
        elif assignment.job.kind == "toy_mean":
            walks = assignment.job.needs[0].outputs
            ends = [decode(self.intake.read(walk), walks)["end"] for walk in assignment.inputs[:2]]
            arrays = {"mean": np.mean(ends)}
        else:
            return super().deliver(host, assignment, bias)
        outcome = Outcome(seconds=1, elapsed=1)
        return self.intake.deliver(host, assignment.attempt, outcome, encode(arrays))


@pytest.mark.parametrize("bias", [1e-7, 8e-7])
def test_honest_but_unlike_machines_keep_their_simulations(tmp_path, bias):
    """The larger bias moves the mean by less than its smallest std, and ten times it by more."""
    crowd = Simulating(tmp_path, Luck(0.999), tiers=(20,), holdout=False, extra=WALKS)
    pair = crowd.join(), crowd.join()
    crowd.finish(*pair, biases={pair[0]: bias})
    before = unchecked(crowd, "walk")
    crowd.train(lambda: crowd.finish(*pair))
    assert all_done(tmp_path)
    walks = "task_id IN (SELECT id FROM tasks WHERE job = 'walk')"
    assert crowd.count("results", "standing = 'withdrawn'") > 10  # The sums were made again.
    assert crowd.count("results", f"standing = 'withdrawn' AND {walks}") == 0
    assert unchecked(crowd, "walk") >= before - 10 >= 25  # Five outliers' two runs may be checked.


def test_a_bias_in_a_correcting_job_is_checked(tmp_path):
    fine = FINE.replace("training = 3", "training = 20")
    crowd = Crowd(
        tmp_path, Luck(0.999), tiers=(60,), alone=True, job="roughness = 0.01", extra=fine
    )
    pair = crowd.join(), crowd.join()
    for _ in range(20):
        for host in pair:
            for each in crowd.assignments(host):
                forged = host == pair[0] and not each.job.settings["roughness"]
                crowd.deliver(host, each, bias=9e-5 * forged)
        crowd.check()
    assert all_done(tmp_path)
    assert unchecked(crowd, "fine") >= 18
    crowd.train(crowd.check)
    assert unchecked(crowd, "fine") <= 1  # The hold-out's moves no prediction.
    point = {"a": 0.4, "b": 0.7}
    assert emuherd.load(tmp_path)["curve"](point) == pytest.approx(toy_jobs.curve(**point), 2e-5)
