"""Start the child processes that run jobs and test GPUs, and end them."""

import ctypes
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

#: One job on each core is faster than one job on all cores.
_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_PR_SET_PDEATHSIG = 1
#: A process that hangs in a GPU's driver may outlast a kill. It is left after so many seconds.
_KILL_SECONDS = 10.0

# A process group of its own keeps Ctrl-C from looking like the job's crash.
_NEW_PROCESS_GROUP: dict[str, Any]
if sys.platform == "win32":
    _NEW_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    _LOWEST_PRIORITY = psutil.IDLE_PRIORITY_CLASS
    # A virtual environment's python.exe only launches the real one, which is the process to watch.
    _PYTHON = getattr(sys, "_base_executable", sys.executable)
    _ENVIRONMENT["__PYVENV_LAUNCHER__"] = sys.executable
else:
    _NEW_PROCESS_GROUP = {"process_group": 0}
    _LOWEST_PRIORITY = 19
    _PYTHON = sys.executable


def start_process(
    module: str, *arguments: str, low_priority: bool, gpu: str | None
) -> "subprocess.Popen[bytes]":
    """Run a module of this package, with pipes. With the id of a `gpu`, CUDA shows it no other."""
    process = subprocess.Popen(
        [_PYTHON, "-P", "-m", f"emuherd_worker.execution.{module}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | _ENVIRONMENT | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
        **_NEW_PROCESS_GROUP,
    )
    if low_priority:
        psutil.Process(process.pid).nice(_LOWEST_PRIORITY)
    return process


def end_process(process: "subprocess.Popen[bytes]") -> str:
    """Kill a process unless it has ended, and say how it ended, as in 'it ...'."""
    process.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_KILL_SECONDS)
    if (status := process.returncode) is None:
        return "hangs, and can't be ended"
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"stopped with exit status {status} and no result"


def end_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
