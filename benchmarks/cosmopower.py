"""Predictions beside CosmoPower-JAX's jitted networks, on one core, each call at a new point.

pip install jax cosmopower-jax
python benchmarks/cosmopower.py [CASE ...]

The networks run in single precision, and emuherd in double. A gradient is that of the sum of the
values. Each figure is the best of several rounds, which the contestants take in turns.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from harness import argument_parser, verdict
from threadpoolctl import threadpool_limits

import emuherd
from tests.reference import MASSIVE, PLANCK

BATCH, POINTS, ROUNDS = 1000, 40, 7
ELL = {"ell": np.arange(2, 2509)}
#: The networks' inputs: omega_b, omega_cdm, h, then tau for the CMB, n_s, ln(1e10 As), and z.
CMB_INPUTS = [0.0224, 0.12, 0.674, 0.054, 0.965, 3.04]
MATTER_INPUTS = [0.0224, 0.12, 0.674, 0.965, 3.04, 0.5]
CURVED = PLANCK | {"omk": -0.01, "r": 0.05, "w": -0.95}
EVOLVING = PLANCK | {"w": -0.7, "wa": -1.0, "mnu": 0.06, "nnu": 3.044}


class Case(NamedTuple):
    emulator: str
    observable: str
    centre: dict[str, float]
    axes: dict[str, object]
    network: str
    #: How many times as fast as the network it must be.
    target: float


CASES = {
    "planck-tt": Case("planck", "tt", PLANCK, ELL, "cmb_tt", 3),
    "planck-te": Case("planck", "te", PLANCK, ELL, "cmb_te", 3),
    "planck-ee": Case("planck", "ee", PLANCK, ELL, "cmb_ee", 3),
    "beyond-lcdm-tt": Case("beyond-lcdm", "tt", EVOLVING, ELL, "cmb_tt", 1.5),
    "linear": Case("mira-titan-linear", "linear_pk", MASSIVE, {"z": 0.5}, "mpk_lin", 1),
    "pico-tt": Case("pico", "tt", CURVED, ELL, "cmb_tt", 1),
    "nonlinear": Case("mira-titan-nonlinear", "nonlinear_pk", MASSIVE, {"z": 0.5}, "cmb_tt", 1),
}


def scattered(centre: list[float], *shape: int) -> np.ndarray:
    return centre * (1 - 1e-3 * np.random.default_rng(1).random((*shape, len(centre))))


def timer(
    call: Callable, inputs: list, points: int = 1, double: bool = True
) -> Callable[[], float]:
    """A function that times one round, in microseconds a point. The first round compiles."""

    def one_round() -> float:
        with jax.enable_x64(double):
            started = time.process_time()
            for value in inputs:
                result = call(value)
            jax.block_until_ready(result)
        return 1e6 * (time.process_time() - started) / len(inputs) / points

    one_round()
    return one_round


def jax_timers(predict: Callable, centre: list[float], double: bool) -> list[Callable]:
    """For one point, a batch, and a value with its gradient."""
    with jax.enable_x64(double):
        singles = list(map(jax.numpy.asarray, scattered(centre, POINTS)))
        batches = list(map(jax.numpy.asarray, scattered(centre, 2, BATCH)))
    gradient = jax.value_and_grad(lambda values: predict(values).sum())
    return [
        timer(jax.jit(predict), singles, double=double),
        timer(jax.jit(predict), batches, BATCH, double),
        timer(jax.jit(gradient), singles, double=double),
    ]


def compare(name: str, case: Case) -> None:
    from cosmopower_jax.cosmopower_jax import CosmoPowerJAX

    predictor, centre = emuherd.load(case.emulator)[case.observable], list(case.centre.values())

    def named(values):
        return dict(zip(case.centre, values, strict=True))

    def predict(parameters):
        return predictor(parameters, **case.axes)

    with jax.enable_x64(False):
        network = CosmoPowerJAX(probe=case.network).predict
    timers = [
        *jax_timers(network, MATTER_INPUTS if "mpk" in case.network else CMB_INPUTS, double=False),
        *jax_timers(lambda values: predict(named(values.T)), centre, double=True),
        timer(predict, list(map(named, scattered(centre, POINTS).tolist()))),
        timer(predict, [named(rows.T) for rows in scattered(centre, 2, BATCH)], BATCH),
    ]
    best = np.min([[one_round() for one_round in timers] for _ in range(ROUNDS)], axis=0)
    theirs, with_jax, with_numpy = best[:3], best[3:6], [*best[6:], np.inf]
    for row, what in enumerate(("one point", "a point of a batch", "value and gradient")):
        times = f"network {theirs[row]:.1f} us, JAX {with_jax[row]:.1f}"
        times += f", NumPy {with_numpy[row]:.1f}" if row < 2 else ""
        ratio = theirs[row] / min(with_jax[row], with_numpy[row])
        verdict(f"{name}, {what} ({times})", f"{ratio:.2f}", str(case.target), ratio >= case.target)
    batch, jacobian = named(scattered(centre, BATCH).T), partial(predictor.jacobian, **case.axes)
    cost = timer(jacobian, [batch], BATCH * len(centre))() / with_numpy[1]
    verdict(
        f"{name}, predictions a parameter for a batch's jacobian", f"{cost:.1f}", "3", cost <= 3
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="*", help=f"from {', '.join(CASES)}; all by default")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    threadpool_limits(1)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for name in parser.parse_args().cases or CASES:
        compare(name, CASES[name])


if __name__ == "__main__":
    main()
