"""Simulations on the make-believe GPUs of `toy_gpus`, under real workers and `emuherd run`."""

import psutil
import pytest
from safetensors.numpy import load

from emuherd_coordinator.starting.planning import gpu_speeds
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.volunteer.home import Home
from tests.campaigns import NO_AUTOMATIC_TRAINING, all_done, count, gpu_walks, query, toy_campaign
from tests.programs import ALLOW_TOYS, wait_until


def walks(folder):
    """Each one's device, and whether it went on from a checkpoint."""
    sql = "SELECT device, digest FROM results JOIN tasks ON tasks.id = task_id WHERE job = 'walk'"
    store = Folder(folder).store
    ends = [(device, float(load(store.get(sha))["end"])) for device, sha in query(folder, sql)]
    return sorted((device, end % 1 > 0) for device, end in ends)


def users(toy_gpus):
    """For each live process that has used a GPU, that GPU."""
    traces = toy_gpus.glob("?.*")
    return sorted(trace.stem for trace in traces if psutil.pid_exists(int(trace.suffix[1:])))


@pytest.mark.needs("redis")
def test_a_volunteers_gpus_are_lent_freed_and_lost(programs, toy_gpus):
    for gpu in "01":
        (toy_gpus / gpu).write_text("8000 slow")
    extra = gpu_walks(2, stated_cost=30) + NO_AUTOMATIC_TRAINING
    folder = toy_campaign(programs.folder / "campaign", (1, 2), extra=extra, holdout=False)
    programs.emuherd("submit", folder)
    programs.serve(folder)
    home = Home(programs.join(programs.invite(folder, "--trusted"), "own"))
    assert "set 'gpu = true'" in programs.worker("status", "--home", home.path).stdout
    lent = "gpu = true\ngpu_memory_mb = 1500\ncheckpoint_seconds = 0\nlow_priority = false\n"
    home.preferences.write_text(ALLOW_TOYS + lent)
    worker = programs.work(home.path, cores=2)

    def both_wait_at_their_fifth_step():
        return (state := home.state()) and "(simulations 20%, 20% done)" in state.doing

    wait_until(both_wait_at_their_fifth_step, 240)
    assert users(toy_gpus) == ["0", "1"]
    assert "Host 2 offers Toy 0 (1500 MB) and Toy 1" in programs.emuherd("hosts", folder).stdout

    home.set_paused(True)
    wait_until(lambda: not users(toy_gpus) and "done" not in home.state().doing)
    assert len(home.saved_simulations.leases()) == 2
    home.set_paused(False)
    wait_until(lambda: home.state().doing.count("on GPU") == 2)

    # Replaced whole, as the simulations are reading these files.
    for gpu, state in (("0", "8000"), ("1", "8000 crash")):
        (toy_gpus / "new").write_text(state)
        (toy_gpus / "new").replace(toy_gpus / gpu)
    wait_until(lambda: all_done(folder))
    assert walks(folder) == [("cuda", True)] * 2
    assert count(folder, "attempts", "state != 'delivered'") == 0
    worker.says("GPU 1 isn't used until it passes its test. A job failed on it")
    wait_until(lambda: programs.status(folder)["gpus_online"] == 1)
    wait_until(lambda: not users(toy_gpus))
    assert "Segmentation fault" in programs.worker("status", "--home", home.path).stdout

    (toy_gpus / "0").write_text("8000 lost")
    programs.emuherd("submit", folder)
    wait_until(lambda: all_done(folder))
    assert ("mixed", True) in walks(folder)
    assert count(folder, "attempts", "state != 'delivered'") == 0


@pytest.mark.needs("redis")
def test_a_gpu_is_touched_only_while_the_preferences_say_so(programs, toy_gpus):
    (toy_gpus / "0").write_text("8000 slow")
    extra = gpu_walks(1, stated_cost=30) + NO_AUTOMATIC_TRAINING
    folder = toy_campaign(programs.folder / "campaign", (1, 2), extra=extra, holdout=False)
    programs.emuherd("submit", folder)
    programs.serve(folder)
    home = Home(programs.join(programs.invite(folder, "--trusted"), "own"))
    preferences = ALLOW_TOYS + "checkpoint_seconds = 0\nlow_priority = false\n"
    home.preferences.write_text(preferences)
    programs.work(home.path, cores=1)
    wait_until(lambda: all_done(folder))
    assert (walks(folder), list(toy_gpus.glob("0.*"))) == ([("cpu", False)], [])

    home.preferences.write_text(preferences + "gpu = true")
    wait_until(lambda: programs.status(folder)["gpus_online"] == 1, 240)
    programs.emuherd("submit", folder)
    wait_until(lambda: "(simulations 20% done)" in home.state().doing)
    home.preferences.write_text(preferences)
    wait_until(lambda: all_done(folder))
    assert (walks(folder), users(toy_gpus)) == ([("cpu", False), ("mixed", True)], [])


def test_run_uses_this_machines_gpu_and_plan_learns_its_speed(programs, toy_gpus):
    (toy_gpus / "0").write_text("8000")
    extra = gpu_walks(1, stated_cost=3600)
    folder = toy_campaign(programs.folder / "campaign", (8,), extra=extra, holdout=False)
    assert gpu_speeds(Folder(folder), None) == {}
    given = programs.emuherd("plan", folder, "--gpu-speed", 16).stdout
    assert next(row for row in given.splitlines() if row.startswith("all")).split()[5] == "0.5"

    assert "use GPU 0 (Toy 0)" in programs.emuherd("run", folder, "--cores", 1, timeout=300).stderr
    assert walks(folder) == [("cuda", False)] * 8
    assert gpu_speeds(Folder(folder), None)["walk"] > 20


def test_run_goes_on_without_a_gpu_that_fails(programs, toy_gpus):
    (toy_gpus / "0").write_text("8000 lost")
    folder = toy_campaign(programs.folder / "campaign", (8,), extra=gpu_walks(1), holdout=False)
    assert "goes on elsewhere" in programs.emuherd("run", folder, "--cores", 2, timeout=300).stderr
    assert walks(folder) == [("cpu", False)] * 8
    assert count(folder, "tasks", "failures") == 0
