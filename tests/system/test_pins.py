"""A result counts only if the process that computed it had imported what the campaign pins."""

import json
import os
from importlib.metadata import version

import pytest
import urllib3

from emuherd.jobs.results import BadResultError
from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.scheduling.local import LocalHost
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import count, query
from tests.programs import wait_until

PIN = version("camb")
REFUSAL = f"it was computed with camb 1.6.0, and the campaign pins {PIN}"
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
tiers = [5]
[jobs.camb]
k = [0.01, 1.0]
kmax = 5.0
[observables]
linear_pk = {}
"""


@pytest.fixture
def folder(programs):
    path = programs.folder / "campaign"
    path.mkdir()
    (path / "campaign.toml").write_text(CAMPAIGN)
    programs.emuherd("submit", path)
    return path


@pytest.fixture
def other_camb(tmp_path):
    """A PYTHONPATH on which `import camb` gives another version than pip's metadata says."""
    (tmp_path / "camb").mkdir()
    (tmp_path / "camb" / "__init__.py").write_text(
        "import importlib, sys\n"
        f"sys.path.remove({str(tmp_path)!r})\n"
        "del sys.modules['camb']\n"
        "importlib.import_module('camb').__version__ = '1.6.0'\n"
    )
    return os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])


def test_run_refuses_another_camb_and_goes_on_with_the_pinned_one(programs, folder, other_camb):
    environment = os.environ | {"PYTHONPATH": other_camb}
    assert (
        REFUSAL in programs.emuherd("run", folder, "--cores", 1, fails=True, env=environment).stderr
    )
    assert count(folder, "results") == count(folder, "tasks", "failures") == 0

    LocalHost(Folder(folder), 1, only=[1]).work()
    assert [json.loads(*row) for row in query(folder, "SELECT packages FROM results")] == [
        {"camb": PIN}
    ]


def test_a_result_that_names_no_camb_is_refused(folder):
    opened = Folder(folder)
    lease = Scheduler(opened.ledger).lease_here(LocalHost(opened, 1).abilities(), [Wants.FIRST])
    with pytest.raises(BadResultError, match="upgrade"):
        Intake(opened.ledger, opened.store).deliver(
            LOCAL_HOST, lease.assignments[0].attempt, Outcome(seconds=1, elapsed=1), b""
        )


@pytest.mark.needs("redis")
def test_a_server_refuses_another_camb_and_an_old_worker_and_says_why(programs, folder, other_camb):
    server = programs.serve(folder, "--check-cores", 0)
    home = programs.join(programs.invite(folder, "--trusted"), "own")
    worker = programs.work(home, PYTHONPATH=other_camb)
    worker.says(REFUSAL)
    server.says(REFUSAL)
    worker.says("gets no 'camb' tasks, as it has camb 1.6.0")
    assert "it has camb 1.6.0" in programs.emuherd("status", folder).stdout
    assert count(folder, "results") == 0

    programs.kill(worker)
    programs.emuherd("retry", folder)
    programs.work(home)
    wait_until(lambda: count(folder, "results"), 120)

    for route in ("join", "heartbeat"):
        reply = urllib3.request("POST", f"{server.url}/api/v1/worker/{route}", body=b"{}")
        assert reply.status == 426
        assert "upgrade" in reply.json()["emuherd_error"]


@pytest.mark.needs("redis")
def test_a_home_that_joins_openly_again_is_the_same_volunteer(programs, folder):
    server = programs.serve(folder, "--open", "--check-cores", 0)
    link = server.output.split("Anybody may join with ")[1].split()[0]
    programs.worker("leave", "--home", programs.join(link, "first"))
    programs.join(link, "first")
    programs.join(link, "second")
    assert query(folder, "SELECT volunteer_id FROM hosts WHERE id > 1") == [(2,), (2,), (3,)]
