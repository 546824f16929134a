"""A campaign that pins the installed CAMB meets a real other release of it."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import h5py
import pytest

import emuherd
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, query
from tests.programs import Programs, wait_until

PIN, OTHER = version("camb"), "2.0.5"
CAMPAIGN = """
[parameters]
sigma8 = [0.7, 0.9]
omega_m = 0.14
omega_b = 0.022
h = 0.7
ns = 0.96
w0 = -1.0
wa = 0.0
omega_nu = 0.0
[design]
method = "sobol"
tiers = [5, 6]
[jobs.camb]
k = [0.01, 1.0]
kmax = 5.0
[observables]
linear_pk = {}
"""
#: It stands in for a release whose physics has changed: the sound horizon is 1% larger.
CHANGE = """
_old = CAMBdata.get_derived_params
CAMBdata.get_derived_params = lambda self: _old(self) | {"rdrag": 1.01 * _old(self)["rdrag"]}
"""

pytestmark = pytest.mark.xdist_group("other-camb")


@pytest.fixture(scope="module")
def other_camb(tmp_path_factory):
    place = tmp_path_factory.mktemp("camb")
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", place]
    subprocess.run([sys.executable, "-m", "pip", *install, f"camb=={OTHER}"], check=True)
    return place


def having(place):
    return {"PYTHONPATH": os.pathsep.join([str(place), os.environ["PYTHONPATH"]])}


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    path = tmp_path_factory.mktemp("computed")
    (path / "campaign.toml").write_text(CAMPAIGN + NO_AUTOMATIC_TRAINING)
    Programs(path).emuherd("run", path)
    return path


@pytest.fixture
def folder(computed, programs):
    return shutil.copytree(computed, programs.folder / "campaign")


def versions_in(folder):
    sql = "SELECT json_extract(packages, '$.camb') FROM results WHERE standing = 'accepted'"
    return [camb for (camb,) in query(folder, f"{sql} ORDER BY task_id")]


@pytest.mark.needs("redis")
def test_a_volunteer_is_told_at_once_and_works_once_the_owner_accepts(programs, folder, other_camb):
    environment = os.environ | having(other_camb)
    server = programs.serve(folder, "--check-cores", 0)
    home, link = programs.folder / "home", programs.invite(folder, "--trusted")
    joined = programs.worker("join", link, "--home", home, env=environment).stderr
    assert f"gets no 'camb' tasks, as it has camb {OTHER}" in joined
    assert f"pip install camb=={PIN}" in joined
    assert programs.status(folder)["hosts_online"] == 0

    accepted = programs.emuherd("accept", folder, "--points", 2, env=environment).stderr
    assert f"Accepted camb {OTHER} for 'camb', beside camb {PIN}: at 2 points" in accepted
    server.says(f"Accepted camb {OTHER}")
    programs.emuherd("submit", folder)
    programs.work(home, **having(other_camb))
    wait_until(lambda: count(folder, "tasks", "state = 'done'") == 6)
    assert versions_in(folder) == [PIN] * 5 + [OTHER]

    export, again = programs.folder / "export", programs.folder / "again"
    programs.emuherd("export", folder, export)
    programs.emuherd("init", again, "--from", export)
    programs.emuherd("train", again)
    with h5py.File(again / "results.h5") as file:
        assert list(file["versions/camb/camb"].asstr()) == [PIN] * 5 + [OTHER]
    assert emuherd.load(again).provenance["versions"]["camb"] == f"{PIN}, {OTHER}"
    assert "accepts" in programs.emuherd("accept", again, fails=True, env=environment).stderr


def test_a_camb_with_other_numbers_is_refused_and_can_replace_the_pin(programs, folder, other_camb):
    changed = shutil.copytree(other_camb, programs.folder / "changed")
    with (changed / "camb" / "__init__.py").open("a") as source:
        source.write(CHANGE)
    environment = os.environ | having(changed)
    refusal = programs.emuherd("accept", folder, fails=True, env=environment).stderr
    assert "past its tolerance" in refusal
    assert f"emuherd recompute {folder} camb" in refusal
    programs.emuherd("submit", folder)
    refusal = programs.emuherd("run", folder, fails=True, env=environment).stderr
    assert f"pip install camb=={PIN}" in refusal
    assert "emuherd accept" in refusal

    assert (
        "no new revision"
        in programs.emuherd("recompute", folder, fails=True, env=environment).stderr
    )
    programs.emuherd("recompute", folder, "camb", "--queue-only", env=environment)
    assert count(folder, "tasks", "state = 'queued'") == 6
    assert f"pins {OTHER}" in programs.emuherd("run", folder, fails=True).stderr
    assert "no result" in programs.emuherd("accept", folder, fails=True).stderr


@pytest.mark.parametrize("command", [["accept"], ["recompute", "camb"]])
def test_a_camb_that_emuherd_cant_run_is_refused_before_anything_is_lost(
    programs, folder, tmp_path, command
):
    (tmp_path / "camb-1.6.6.dist-info").mkdir()
    (tmp_path / "camb-1.6.6.dist-info" / "METADATA").write_text("Name: camb\nVersion: 1.6.6\n")
    environment = os.environ | having(tmp_path)
    refusal = programs.emuherd(command[0], folder, *command[1:], env=environment, fails=True)
    assert "can't use camb 1.6.6" in refusal.stderr
    assert not count(folder, "tasks", "state != 'done'")
