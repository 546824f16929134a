"""One prediction of P(k) beside one CAMB run, each on one core; and a loaded emulator's memory.

python benchmarks/prediction.py
"""

import statistics
import subprocess
import sys
import time

import numpy as np
from harness import MASSIVE, Universe, verdict

import emuherd

emulator = emuherd.load("mira-titan-linear")
pk, k = emulator["linear_pk"], np.geomspace(0.001, 10, 200)
points = emulator.space.sample(1000, seed=1)
redshifts = np.random.default_rng(1).uniform(0, 2, len(points)).tolist()


def seconds_each(call, count):
    started = time.perf_counter()
    for point, z in zip(points[:count], redshifts, strict=False):
        call(point, z)
    return (time.perf_counter() - started) / count


ours, theirs = [], []
for _ in range(5):  # In turns, so that both meet the same machine.
    theirs.append(seconds_each(lambda point, z: Universe(point, [0, z]).power(k), 3))
    ours.append(seconds_each(lambda point, z: pk(point, k=k, z=z), 1000))
ours, theirs = statistics.median(ours), statistics.median(theirs)
print(
    f"CAMB: {theirs:.2f} s. A prediction at 200 k, with a new point and z each time: {1e6 * ours:.0f} us."
)
for name in ("std", "jacobian"):
    method = getattr(pk, name)
    print(
        f"{name}: {1e6 * seconds_each(lambda point, z, f=method: f(point, k=k, z=z), 200):.0f} us"
    )
verdict("Times faster than CAMB", f"{theirs / ours:,.0f}", "5,000", theirs / ours >= 5000)

script = f"""
import emuherd, psutil
emulator = emuherd.load("mira-titan-linear")
for each in emulator.values():
    each({MASSIVE}), each.std({MASSIVE}), each.jacobian({MASSIVE})
print(psutil.Process().memory_info().rss / 1e6)
"""
megabytes = float(subprocess.check_output([sys.executable, "-c", script]))
verdict(
    "The whole process, with every observable used",
    f"{megabytes:.0f} MB",
    "100 MB",
    megabytes < 100,
)
