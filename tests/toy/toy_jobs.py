"""Instant job kinds, installed through entry points as another package's would be.

CAMB can't be made to hang or crash on demand. These can.
"""

import ctypes
import os
import time
from importlib import import_module
from typing import Literal

import numpy as np

from emuherd.jobs import Axis, JobKind, MapOutput, Output, SimulationKind, TrainingHints
from emuherd.jobs.outputs import noise_output

X = Axis(name="x", unit="m", scale="linear", nodes=tuple(np.linspace(0, 2, 21).tolist()))


def curve(a, b, x=X.values):
    return np.exp(a * np.sin(x) + 0.3 * b * b * x)


class Toy(JobKind):
    revision = 1
    parameters = ("a", "b")
    constraints = {"positive_b": "b >= 0"}

    fault: Literal["none", "hang", "spin", "crash", "stop", "nan", "raise", "hog", "chatter"] = (
        "none"
    )
    fault_above: float = -1.0
    sleep: float = 0.0
    stated_cost: float = 1.0
    #: The size of a small, smooth error, such as a simulator has at low accuracy.
    roughness: float = 0.0
    #: The length of an extra output, to make a result as large as a real one.
    ballast: int = 0

    def outputs(self, inputs):
        outputs = [
            Output(name="curve", description="A curve", unit="kg", axes=(X,), tolerance=1e-4),
            Output(name="offset", description="A number", unit="", positive=False, tolerance=1e-4),
        ]
        if self.ballast:
            n = Axis(name="n", unit="", scale="linear", nodes=range(max(self.ballast, 2)))
            outputs.insert(0, Output(name="load", description="", unit="", axes=(n,), tolerance=1))
        return outputs

    def cost(self):
        return self.stated_cost

    def memory(self):
        return 200


class ToyTotal(JobKind):
    revision = 1
    parameters = ()
    reads = ("curve",)

    def outputs(self, inputs):
        return [Output(name="total", description="Its sum", unit="kg", tolerance=1e-9)]

    def cost(self):
        return 0.1

    def memory(self):
        return 200


def run_toy(job, point, inputs):
    time.sleep(job.sleep)
    values = curve(point["a"], point["b"]) * (1 + float(os.environ.get("TOY_BIAS", 0)))
    values *= 1 + job.roughness * (1 + point["a"]) * np.cos(X.values)
    faults = {
        "none": lambda: None,
        "hang": lambda: time.sleep(600),
        "spin": lambda: sum(range(10**12)),
        "crash": lambda: ctypes.string_at(0),
        "stop": lambda: (os.write(1, b"STOP in the solver\n"), os._exit(0)),
        "nan": lambda: values.fill(np.nan),
        "raise": lambda: int("<b>=no</b>"),
        "hog": lambda: (np.ones(10**8), time.sleep(600)),
        "chatter": lambda: os.write(1, b"noise\n" * 50_000),
    }
    if point["a"] > job.fault_above:
        faults[job.fault]()
    load = {"load": np.ones(job.ballast)} if job.ballast else {}
    return {"curve": values, "offset": np.asarray(point["a"] - point["b"] + 5), **load}


def run_total(job, point, inputs):
    return {"total": inputs["curve"].values.sum()}


class ToyWalk(SimulationKind):
    revision = 1
    parameters = ()
    reads = ("offset",)

    pause: float = 0.0
    tolerance: float = 1e-9
    stated_cost: float = 1.0
    gpu_megabytes: int | None = None

    def outputs(self, inputs):
        return [Output(name="end", description="Where it ends", unit="", tolerance=self.tolerance)]

    def cost(self):
        return self.stated_cost

    def memory(self):
        return 200

    def disk(self):
        return 1

    def device_memory(self):
        return self.gpu_megabytes


class ToyMean(ToyTotal):
    reads = ("end", "offset")

    def outputs(self, inputs):
        return [Output(name="mean", description="Of the ends", unit="", tolerance=1e-9)]


def run_walk(job, point, inputs, context):
    """Return the realisation's number, plus a thousandth for each step that a checkpoint held."""
    resumed_at = int((context.checkpoint.load() or {"steps": 0})["steps"])
    assert resumed_at <= 20, "the state is spoiled"
    for steps in range(resumed_at + 1, 21):
        time.sleep(job.pause)
        if context.device == "cuda":
            import_module("cupy").use(steps)
        context.checkpoint.offer({"steps": np.array(steps)})
        context.report(steps / 20)
    return {"end": np.array(context.realisation + 1 + resumed_at / 1000)}


def run_mean(job, point, inputs):
    return {"mean": inputs["end"].values.mean()}


class ToyTilt(ToyTotal):
    """An analysis with two more parameters. With `scatter`, it gives the errors of four boxes."""

    parameters = ("tilt", "shift")
    constraints = {"gentle": "tilt < 5"}

    bias: float = 0.0
    scatter: float = 0.0

    def outputs(self, inputs):
        hints = TrainingHints(noise="noise" if self.scatter else None)
        tilted = Output(
            name="tilted", description="", unit="kg", axes=(X,), tolerance=1e-6, training=hints
        )
        return [tilted, *[noise_output("noise", (X,), 4, 0.1)] * bool(self.scatter)]

    def impossibilities(self, arrays, outputs, point):
        if abs(np.log(arrays["tilted"][0]) - point["shift"]) > 0.5:
            yield "its tilted starts far from its shift"


def tilted(curve, tilt, shift):
    return curve * np.exp(tilt * X.values + shift)


def run_tilt(job, point, inputs):
    values = tilted(inputs["curve"].values, **point) * (1 + job.bias * (1 + point["tilt"]))
    # The errors grow with the tilt. They have one sign in the first half, and then the other.
    noise = np.outer(np.where(X.values < 1, 1, -1), [1, -1, 1, -1]) * (1 + point["tilt"]) / 2
    return {"tilted": values} | ({"noise": job.scatter * noise} if job.scatter else {})


class ToySky(SimulationKind):
    """Its map is too large to be sent in one piece."""

    revision = 1
    parameters = ("a",)

    def outputs(self, inputs):
        return [
            MapOutput(name="glow", description="A glow", unit="K", nside=256),
            Output(name="brightest", description="", unit="K", tolerance=1e-6),
        ]

    def impossible_maps(self, maps, arrays):
        if not np.isclose(maps["glow"].max(), arrays["brightest"]):
            yield "its brightest is not that of its map"

    def cost(self):
        return 1.0

    def memory(self):
        return 200


def run_sky(job, point, inputs, context):
    glow = 2 + point["a"] * np.cos(np.arange(12 * 256**2) / 1e5)
    return {"glow": glow, "brightest": glow.max()}
