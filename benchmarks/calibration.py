"""How often `calibrate`'s intervals hold the truth, with the emulator's error and without.

python benchmarks/calibration.py EMULATOR [--mocks 100] [--noise 0.0003] [--seed 2027]

Each mock is a fresh CAMB run at a point drawn from the prior, with Gaussian noise. At the default
noise the error of an emulator from Mira-Titan's first tier outweighs the measurement's.
"""

import multiprocessing
from functools import partial

import numpy as np
from harness import argument_parser, verdict

import emuherd
from emuherd_coordinator.inference.calibration import Priors, calibrate
from emuherd_coordinator.tables.measurements.measurement import Measurement
from tests.reference import Universe

K, Z = np.geomspace(0.005, 1, 40), 0.5
FREE = ("omega_m", "sigma8", "ns", "omega_nu")
LEVELS = (0.6827, 0.9545)
#: This many mocks are also sampled without the emulator's error.
MOCKS_WITHOUT = 30


def trial(arguments, numbered):
    """Whether each interval holds the truth: [with the error or without, level, parameter]."""
    number, truth = numbered
    pk, generator = emuherd.load(arguments.emulator)["linear_pk"], np.random.default_rng(number)
    power = Universe(truth, [0, Z]).power(K)[:, 1]
    std = arguments.noise * power
    places = {"k": K, "z": np.full(len(K), Z)}
    data = Measurement(places, power + std * generator.normal(size=len(K)), np.diag(std**2))
    priors = Priors({name: value for name, value in truth.items() if name not in FREE})
    covered = []
    for emulator_error in (True, False) if number < MOCKS_WITHOUT else (True,):
        posterior = calibrate(pk, data, priors, number, emulator_error=emulator_error)
        ends = np.array([[posterior.interval(name, level) for name in FREE] for level in LEVELS])
        true = [truth[name] for name in FREE]
        covered.append((ends[..., 0] <= true) & (true <= ends[..., 1]))
    return covered


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("emulator")
    parser.add_argument("--mocks", type=int, default=100)
    parser.add_argument("--noise", type=float, default=0.0003)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    truths = emuherd.load(arguments.emulator).space.sample(arguments.mocks, arguments.seed)
    with multiprocessing.get_context("spawn").Pool(arguments.cores) as pool:
        trials = pool.map(partial(trial, arguments), enumerate(truths), chunksize=1)
    covered = {
        "with": np.array([mock[0] for mock in trials]),
        "without": np.array([mock[1] for mock in trials[:MOCKS_WITHOUT]]),
    }
    for label, mocks in covered.items():
        for level, hits in zip(LEVELS, np.moveaxis(mocks, 1, 0), strict=True):
            by_parameter = ", ".join(
                f"{name} {share:.0%}" for name, share in zip(FREE, hits.mean(0), strict=True)
            )
            error = hits.mean(axis=1).std() / np.sqrt(len(hits))
            what = f"{level:.0%} intervals {label} the emulator's error"
            print(f"{what}: {hits.mean():.0%} +- {error:.0%} ({by_parameter})")
    share = covered["with"][:, 0].mean()
    verdict("68% intervals that hold the truth", f"{share:.0%}", "61 to 75%", 0.61 <= share <= 0.75)


if __name__ == "__main__":
    main()
