"""Emulators of every build, with points and axis values to ask them for."""

import warnings
from functools import cache

import numpy as np

import emuherd
from emuherd.numerics.points import as_batch
from tests.reference import PLANCK

READY_MADE = ("planck", "pico", "mira-titan-linear", "mira-titan-nonlinear", "hmcode-feedback")
READY_MADE += ("beyond-lcdm",)
FITTED = ("gaussian_process", "polynomial", "grid", "two_clouds")


@cache
def emulator(name):
    """A ready-made one, or a user's: of either model, on a grid, or with a hole in its points."""
    if name in READY_MADE:
        return emuherd.load(name)
    a, b, c = np.random.default_rng(0).random((3, 60))
    if name == "grid":
        a = np.resize(np.linspace(0, 1, 5), 60)
    elif name == "two_clouds":
        a = 0.25 * a + 0.75 * (np.arange(60) % 2)
    x, y = np.linspace(0, 2, 30), np.arange(1.0, 10)
    wave = np.sin((1 + a[:, None]) * x) * (b + c**2)[:, None]
    outputs = {"wave": wave, "sheet": np.exp(wave[..., None] / y), "number": 1 + a * b - c**3}
    with warnings.catch_warnings(action="ignore"):
        model = name if name in FITTED[:2] else None
        return emuherd.fit({"a": a, "b": b, "c": c}, outputs, {"x": x, "y": y}, model=model)


def points_of(name, count, observable=""):
    """Random points, or for `loglike` some near the likelihood's peak."""
    space = emulator(name).space
    if observable != "loglike":
        return [{n: point[n] for n in space.varied} for point in space.sample(count, seed=4)]
    peak = {n: (PLANCK | {"omk": 0.0, "r": 0.01, "w": -1.0})[n] for n in space.varied}
    return [peak | {"ns": peak["ns"] + 1e-5 * row} for row in range(count)]


def batch_of(name, count, observable=""):
    return as_batch(points_of(name, count, observable))


def between_nodes(predictor):
    """Three values of the first axis, and one of any other. In h units they suit any h."""
    axes = {}
    for place, axis in enumerate(predictor.observable.axes):
        low, high = axis.nodes[0], axis.nodes[-1]
        low, high = (4 * low, high / 4) if "h" in axis.unit.split("/") else (low, high)
        axes[axis.name] = low + (high - low) * (0.37 if place else np.array([0.011, 0.3, 0.93]))
    return axes
