import re
from datetime import time

import pytest

from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.protocol.work import Assignment, Limits
from emuherd_worker.volunteer.allowance import AllowanceReader
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.preferences import TEMPLATE, Preferences, read_preferences
from emuherd_worker.volunteer.vetting import vet
from tests.reference import FIDUCIAL
from tests.simulations import job


def allowance(tmp_path, text):
    (tmp_path / "preferences.toml").write_text(text)
    return AllowanceReader(Home(tmp_path), None).read()


def camb_task(kind="camb", revision=1, parameters=FIDUCIAL, **settings):
    job = Job(kind=kind, revision=revision, settings=settings)
    limits = Limits(seconds=1e9, megabytes=10**6)
    return Assignment(attempt=1, job=job, parameters=parameters, inputs=(), limits=limits)


def test_the_template_lists_every_preference_and_changes_none(tmp_path):
    assert read_preferences(TEMPLATE) == Preferences()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\w+ =)", r"\1", TEMPLATE.read_text()))
    assert (
        read_preferences(tmp_path / "all.toml").model_fields_set == Preferences.model_fields.keys()
    )


@pytest.mark.parametrize(
    ("hours", "allowed"),
    [("22:00-07:00", [0, 6, 22, 23]), ("6-12", [6, 7]), ("00:00-24:00", [0, 6, 7, 12, 22, 23])],
)
def test_hours(hours, allowed):
    preferences = Preferences(hours=hours)
    free = [
        h
        for h in (0, 6, 7, 12, 22, 23)
        if not preferences.idle_reason(time(h), unplugged=False, other_load=0)
    ]
    assert free == allowed


def test_by_default_a_busy_machine_works_and_an_unplugged_one_does_not():
    assert Preferences().idle_reason(time(9), unplugged=False, other_load=100) is None
    assert "battery" in Preferences().idle_reason(time(9), unplugged=True, other_load=0)
    assert "other programs" in Preferences(other_load_percent=30).idle_reason(
        time(9), unplugged=False, other_load=40
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("core = 2", "did you mean 'cores'"),
        ('hours = "night"', "22:00-07:00"),
        ("cores = 0", "'cores'"),
        ('gpu = "yes"', "'gpu' takes true or false"),
        ("gpu_memory_mb = 8", "CUDA itself takes 800 MB"),
        ('kinds = ["cambs"]', "'camb'"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        allowance(tmp_path, text)


def test_a_mistake_made_while_running_stops_the_work(tmp_path):
    reader = AllowanceReader(Home(tmp_path), 2)
    assert reader.read().offered.cores == 2
    (tmp_path / "preferences.toml").write_text("cores = ")
    assert reader.read().offered.cores == 0


def test_inputs_that_no_job_could_need_are_refused(tmp_path):
    linear = job("camb")
    stuffed = job(
        "pm", linear, *[job("pm", linear, particles=512, mesh=1024, realisations=64)] * 30
    )
    task = camb_task().model_copy(update={"job": stuffed, "inputs": ("0" * 64,) * 1921})
    with pytest.raises(InputError, match="inputs are over"):
        vet(task, allowance(tmp_path, ""))


def test_the_volunteers_limits_win(tmp_path):
    allowed = allowance(tmp_path, "cores = 2\nmemory_mb = 1000\nlongest_job_hours = 1")
    assert vet(camb_task(), allowed).limits == Limits(seconds=3600, megabytes=500)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (camb_task(kind="toy"), "doesn't run jobs of the kind 'toy'"),
        (camb_task(revision=2), "revision 2"),
        (camb_task(bbn_predictor="/tmp/table"), "'bbn_predictor' is not a known key"),
        (camb_task(kmax="15; echo"), "kmax"),
        (camb_task(accuracy_boost=1000), "accuracy_boost"),
        (camb_task(parameters={}), "without all its parameters"),
    ],
)
def test_a_coordinator_gets_nothing_past_the_kinds_own_settings(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        vet(task, allowance(tmp_path, 'kinds = ["camb"]'))


def test_no_gpu_is_lent_or_tested_unless_the_volunteer_says_so(tmp_path):
    assert not allowance(tmp_path, "gpu_memory_mb = 4000").may_use_gpus
    assert allowance(tmp_path, "gpu = true").may_use_gpus
    Home(tmp_path).set_paused(True)
    assert not allowance(tmp_path, "gpu = true").may_use_gpus
