"""`emuherd run` as a real process: its faults, and its interruptions."""

import os
import resource
import signal
import sys

import pytest

import emuherd
from emuherd_coordinator.admin import steering
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import (
    Crowd,
    all_done,
    count,
    edit,
    query,
    toy_campaign,
    unwatched,
    wrong_results_in_use,
)
from tests.programs import is_alive, wait_until


@pytest.mark.xdist_group("tier_one")
def test_tier_one_of_the_template_meets_its_targets_and_has_a_report(tier_one):
    folder, run = tier_one
    provenance = emuherd.load(folder).provenance
    figures = {name: each["holdout"] for name, each in provenance["validation"].items()}
    assert (provenance["models"], figures["linear_pk"]["models"]) == (36, 11)
    assert figures["linear_pk"]["max"] < 1
    assert 90 <= figures["linear_pk"]["within_2_std"] < 100
    assert figures["mass_function"]["max_today"] < 1
    assert f"{figures['linear_pk']['max']:.2g}" in run.stdout
    assert len(run.stdout.splitlines()) <= 10
    assert "weakest observable" in run.stdout
    report = folder / "emulators/v0001/report.html"
    assert run.stdout.endswith(f"Report: {report}\n")
    assert "Leave-one-out errors" in report.read_text()
    assert 'src="mass_function.png"' in report.read_text()
    assert report.with_name("mass_function.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_goes_on_and_computes_nothing_twice(tmp_path, programs, how):
    folder = toy_campaign(tmp_path / "campaign", job="sleep = 0.3")
    programs.emuherd("submit", folder)
    run = programs.start("emuherd", "run", folder, "--cores", 2)
    wait_until(lambda: count(folder, "results") >= 4, pause=0.02)
    children = run.process.children()
    os.killpg(run.process.pid, how)
    assert run.process.wait(30) != 0
    assert "Traceback" not in run.output
    assert len(children) == 2
    wait_until(lambda: not any(map(is_alive, children)), 10)
    tasks = programs.status(folder)["tasks"]
    assert (tasks["running"], tasks["queued"] + tasks["done"]) == (0, 20)

    programs.emuherd("run", folder)
    assert all_done(folder)
    assert (count(folder, "results"), count(folder, "tasks", "failures")) == (20, 0)


@pytest.mark.parametrize("most_bytes", [300, 40_000, 400_000])
def test_a_full_disk_gets_a_sentence_and_loses_nothing(tmp_path, programs, most_bytes):
    folder = toy_campaign(tmp_path / "campaign")
    programs.emuherd("submit", folder)

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    stopped = programs.emuherd("run", folder, fails=True, preexec_fn=fill)
    assert "space" in stopped.stderr.splitlines()[-1]
    programs.emuherd("run", folder)
    assert (count(folder, "results"), count(folder, "tasks", "failures")) == (20, 0)
    assert wrong_results_in_use(folder) == 0


def test_other_commands_work_beside_a_run_but_a_second_run_is_refused(tmp_path, programs):
    folder = toy_campaign(tmp_path / "campaign", tiers=(60, 70), job="sleep = 0.25")
    run = programs.start("emuherd", "run", folder, "--cores", 1)
    run.says("Queued 60")
    wait_until(lambda: count(folder, "results") > 16)
    others = [
        programs.start("emuherd", *each, folder)
        for each in (["submit", "--tier", 2], ["submit", "--tier", 2], ["train"], ["run"])
    ]
    assert [each.process.wait(90) for each in others] == [0, 0, 0, 1]
    assert "already computing" in others[-1].output
    assert run.process.wait(120) == 0
    assert count(folder, "results") == 144
    assert emuherd.load(folder).provenance["models"] == 70


def test_a_failing_corner_is_tried_thrice_shown_and_trained_without(tmp_path, programs):
    folder = toy_campaign(tmp_path / "campaign", job='fault = "nan"\nfault_above = 0.875')
    run = programs.emuherd("run", folder, fails=True)
    assert "lacks 2 tasks that failed" in run.stderr.splitlines()[-1]
    (name, a), *_ = query(folder, "SELECT name, max(json_extract(parameters, '$.a')) FROM points")
    assert (
        f"{name} 'toy' failed after 3 attempts: its curve holds NaN or infinity. [a={a:.6g}"
        in run.stderr
    )
    assert f"Trained without results from 1 point where a job failed ({name})" in run.stderr
    assert programs.status(folder)["tasks"] == {
        "total": 20,
        "queued": 0,
        "running": 0,
        "done": 18,
        "failed": 2,
        "forbidden": 0,
        "cancelled": 0,
    }
    programs.emuherd("run", folder, fails=True)
    assert (count(folder, "attempts", "state = 'failed'"), count(folder, "emulators")) == (3, 1)
    programs.emuherd("retry", folder)
    assert count(folder, "tasks", "state = 'queued'") == 2


def test_a_damaged_result_is_computed_again_and_a_later_tier_is_added(tmp_path, programs):
    folder = toy_campaign(tmp_path / "campaign", tiers=(8,))
    programs.emuherd("run", folder)
    ((digest,),) = query(folder, "SELECT digest FROM results WHERE task_id = 5")
    (folder / "results" / f"{digest}.safetensors").write_bytes(b"rot")
    edit(folder, "[8]", "[8, 12]")
    programs.emuherd("submit", folder)
    assert "missing or damaged" in programs.emuherd("run", folder).stderr
    assert (count(folder, "results"), wrong_results_in_use(folder)) == (28 + 2, 0)
    assert emuherd.load(folder).provenance["models"] == 12


def test_the_verdict_names_the_weakest_observable_and_only_the_unmet_goals(tmp_path, programs):
    extra = '[training]\nmodel = "polynomial"\n[accuracy]\ncurve = 50\ntotal = 1e-9'
    folder = toy_campaign(tmp_path / "campaign", tiers=(16,), extra=extra)
    lines = programs.emuherd("run", folder, "--cores", 1).stdout.splitlines()
    validation = emuherd.load(folder).provenance["validation"]
    weakest = max(validation, key=lambda name: validation[name]["holdout"]["rms"])
    assert lines[0] == "Trained version 1: 3 observables, from 16 points."
    assert lines[1].startswith("Hold-out errors, 2 points: curve has rms ")
    assert f"is {weakest}, with rms {validation[weakest]['holdout']['rms']:.2g}%" in lines[2]
    assert lines[3].startswith("Leave-one-out errors, 16 points")
    assert lines[7].startswith("total misses its goal")
    assert not any("meets" in line for line in lines)
    assert lines[-2] == f"Emulator: {folder / 'emulator.h5'}"


def test_a_run_waits_out_a_pause(tmp_path, programs):
    folder = toy_campaign(tmp_path / "campaign", job="sleep = 0.6")
    run = programs.start("emuherd", "run", folder, "--cores", 1)
    run.says("Queued")
    steering.pause(Folder(folder), paused=True)
    run.says("Paused")
    assert not all_done(folder)
    programs.emuherd("resume", folder)
    assert run.process.wait(90) == 0
    assert all_done(folder)


def test_ctrl_c_ends_a_training_whose_fits_never_would(tmp_path, programs):
    crowd = Crowd(tmp_path / "campaign")
    crowd.finish(crowd.join(trusted=True))
    script = f"""
import pathlib, threading
from emuherd_coordinator import cli
from emuherd_coordinator.training import train
def for_ever(*_, **__):
    pathlib.Path({str(tmp_path / "fitting")!r}).touch()
    threading.Event().wait()
train.fit_observable = for_ever
cli.main()
"""
    training = programs.start(sys.executable, "-c", script, "train", crowd.path)
    wait_until((tmp_path / "fitting").exists)
    training.process.send_signal(signal.SIGINT)
    assert training.process.wait(60) == 130
    assert train_emulator(crowd.folder, unwatched).number == 1
