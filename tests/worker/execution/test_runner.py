import subprocess
import sys
import threading
import time
from contextlib import closing
from hashlib import sha256

import numpy as np
import psutil
import pytest
import toy_jobs

from emuherd.jobs.job import Job
from emuherd.jobs.results import decode
from emuherd.jobs.simulations.devices import DeviceError
from emuherd.protocol.work import Assignment, GpuOffer, Limits
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.runner import Runner, StoppedError
from emuherd_worker.jobs.checkpoint import Checkpoint, checkpoint_file
from tests.programs import is_alive, wait_until


def toy(seconds=30, **settings):
    return Assignment(
        attempt=1,
        job=Job(kind="toy", revision=1, settings=settings),
        parameters={"a": 0.5, "b": 0.2},
        inputs=(),
        limits=Limits(seconds=seconds, megabytes=400),
    )


def job_processes(parent=None):
    children = (parent or psutil.Process()).children()
    return [
        each
        for each in children
        if is_alive(each) and "emuherd_worker.execution.child" in each.cmdline()
    ]


@pytest.fixture
def runner():
    with closing(Runner(low_priority=True)) as runner:
        yield runner


def test_one_child_serves_many_jobs_at_low_priority_however_much_they_print(runner):
    runner.run(toy(), [])
    (child,) = job_processes()
    run = runner.run(toy(fault="chatter"), [])
    assert np.array_equal(decode(run.payload, toy().job.outputs)["curve"], toy_jobs.curve(0.5, 0.2))
    assert job_processes() == [child]
    assert child.nice() == 19


@pytest.mark.parametrize(
    ("fault", "seconds", "reason"),
    [
        ("hang", 1.5, "time limit of 1.5 s"),
        ("spin", 1.5, "time limit of 1.5 s"),
        ("crash", 30, "Segmentation fault"),
        ("stop", 30, "exit status 0 and no result, after printing: STOP in the solver"),
        ("nan", 30, "curve holds NaN"),
        ("raise", 30, "raised ValueError"),
        ("hog", 30, "memory limit of 400 MB"),
    ],
)
def test_each_way_to_fail_has_its_reason_and_the_next_job_runs(runner, fault, seconds, reason):
    assert reason in runner.run(toy(seconds, fault=fault), []).outcome.failure
    assert runner.run(toy(), []).outcome.failure is None


def test_being_stopped_is_no_failure(runner):
    threading.Timer(1, runner.close).start()
    with pytest.raises(StoppedError):
        runner.run(toy(fault="hang"), [])


def test_time_suspended_is_not_charged(runner):
    runner.run(toy(), [])
    runner.set_suspended(True)
    threading.Timer(2.5, runner.set_suspended, [False]).start()
    started = time.monotonic()
    assert runner.run(toy(seconds=1), []).outcome.failure is None
    assert time.monotonic() - started > 2


@pytest.mark.parametrize("fault", ["hang", "spin"])
def test_the_child_dies_with_a_killed_parent(fault):
    script = (
        "import sys; from emuherd_worker.execution.runner import Runner, Assignment\n"
        "runner = Runner()\n"
        "for job in sys.argv[1:]:\n"
        "    runner.run(Assignment.model_validate_json(job), []); print(flush=True)"
    )
    jobs = [toy().model_dump_json(), toy(fault=fault).model_dump_json()]
    with psutil.Popen([sys.executable, "-c", script, *jobs], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (child,) = job_processes(parent)
        time.sleep(0.5)
        parent.kill()
    try:
        assert wait_until(lambda: not is_alive(child), 10)
    finally:
        if is_alive(child):
            child.kill()


def test_a_simulation_whose_process_is_killed_goes_on_from_its_checkpoint(runner, tmp_path):
    first = runner.run(toy(), []).payload
    job = Job(kind="toy_walk", revision=1, settings={"pause": 0.05}, needs=(toy().job,))
    walk = toy().model_copy(update={"job": job, "inputs": (sha256(first).hexdigest(),)})

    saved = []

    def kill_halfway():
        wait_until(lambda: runner.progress and runner.progress[1] >= 0.5, pause=0.01)
        with np.load(checkpoint_file(tmp_path)) as file:  # A slow disk makes it lag the progress.
            saved.append(file["state/steps"])
        job_processes()[0].kill()

    threading.Thread(target=kill_halfway).start()
    run = runner.run(walk, [first], SimulationResources(checkpoints=tmp_path, checkpoint_seconds=0))
    assert decode(run.payload, job.outputs)["end"] >= 1 + saved[0] / 1000 > 1


def test_a_state_that_a_gpu_spoiled_is_not_held_against_the_job(runner, tmp_path):
    first = runner.run(toy(), []).payload
    job = Job(kind="toy_walk", revision=1, settings={}, needs=(toy().job,))
    walk = toy().model_copy(update={"job": job, "inputs": (sha256(first).hexdigest(),)})
    Checkpoint(tmp_path, 0, walk.work_digest()).offer({"steps": np.array(99)})
    resources = SimulationResources(checkpoints=tmp_path)
    assert "spoiled" in runner.run(walk, [first], resources).outcome.failure
    (tmp_path / "device").write_text("cuda")
    outcome = runner.run(walk, [first], resources).outcome
    assert (outcome.failure, outcome.device) == (None, "cpu")


def test_a_lack_of_time_does_not_cost_the_checkpoint_that_a_gpu_made(runner, tmp_path):
    first = runner.run(toy(), []).payload
    job = Job(kind="toy_walk", revision=1, settings={"pause": 60}, needs=(toy().job,))
    walk = toy(1).model_copy(update={"job": job, "inputs": (sha256(first).hexdigest(),)})
    Checkpoint(tmp_path, 0, walk.work_digest()).offer({"steps": np.array(9)})
    (tmp_path / "device").write_text("cuda")
    outcome = runner.run(walk, [first], SimulationResources(checkpoints=tmp_path)).outcome
    assert "time limit" in outcome.failure
    assert checkpoint_file(tmp_path).exists()


def test_cudas_own_memory_comes_on_top_of_a_jobs_limit():
    tight = toy(sleep=0.3).model_copy(update={"limits": Limits(seconds=30, megabytes=1)})

    def run(overhead):
        card = Card("0", GpuOffer(name="Toy", megabytes=1000, overhead_megabytes=overhead))
        with closing(Runner(card=card)) as runner:
            return runner.run(tight, [])

    assert run(400).outcome.failure is None
    with pytest.raises(DeviceError, match="memory limit of 2 MB"):
        run(1)
