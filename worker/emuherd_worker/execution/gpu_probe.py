"""The process that looks at a GPU, so that no other holds it, or suffers from its driver.

It prints a `GpuReport`. Its argument is "count" for the number of GPUs, "measure" for what the
first offers, or "test" for the same once it has agreed with the processor.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import psutil

from emuherd.jobs.simulations.devices import DeviceError
from emuherd.protocol.work import GpuOffer
from emuherd_worker import nbody, treepm
from emuherd_worker.execution.child_messages import GpuReport
from emuherd_worker.execution.processes import end_with_parent
from emuherd_worker.nbody.devices.opening import open_device

_COSMOLOGY = {"omega_m": 0.1335, "omega_nu": 0.0, "h": 0.71, "w0": -1.0, "wa": 0.0}
#: Each run of the test, with the largest fractional difference that it allows in P(k).
_RUNS: tuple[tuple[str, Callable[..., nbody.SimulationResult], dict[str, int], float], ...] = (
    ("particle-mesh", nbody.simulate, {"mesh": 32, "box": 200, "steps": 10}, 1e-3),
    ("TreePM", treepm.simulate, {"box": 60, "steps": 20, "fewest": 20}, 1e-2),
)


def compare_with_processor() -> None:
    """Run two small simulations on both devices, and raise DeviceError unless they agree."""
    k = np.geomspace(1e-3, 10, 100)
    power = 6e6 * k / (1 + (k / 0.02) ** 2) ** 1.5  # Roughly the shape of a real spectrum.
    for name, simulate, settings, tolerance in _RUNS:
        found, expected = (
            simulate(_COSMOLOGY, k, power, particles=16, seed=1, device=device, **settings).spectra
            for device in ("cuda", "cpu")
        )
        shells = len(expected.linear)  # Beyond these, orbits are chaotic.
        difference = np.abs(found.power[:shells] / expected.power[:shells] - 1).max()
        if not difference <= tolerance:
            raise DeviceError(
                f"A {name} run on it differs from the processor's by {difference:.1%}, where "
                f"{tolerance:.1%} is allowed; check its driver, its cooling and any overclocking."
            )


def _count() -> int:
    """Count the GPUs without opening one, as a bad one mustn't hide the others."""
    with suppress(ImportError, RuntimeError):
        import cupy

        if count := int(cupy.cuda.runtime.getDeviceCount()):
            return count
    with open_device("cuda", 1):  # It raises the sentence that says why there is none.
        return 0


def _look(aim: str) -> GpuReport:
    if aim == "count":
        return GpuReport(count=_count())
    with open_device("cuda", 1):
        import cupy

        runtime = cupy.cuda.runtime
        free, _ = runtime.memGetInfo()
        name = runtime.getDeviceProperties(0)["name"].decode(errors="replace")
    if aim == "test":
        compare_with_processor()
    offer = GpuOffer(
        name=" ".join(re.findall(r"[A-Za-z0-9][!-~]*", name))[:80] or "GPU",
        megabytes=free // 10**8 * 100,  # Rounded, as a desktop's share changes all the time.
        # The test's arrays are tiny, so this is CUDA's libraries and compilers, with Python.
        overhead_megabytes=psutil.Process().memory_info().rss // 10**6,
    )
    return GpuReport(offer=offer)


def main() -> None:
    """Print the report, as the last line."""
    end_with_parent()
    try:
        report = _look(sys.argv[1])
    except DeviceError as error:
        report = GpuReport(problem=str(error))
    except Exception as error:
        detail = f"{type(error).__name__}: {error}".partition("\n")[0][:300]
        report = GpuReport(problem=f"Its test raised {detail}; check its driver.")
    print(f"\n{report.model_dump_json()}", flush=True)


if __name__ == "__main__":
    main()
