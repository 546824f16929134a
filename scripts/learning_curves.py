"""How an emulator's error falls with its number of training points, for many kinds of result."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, cycle, islice
from pathlib import Path

import numpy as np
from camb_runs import LINEAR_JOB, computed, linear, mira_titan_box, mira_titan_points
from constants import rms

import emuherd
from emuherd.arrays import Array
from emuherd.baselines import BASELINES
from emuherd.numerics.points import as_batch, as_points

#: Genz's (1984) test functions, of the weighted offsets from a centre. The last has kinks.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "oscillatory": lambda x: 2 + np.cos(2 * x.sum(axis=-1) + 1),
    "product peak": lambda x: (1 / (1 + x**2)).prod(axis=-1),
    "corner peak": lambda x: (1 + (x - x.min(axis=0)).sum(axis=-1)) ** -2 + 0.1,
    "Gaussian": lambda x: 0.5 + np.exp(-(x**2).sum(axis=-1)),
    "continuous": lambda x: np.exp(-np.abs(x).sum(axis=-1) / 2),
}
CAMB_OUTPUTS = ("linear_pk", "fsigma8", "As", "rdrag", "hubble", "comoving_distance")
#: The values kept of each point's result. More would cost time, and hardly change a curve.
VALUES = 4


@dataclass(frozen=True)
class Results:
    """The values of one function at random points."""

    name: str
    coordinates: Array  # (points, parameters), from 0 to 1.
    values: Array  # (points, values), all positive.


@dataclass(frozen=True)
class Enlargement:
    """How the error fell from one size of training set to a larger one."""

    name: str
    before: int
    after: int
    #: The exponent that a training on `before` points measures, by fitting half of them.
    exponent: float
    #: The exponent with which the rms error at other points then fell, up to `after` points.
    actual: float


def cheap_results(count: int, points: int, seed: int) -> Iterator[Results]:
    """Functions of 2 to 8 parameters, from gentle to sharp. Every third has noise."""
    for number, (name, function) in enumerate(islice(cycle(FUNCTIONS.items()), count)):
        random = np.random.default_rng([seed, number])
        dimensions, noise = (
            random.integers(2, 9),
            10 ** random.uniform(-3, -1.5) * (number % 3 == 2),
        )
        weights = random.lognormal(size=(VALUES, dimensions), sigma=0.7)
        weights *= random.uniform(1, 5) / np.linalg.norm(weights, axis=1, keepdims=True)
        coordinates = random.random((points, dimensions))
        values = function((coordinates[:, None] - random.random(weights.shape)) * weights)
        values *= np.exp(noise * random.normal(size=values.shape))
        yield Results(f"{name}, {dimensions}-D" + (", noisy" if noise else ""), coordinates, values)


def camb_results(folder: Path, count: int, points: int, seed: int) -> Iterator[Results]:
    """The first `count` of CAMB's outputs, each as it is and over its baseline."""
    box, models = mira_titan_box(), mira_titan_points(points, seed)
    coordinates = np.array([box.to_unit(point) for point in models])
    outputs = {output.name: output for output in LINEAR_JOB.outputs({})}
    results = computed(folder, linear, models)
    for name in CAMB_OUTPUTS[:count]:
        guess = BASELINES[outputs[name].training.baseline].on_grid(
            *(axis.values for axis in outputs[name].axes)
        )
        guesses = guess(as_points(as_batch(models)))[0].reshape(points, -1)
        # Evenly spread, without the first, which is a distance of zero.
        kept = np.unique(np.linspace(0, guesses.shape[1] - 1, VALUES + 1)[1:].astype(int))
        values, guesses = results[name].reshape(points, -1)[:, kept], guesses[:, kept]
        yield Results(name, coordinates, values)
        model = np.exp(guesses) if outputs[name].positive else guesses
        yield Results(f"{name} over its baseline", coordinates, values / model)


def enlargements(results: Results, sizes: Sequence[int]) -> list[Enlargement]:
    """Train at each size, and test every training at the points beyond the largest size."""
    names = [f"x{place}" for place in range(results.coordinates.shape[1])]
    truth = results.values[max(sizes) :]
    tested = dict(zip(names, results.coordinates[max(sizes) :].T, strict=True))
    errors, exponents = {}, {}
    for size in sizes:
        parameters = dict(zip(names, results.coordinates[:size].T, strict=True))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # On narrow regions.
            emulator = emuherd.fit(parameters, results.values[:size], holdout=0)
        exponents[size] = emulator.provenance["validation"]["output"]["outlook"]["exponent"]
        # Unchecked, as a small training's region may end short of these points.
        predicted = emulator["output"].value_at(as_points(tested), {})
        errors[size] = rms(np.reshape(predicted, truth.shape) / truth - 1)
    return [
        Enlargement(results.name, n, m, exponents[n], np.log(errors[n] / errors[m]) / np.log(m / n))
        for n, m in combinations(sorted(sizes), 2)
    ]
