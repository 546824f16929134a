"""Finding and testing GPUs, with real child processes."""

import numpy as np
import psutil
import pytest

from emuherd.jobs.simulations.devices import DeviceError
from emuherd_worker.execution import allocation, gpu_probe
from emuherd_worker.execution.gpu_pool import GpuPool
from emuherd_worker.treepm.gpu.solver import GpuTreeSolver
from tests.gpus import as_the_gpu


@pytest.mark.parametrize(
    ("environment", "visible"),
    [
        ({}, None),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"SLURM_JOB_ID": "7"}, []),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "2, GPU-8f"}, ["2", "GPU-8f"]),
    ],
)
def test_a_process_keeps_to_the_gpus_that_it_was_given(environment, visible):
    assert allocation.visible_gpus(environment) == visible


def test_a_gpu_is_offered_from_when_it_passes_until_it_fails(toy_gpus, monkeypatch):
    for gpu, state in enumerate(["1000", "2000 crash", "3000"]):
        (toy_gpus / str(gpu)).write_text(state)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    now = 0
    pool = GpuPool(lambda: now)
    pool.survey()
    ((gpu, offer),) = pool.cards()
    assert (gpu, offer.name, offer.megabytes) == ("2", "Toy 2", 3000)
    assert "GPU 1 isn't used" in pool.problems()[0]
    assert "Segmentation fault" in pool.problems()[0]
    assert not list(toy_gpus.glob("0.*"))

    pool.note_failure("2", "it broke")
    (toy_gpus / "2").write_text("2500")
    now = 59
    pool.survey()
    assert (pool.cards(), pool.problems()[-1]) == ([], "Meanwhile the CPU runs the simulations.")
    now = 60
    pool.survey()
    assert [card.offer.megabytes for card in pool.cards()] == [2500]


def test_a_test_that_is_no_longer_wanted_is_ended(toy_gpus):
    (toy_gpus / "0").write_text("1000")
    pool = GpuPool()
    pool.survey(wanted=lambda: not list(toy_gpus.glob("0.*")))
    (trace,) = toy_gpus.glob("0.*")
    assert not psutil.pid_exists(int(trace.suffix[1:]))
    assert (pool.cards(), pool.problems(), pool.surveyed) == ([], [], False)


@pytest.mark.xdist_group("gpu")
def test_the_gpus_own_code_passes_and_a_wrong_force_does_not(monkeypatch):
    force = GpuTreeSolver.force
    with as_the_gpu():
        gpu_probe.compare_with_processor()
        monkeypatch.setattr(GpuTreeSolver, "force", lambda *given: force(*given) * np.float32(0.95))
        with pytest.raises(DeviceError, match="A TreePM run on it differs"):
            gpu_probe.compare_with_processor()
