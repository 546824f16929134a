"""The smallest distance of 26, 55 and 101 points in 8 dimensions, beside Sobol and Mira-Titan.

python benchmarks/designs.py
"""

import time
from pathlib import Path

import numpy as np
from harness import argument_parser, verdict
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from tests.programs import Programs

SIZES, PUBLISHED = (26, 55, 101), np.array([0.751, 0.689, 0.632])


def distances(points):
    return [pdist(points[:size]).min() for size in SIZES]


def main():
    argument_parser(__doc__).parse_args()
    lattice, seconds = [], []
    for seed in range(1, 21):
        started = time.perf_counter()
        printed = Programs(Path()).emuherd(
            "design", "--tiers", "26,55,101", "--dimensions", 8, "--seed", seed
        )
        seconds.append(time.perf_counter() - started)
        lattice.append(
            distances(np.loadtxt(printed.stdout.splitlines(), delimiter=",", skiprows=1)[:, 1:])
        )
    sobol = [distances(qmc.Sobol(8, rng=seed).random(128)) for seed in range(1, 21)]

    print("Mira-Titan, as published   ", PUBLISHED)
    print("Sobol, median of 20 seeds  ", np.median(sobol, axis=0).round(3))
    print("emuherd, median of 20 seeds", np.median(lattice, axis=0).round(3))
    for size, worst, target in zip(SIZES, np.min(lattice, axis=0), PUBLISHED, strict=True):
        verdict(f"{size} points, worst seed", f"{worst:.3f}", target, worst >= target)
    verdict("The whole command, slowest seed", f"{max(seconds):.1f} s", "10 s", max(seconds) < 10)


if __name__ == "__main__":
    main()
