"""One prediction of P(k) beside one CAMB run, each on one core; and a loaded emulator's memory.

python benchmarks/prediction.py
"""

import subprocess
import sys
import time

import numpy as np
from harness import argument_parser, verdict

import emuherd
from tests.reference import MASSIVE, Universe

K = np.geomspace(0.001, 10, 200)
#: It runs in a process of its own, and prints that process's memory in MB.
MEMORY_PROGRAM = f"""
import emuherd, psutil
for predictor in emuherd.load("mira-titan-linear").values():
    predictor({MASSIVE}), predictor.std({MASSIVE}), predictor.jacobian({MASSIVE})
print(psutil.Process().memory_info().rss / 1e6)
"""


def seconds_per_call(call, points):
    """The mean time of `call(point, k=K, z=z)`, with another random z at each point."""
    redshifts = np.random.default_rng(1).uniform(0, 2, len(points)).tolist()
    started = time.perf_counter()
    for point, z in zip(points, redshifts, strict=True):
        call(point, k=K, z=z)
    return (time.perf_counter() - started) / len(points)


def camb_power(point, k, z):
    return Universe(point, [0, z]).power(k)


def main():
    argument_parser(__doc__).parse_args()
    pk = emuherd.load("mira-titan-linear")["linear_pk"]
    points = pk.space.sample(200, seed=1)
    # The two take turns, and the best round counts, as other programs can only slow a round down.
    rounds = [
        (
            seconds_per_call(camb_power, points[:4]),
            min(seconds_per_call(pk, points) for _ in range(20)),
        )
        for _ in range(5)
    ]
    camb, emulated = np.min(rounds, axis=0)
    print(f"CAMB: {camb:.2f} s.")
    print(f"A prediction at 200 k, at a new point and z: {1e6 * emulated:.0f} us.")
    print("Round by round, times faster:", *(f"{slow / fast:,.0f}" for slow, fast in rounds))
    print(f"Another z at the same point: {1e6 * seconds_per_call(pk, points[:1] * 200):.0f} us")
    for name in ("std", "jacobian"):
        print(f"{name}: {1e6 * seconds_per_call(getattr(pk, name), points):.0f} us")
    verdict("Times faster than CAMB", f"{camb / emulated:,.0f}", "5,000", camb / emulated >= 5000)

    megabytes = float(subprocess.check_output([sys.executable, "-c", MEMORY_PROGRAM]))
    what = "The whole process, with every observable used"
    verdict(what, f"{megabytes:.0f} MB", "100 MB", megabytes < 100)


if __name__ == "__main__":
    main()
