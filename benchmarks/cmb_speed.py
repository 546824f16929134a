"""One CMB spectrum at a new point, beside CAMB; one core each.

python benchmarks/cmb_speed.py
"""

import time

import numpy as np
from harness import argument_parser, verdict

import emuherd
from tests.reference import ELL, PLANCK, cmb_results

RANDOM = np.random.default_rng(1)


def seconds_per_call(call, points):
    started = time.perf_counter()
    for point in points:
        call(point)
    return (time.perf_counter() - started) / len(points)


def compare(name, centre):
    emulator = emuherd.load(name)
    points = [{n: v * (1 + 1e-3 * RANDOM.random()) for n, v in centre.items()} for _ in range(200)]
    default = {k: v for k, v in emulator.provenance["camb_settings"].items() if "Boost" not in k}
    calls = {s: lambda p, f=emulator[s]: f(p, ell=ELL) for s in ("tt", "te", "ee", "bb")}
    # They take turns, and the best round counts, as other programs can only slow a round down.
    camb = min(seconds_per_call(lambda p: cmb_results(p, default), [point]) for point in points[:2])
    rounds = [[seconds_per_call(call, points) for call in calls.values()] for _ in range(15)]
    print(f"{name}: CAMB at its default accuracy {camb:.1f} s")
    for spectrum, seconds in zip(calls, np.min(rounds, axis=0), strict=True):
        what = f"{spectrum}, {1e6 * seconds:.0f} us: times faster than CAMB"
        verdict(what, f"{camb / seconds:,.0f}", "50,000", camb / seconds >= 50_000)


def main():
    argument_parser(__doc__).parse_args()
    compare("planck", PLANCK)
    compare("pico", PLANCK | {"omk": -0.01, "r": 0.05, "w": -0.95})


if __name__ == "__main__":
    main()
