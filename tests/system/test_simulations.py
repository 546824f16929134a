"""Simulations on real workers, through kills, pauses and stops."""

import json
import signal

import h5py
import numpy as np
import psutil
import pytest
from safetensors.numpy import load

import emuherd
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.volunteer.home import Home
from tests.campaigns import NO_AUTOMATIC_TRAINING, WALKS, all_done, count, edit, query, toy_campaign
from tests.programs import ALLOW_TOYS, wait_until
from tests.reference import MASSIVE, Universe
from tests.simulations import Chain

pytestmark = pytest.mark.needs("redis")

SMALL = {"particles": 48, "mesh": 96, "steps": 30, "realisations": 2}


def test_a_killed_simulation_resumes_and_its_campaign_trains(programs):
    folder = programs.folder / "campaign"
    programs.emuherd("init", folder, "--template", "mira-titan-pm")
    text = (folder / "campaign.toml").read_text()
    edit(folder, text[text.index("[design]") : text.index("[jobs.camb]")], "")
    edit(folder, text[text.index("particles =") : text.index("seed = 1\n\n# Its")], "SIZE\n")
    edit(folder, "SIZE", "\n".join(f"{key} = {value}" for key, value in SMALL.items()))
    edit(folder, "[jobs.camb]", '[design]\nmethod = "sobol"\ntiers = [6]\n[jobs.camb]')
    programs.emuherd("submit", folder)
    programs.serve(folder)
    small, large = (programs.join(programs.invite(folder, "--trusted"), n) for n in ("a", "b"))
    (small / "preferences.toml").write_text("memory_mb = 405\n")
    (large / "preferences.toml").write_text("checkpoint_seconds = 0\n")
    programs.work(small).says("gets no 'pm' tasks, as it offers 405 MB")

    worker = programs.work(large)
    (lease,) = wait_until(Home(large).saved_simulations.leases, 120, pause=0.005)
    programs.kill(worker)
    programs.work(large).says("Resuming a pm job")
    wait_until(lambda: all_done(folder) and (folder / "emulator.h5").exists(), 300, pause=0.5)

    (name, parameters, realisation), *_ = query(
        folder,
        "SELECT name, parameters, realisation FROM attempts JOIN tasks ON tasks.id = task_id JOIN "
        "points ON points.id = point_id WHERE lease_id = ? AND attempts.state = 'delivered' "
        "AND job = 'pm' ORDER BY attempts.id",
        lease,
    )
    unbroken = Chain(json.loads(parameters), **SMALL).simulate(realisation)["pm_pk_cb"]
    with h5py.File(folder / "results.h5") as file:
        row = file["points/name"].asstr()[:].tolist().index(name)
        np.testing.assert_allclose(file["jobs/pm/pm_pk_cb"][row, realisation], unbroken, rtol=1e-5)
    assert count(folder, "attempts", "state = 'failed'") == 0
    assert not list((large / "shelf").iterdir())

    pk = emuherd.load(folder)["nonlinear_pk"]
    assert pk.axes["k"][-1] == 0.04
    fitted = Universe(MASSIVE, [0, 1]).fitted_power(pk.axes["k"])
    np.testing.assert_allclose(pk(MASSIVE, z=[0, 1]), fitted, rtol=0.05)
    nudged = (pk(MASSIVE | {"h": 0.620001}, z=0) - pk(MASSIVE, z=0)) / 1e-6
    np.testing.assert_allclose(pk.jacobian(MASSIVE, z=0)["h"], nudged, rtol=1e-3)


def serve_walks(programs, pause):
    extra = WALKS.replace("realisations = 3", f"realisations = 1\npause = {pause}")
    folder = toy_campaign(
        programs.folder / "campaign", (1,), extra=extra + NO_AUTOMATIC_TRAINING, holdout=False
    )
    programs.emuherd("submit", folder)
    programs.serve(folder)
    home = programs.join(programs.invite(folder, "--trusted"), "own")
    (home / "preferences.toml").write_text(f"{ALLOW_TOYS}checkpoint_seconds = 0\n")
    worker = programs.work(home)
    wait_until(Home(home).saved_simulations.leases)
    return folder, home, worker


def test_a_simulation_waits_out_a_pause_and_a_stop_and_shows_its_progress(programs):
    folder, home, worker = serve_walks(programs, 0.4)
    wait_until(lambda: "% done)" in Home(home).state().doing)
    Home(home).set_paused(True)
    wait_until(lambda: any(c.status() == psutil.STATUS_STOPPED for c in worker.process.children()))
    wait_until(lambda: "% done, on host 2" in programs.emuherd("status", folder).stdout)
    worker.process.send_signal(signal.SIGINT)
    worker.process.wait(30)

    programs.work(home).says("Resuming")
    Home(home).set_paused(False)
    wait_until(lambda: all_done(folder))
    ((digest,),) = query(
        folder, "SELECT digest FROM tasks JOIN results ON results.id = result_id WHERE job = 'walk'"
    )
    assert load(Folder(folder).store.get(digest))["end"] > 1  # It was spared some steps.


def test_a_cancelled_simulation_leaves_nothing_on_the_disk(programs):
    folder, home, worker = serve_walks(programs, 5)
    programs.kill(worker)
    programs.emuherd("cancel", folder, "--tier", 1)
    programs.work(home)
    wait_until(lambda: not list((home / "shelf").iterdir()), 30)
