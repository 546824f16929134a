"""How often `calibrate`'s intervals hold the truth, with the emulator's error and without.

python benchmarks/calibration.py EMULATOR [--mocks 100] [--noise 0.0003] [--seed 2027]

Each mock is a fresh CAMB run at a point drawn from the prior, with Gaussian noise. At the default
noise the error of an emulator from Mira-Titan's first tier outweighs the measurement's.
"""

import argparse
import multiprocessing
from functools import partial

import numpy as np
from harness import Universe, verdict

import emuherd
from emuherd_coordinator.inference.calibration import Priors, calibrate
from emuherd_coordinator.tables.measurements.measurement import Measurement

K, Z = np.geomspace(0.005, 1, 40), 0.5
FREE = ("omega_m", "sigma8", "ns", "omega_nu")
LEVELS = (0.6827, 0.9545)
WITHOUT = 30  # This many mocks are also sampled without the emulator's error.


def trial(arguments, numbered):
    """Whether each interval holds the truth: [with the error or without, level, parameter]."""
    number, truth = numbered
    pk, generator = emuherd.load(arguments.emulator)["linear_pk"], np.random.default_rng(number)
    power = Universe(truth, [0, Z]).power(K)[:, 1]
    std = arguments.noise * power
    places = {"k": K, "z": np.full(len(K), Z)}
    data = Measurement(places, power + std * generator.normal(size=len(K)), np.diag(std**2))
    priors = Priors({name: value for name, value in truth.items() if name not in FREE})
    held = []
    for honest in (True, False)[: 1 + (number < WITHOUT)]:
        found = calibrate(pk, data, priors, number, emulator_error=honest)
        ends = np.array([[found.interval(name, level) for name in FREE] for level in LEVELS])
        true = [truth[name] for name in FREE]
        held.append((ends[..., 0] <= true) & (true <= ends[..., 1]))
    return held


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("emulator")
    parser.add_argument("--mocks", type=int, default=100)
    parser.add_argument("--noise", type=float, default=0.0003)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    truths = emuherd.load(arguments.emulator).space.sample(arguments.mocks, arguments.seed)
    with multiprocessing.get_context("spawn").Pool(arguments.cores) as pool:
        found = pool.map(partial(trial, arguments), enumerate(truths), chunksize=1)
    held = [np.array([each[0] for each in found]), np.array([each[1] for each in found[:WITHOUT]])]
    for label, own in zip(("with", "without"), held, strict=True):
        for level, hits in zip(LEVELS, np.moveaxis(own, 1, 0), strict=True):
            each = ", ".join(
                f"{n} {share:.0%}" for n, share in zip(FREE, hits.mean(0), strict=True)
            )
            error = hits.mean(axis=1).std() / np.sqrt(len(hits))
            what = f"{level:.0%} intervals {label} the emulator's error"
            print(f"{what}: {hits.mean():.0%} +- {error:.0%} ({each})")
    share = held[0][:, 0].mean()
    verdict("68% intervals that hold the truth", f"{share:.0%}", "61 to 75%", 0.61 <= share <= 0.75)


if __name__ == "__main__":
    main()
