import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from emuherd.jobs.kind import find_kind
from emuherd_coordinator.ledger import jobs
from tests.programs import Programs, chromium, nginx

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Job processes and commands find the toy job kinds as this process does.
os.environ["PYTHONPATH"] = str(Path(__file__).parent / "toy")

# Most formulas are compiled to be called once. XLA's own passes stay, and only LLVM's are spared.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)

# In a shell's background job Ctrl-C is ignored, which the tests' commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

_NEEDS = {
    "redis": (shutil.which("redis-server"), "redis-server is not installed"),
    "nginx": (nginx(), "nginx is not installed"),
    "browser": (chromium(), "Chromium is not on the PATH"),
    "data": (
        os.environ.get("EMUHERD_TEST_DATA"),
        "EMUHERD_TEST_DATA names no folder of public data",
    ),
}


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for need in marker.args:
            present, reason = _NEEDS[need]
            if not present:
                pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Under CI nothing may skip: {report.longrepr}"
    return report


@pytest.fixture
def programs(tmp_path):
    with Programs(tmp_path) as started:
        yield started
    print(started.logs())  # Shown if the test failed.


@pytest.fixture
def toy_gpus(tmp_path, monkeypatch):
    """A folder of GPUs for child processes, as `toy_gpus/cupy` explains."""
    (folder := tmp_path / "gpus").mkdir()
    stand_ins = str(Path(__file__).parent / "toy_gpus")
    monkeypatch.setenv("TOY_GPUS", str(folder))
    monkeypatch.setenv("PYTHONPATH", stand_ins, prepend=os.pathsep)
    monkeypatch.syspath_prepend(stand_ins)
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def data():
    return Path(os.environ["EMUHERD_TEST_DATA"])


@pytest.fixture(scope="session")
def tier_one(tmp_path_factory):
    """Tier 1 of the template, computed by `emuherd run` with real CAMB. Not to be changed."""
    folder = tmp_path_factory.mktemp("tier-one") / "campaign"
    programs = Programs(folder.parent)
    programs.emuherd("init", folder, "--template", "mira-titan")
    return folder, programs.emuherd("run", folder, timeout=900)


@pytest.fixture
def first_treepm(monkeypatch):
    """Take TreePM for revision 1, whose results it still gives without early dark energy."""
    jobs._parse.cache_clear()
    monkeypatch.setattr(find_kind("treepm"), "revision", 1)
    yield
    jobs._parse.cache_clear()
