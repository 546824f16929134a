"""One prediction of P(k) beside one CAMB run, each on one core; and a loaded emulator's memory.

python benchmarks/prediction.py
"""

import subprocess
import sys
import time

import numpy as np
from harness import MASSIVE, Universe, verdict

import emuherd

emulator = emuherd.load("mira-titan-linear")
pk, k = emulator["linear_pk"], np.geomspace(0.001, 10, 200)
points = emulator.space.sample(200, seed=1)
redshifts = np.random.default_rng(1).uniform(0, 2, len(points)).tolist()


def seconds_each(call, count):
    started = time.perf_counter()
    for point, z in zip(points[:count], redshifts, strict=False):
        call(point, z)
    return (time.perf_counter() - started) / count


# In turns, and the best round of each, as other programs can only slow a round down.
rounds = [
    (
        seconds_each(lambda point, z: Universe(point, [0, z]).power(k), 4),
        min(seconds_each(lambda point, z: pk(point, k=k, z=z), 200) for _ in range(20)),
    )
    for _ in range(5)
]
theirs, ours = np.min(rounds, axis=0)
print(f"CAMB: {theirs:.2f} s. A prediction at 200 k, at a new point and z: {1e6 * ours:.0f} us.")
print("Round by round, times faster:", *(f"{slow / fast:,.0f}" for slow, fast in rounds))
again = seconds_each(lambda _, z: pk(points[0], k=k, z=z), 200)
print(f"Another z at the same point: {1e6 * again:.0f} us")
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
