"""Make-believe GPUs for child processes, which a test steers through the folder TOY_GPUS.

That has a file for each GPU, named for its id. It holds the free megabytes, and then any fault:
"crash" ends a process that touches the GPU, and "lost" fails a toy simulation at its fifth step.
With "slow", such a simulation waits there. A process that uses GPU N leaves a file N.PID.

The processor does the arithmetic. `tests.gpus` runs the GPU's own code.
"""

import ctypes
import os
import time
from pathlib import Path
from types import SimpleNamespace

_FOLDER = Path(os.environ["TOY_GPUS"])


def _visible():
    installed = sorted(file.name for file in _FOLDER.glob("?"))
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(installed)).split(",")


def _state():
    gpu = _visible()[0]
    (_FOLDER / f"{gpu}.{os.getpid()}").touch()
    megabytes, *faults = (_FOLDER / gpu).read_text().split()
    if "crash" in faults:
        ctypes.string_at(0)
    return int(megabytes), faults


def use(step):
    while step >= 5 and "slow" in _state()[1]:
        time.sleep(0.05)
    if step >= 5 and "lost" in _state()[1]:
        raise RuntimeError("cudaErrorLaunchFailure")


cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        getDeviceCount=lambda: len(_visible()),
        memGetInfo=lambda: (_state()[0] * 10**6, 10**11),
        getDeviceProperties=lambda _: {"name": f"Toy\N{TRADE MARK SIGN} {_visible()[0]}".encode()},
    )
)
