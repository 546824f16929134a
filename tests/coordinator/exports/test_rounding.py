"""Rounding keeps its stated bounds on any array, and a reader gets the very same values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.jobs import Axis, Output, TrainingHints
from emuherd_coordinator.exports import interpolation, stream
from emuherd_coordinator.exports.blocks import FLOOR, Block
from emuherd_coordinator.exports.rounding import round_block

TOLERANCE = 1e-3


def output(name, *nodes, tolerance=TOLERANCE, **rest):
    axes = [
        Axis(name=f"x{index}", unit="", scale="linear", nodes=np.asarray(own).tolist())
        for index, own in enumerate(nodes)
    ]
    return Output(name=name, description="", unit="", axes=axes, tolerance=tolerance, **rest)


def through_a_file(path, outputs, values, precision, parameters=None):
    outputs = {own.name: own for own in outputs}
    written, read = Block(outputs, parameters or {}), Block(outputs, parameters or {})
    with stream.writing(path) as writer:
        for coding, arrays in round_block(written, values, precision):
            writer.record(coding)
            for array in arrays.values():
                writer.integers(array)
    with stream.reading(path) as reader:
        for name in outputs:
            read.read(reader, values[name].shape[-1])
        reader.finish()
    for name in outputs:
        np.testing.assert_allclose(read.values[name], written.values[name], rtol=1e-12, atol=0)
    return read.values


@given(st.lists(st.integers(2, 40), max_size=3), st.integers(1, 5), st.floats(0, 9))
def test_no_node_errs_by_over_half_a_step(shape, runs, digits):
    values = 10**digits * np.random.default_rng(0).normal(size=(*shape, runs))
    corrections = interpolation.to_corrections(values)
    assert (corrections == np.rint(corrections)).all()
    assert np.abs(interpolation.from_corrections(corrections) - values).max() <= 0.5 + 1e-5


def test_a_cubic_is_interpolated_exactly_and_is_zero_outside():
    nodes, places = np.geomspace(1, 9, 12), np.linspace(0, 10, 41)
    inside = (places >= 1) & (places <= 9)
    found = interpolation.weights(nodes, places) @ (nodes**3 - 2 * nodes)
    np.testing.assert_allclose(found, (places**3 - 2 * places) * inside, atol=1e-9)


@pytest.mark.parametrize("precision", [0.1, 1e-3, 1e-6])
@pytest.mark.parametrize(("runs", "noise"), [(1, 0), (40, 0), (40, 1e-4), (7, 3)])
def test_each_form_keeps_its_bound(tmp_path, precision, runs, noise):
    rng, x, z = np.random.default_rng(1), np.arange(1.0, 301), np.arange(9.0)
    phase = x[:, None] / rng.uniform(20, 30, runs)

    def rough(smooth):
        return smooth + noise * rng.normal(size=smooth.shape)

    values = {
        "first": np.exp(rough(np.sin(phase) - 10 * phase)),
        "second": np.exp(rough(np.cos(phase))),
        "grid": np.exp(rough(np.sin(phase)[:, None] * z[:, None])),
        "signed": rough(np.sin(phase)) * np.exp(-phase) * (x[:, None] > 3),
        "short": rough(np.sin(phase[:30])) * (x[:30, None] > 1),
        "number": rng.normal(size=runs),
        "counts": np.rint(1e12 * np.exp(-phase)),
        "unknown": rough(np.sin(phase)),
    }
    autos = np.sqrt(values["first"] * values["second"])
    values["cross"] = rough(np.sin(2 * phase)) * autos
    outputs = [
        output("cross", x, positive=False, autos=("first", "second")),
        *(output("first", x), output("second", x), output("grid", x, z)),
        *(output(name, x, positive=False) for name in ("signed", "counts")),
        output("short", x[:30], positive=False),
        output("number", positive=False),
        output("unknown", x, positive=False, tolerance=0),
    ]
    restored, error = through_a_file(tmp_path / "x", outputs, values, precision), precision * 1e-3
    bounds = {name: error * values[name] for name in ("first", "second", "grid")}
    bounds["cross"] = error * autos
    bounds["signed"] = error * np.hypot(values["signed"], FLOOR * abs(values["signed"]).max(0))
    bounds["short"] = 1e-10 * abs(values["short"]) if precision >= 0.01 else 0
    for name, own in values.items():
        assert (abs(restored[name] - own) <= bounds.get(name, 0)).all(), name
    assert not restored["signed"][:3].any()


def test_a_sum_stays_the_sum_of_its_parts_and_costs_little(tmp_path):
    rng, every, thinned = np.random.default_rng(2), np.arange(1.0, 2002), np.arange(1.0, 2002, 8)
    periods, weight = rng.uniform(90, 130, (2, 50)), rng.uniform(0, 2, 50)

    def part(x, index):
        return 2 + np.sin(x[:, None] / periods[index])

    values = {"main": part(thinned, 0), "extra": part(thinned[:100], 1)}
    parts = [output("main", thinned), output("extra", thinned[:100])]
    through_a_file(tmp_path / "parts", parts, values, 0.01)
    values["sum"] = part(every, 0) + weight * part(every, 1) * (every <= thinned[99])[:, None]
    total = output("sum", every, training=TrainingHints(parts=[("main", None), ("extra", "r")]))
    restored = through_a_file(tmp_path / "all", [total, *parts], values, 0.01, {"r": weight})
    expected = restored["main"].copy()
    expected[:100] += weight * restored["extra"]
    np.testing.assert_allclose(restored["sum"][::8], expected, rtol=1e-14)
    np.testing.assert_allclose(restored["sum"], values["sum"], rtol=1e-5)
    assert (tmp_path / "all").stat().st_size < 2 * (tmp_path / "parts").stat().st_size

    values["sum"] *= 1.01  # Whatever its kind says, it is then no sum.
    restored = through_a_file(tmp_path / "all", [total, *parts], values, 0.01, {"r": weight})
    np.testing.assert_allclose(restored["sum"], values["sum"], rtol=1e-5)


def test_what_runs_or_outputs_have_in_common_is_stored_once(tmp_path):
    rng, x = np.random.default_rng(3), np.arange(500.0)
    shared = np.exp(rng.normal(size=(500, 3)) @ rng.normal(size=(3, 200)))
    through_a_file(tmp_path / "runs", [output("a", x)], {"a": shared}, 0.01)
    assert (tmp_path / "runs").stat().st_size < shared.nbytes / 40

    noise = np.exp(rng.normal(size=(500, 200)))
    through_a_file(tmp_path / "one", [output("a", x)], {"a": noise}, 0.01)
    twins = [output("a", x), output("b", x)]
    through_a_file(tmp_path / "two", twins, {"a": noise, "b": 3 * noise}, 0.01)
    assert (tmp_path / "two").stat().st_size < 1.2 * (tmp_path / "one").stat().st_size


def test_every_bit_comes_back_without_rounding(tmp_path):
    odd = np.array([[0.0, -0.0, 5e-324, 1.7e308, -1.7e308, 2.0**63, -(2.0**53), 1 / 3]] * 200)
    outputs = [output("odd", np.arange(200), positive=False)]
    assert (
        through_a_file(tmp_path / "x", outputs, {"odd": odd}, 0)["odd"].tobytes() == odd.tobytes()
    )
