"""Jobs stay within the memory of a Slurm job or a container."""

import os
from types import SimpleNamespace

import psutil
import pytest

from emuherd_coordinator.scheduling.local import LocalHost
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.execution import machine
from emuherd_worker.execution.allocation import cgroup_bytes
from emuherd_worker.volunteer.allowance import AllowanceReader
from emuherd_worker.volunteer.home import Home
from tests.campaigns import count, toy_campaign


@pytest.mark.parametrize(
    ("slurm", "cgroup", "memory_mb", "run", "worker"),
    [
        ({}, None, None, 85_000, 50_000),
        ({}, None, 70_000, 85_000, 70_000),
        ({}, 2**63 - 4096, None, 85_000, 50_000),
        ({}, 4 * 10**9, None, 3400, 3400),
        ({}, 4 * 10**9, 70_000, 3400, 3400),
        ({"MEM_PER_NODE": "4096"}, None, None, 3650, 3650),
        ({"MEM_PER_NODE": "4096"}, None, 1000, 3650, 1000),
        ({"MEM_PER_NODE": "0"}, None, None, 85_000, 85_000),
        ({"MEM_PER_NODE": "0"}, 80 * 10**9, None, 68_000, 68_000),
        ({"MEM_PER_CPU": "512", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2"}, None, None, 3650, 3650),
        ({"MEM_PER_NODE": ""}, None, None, 85_000, 50_000),
    ],
)
def test_what_a_node_of_100_gb_offers(tmp_path, monkeypatch, slurm, cgroup, memory_mb, run, worker):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**11))
    monkeypatch.setattr(machine, "_cgroup_bytes", lambda: cgroup)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    home = Home(tmp_path)
    home.preferences.write_text(f"memory_mb = {memory_mb}" if memory_mb else "")
    assert AllowanceReader(home, None).read().abilities.megabytes == worker
    assert LocalHost(Folder(toy_campaign(tmp_path)), 1).abilities().megabytes == run


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "500"}, 500),
        ("0::/job/step", {"job/step/memory.max": "300", "job/memory.max": "500"}, 300),
        ("0::/", {"memory.max": "700"}, 700),
        ("0::/job", {"job/memory.max": "max", "other/memory.max": "1"}, None),
        ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "900"}, 900),
        ("4:memory:/docker/f00d", {"memory/memory.limit_in_bytes": "800"}, 800),
        (None, {}, None),
    ],
)
def test_the_tightest_control_group_counts(tmp_path, groups, files, limit):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_bytes(tmp_path) == limit


def test_cores_are_the_jobs_even_if_slurm_binds_none(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128))
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert machine.core_count() == 8


def test_run_refuses_an_allocation_that_is_too_small(programs):
    folder = toy_campaign(programs.folder / "campaign")
    environment = os.environ | {"SLURM_MEM_PER_NODE": "10"}
    refusal = programs.emuherd("run", folder, fails=True, env=environment).stderr
    assert "it offers 8 MB" in refusal
    assert "--mem" in refusal
    assert not count(folder, "attempts")
