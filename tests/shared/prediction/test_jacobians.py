"""Jacobians at the faces and corners of the ready-made emulators' regions, in every view."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emuherd
from emuherd.numerics.points import Points
from tests.reference import FIDUCIAL

VIEWS = {
    "h units": lambda emulator: emulator.in_h_units(),
    "extended": lambda emulator: emulator.extended(),
    "both": lambda emulator: emulator.extended().in_h_units(),
}
#: Between nodes, and inside every range at any h from 0.3 to 1.
AXES = {"k": [0.0123, 0.234, 1.57], "z": [0, 0.77], "mass": [7.7e12, 1.3e14], "ell": [2, 700, 3000]}
BEYOND = {"k": [1.1e-4, 0.234, 77], "z": [0, 7.7]}
STEP = 3e-7  # Of a parameter's range.


@cache
def viewed(name, view):
    return emuherd.load(name) if view == "plain" else VIEWS[view](viewed(name, "plain"))


def difference(predictor, point, axes, name, step):
    """One-sided, of second order. A corner may have no neighbours inside, so nothing is checked."""
    f0, f1, f2 = (
        predictor.value_at(Points(point | {name: point[name] + n * step}), axes) for n in range(3)
    )
    return (4 * f1 - 3 * f0 - f2) / (2 * step)


def inside(space, coordinates):
    """The point at these design coordinates, or where the way there leaves the region."""
    [start] = space.sample(1, seed=0)
    start, reached, outside = np.array(space.to_unit(start)), 0.0, 1.0
    if space.allows(np.array([coordinates]))[0]:
        return space.points(np.array([coordinates]))[0]
    for _ in range(30):
        share = (reached + outside) / 2
        allowed = space.allows(np.array([start + share * (coordinates - start)]))[0]
        reached, outside = (share, outside) if allowed else (reached, share)
    return space.points(np.array([start + reached * (coordinates - start)]))[0]


@pytest.mark.parametrize("view", ["plain", *VIEWS])
@pytest.mark.parametrize("name", ["mira-titan-linear", "mira-titan-nonlinear", "planck", "pico"])
@settings(max_examples=4)
@given(st.lists(st.sampled_from([0.0, 1.0, 0.0, 1.0, 0.4]), min_size=9, max_size=9))
def test_a_jacobian_at_the_edge_is_that_of_the_values(name, view, places):
    emulator = viewed(name, view)
    space = emulator.space
    point = inside(space, np.array(places[: len(space.varied)]))
    for observable, predictor in emulator.items():
        plain = viewed(name, "plain")[observable]
        # The likelihood answers only near its peak.
        if observable == "loglike" or (view != "plain" and predictor is plain):
            continue
        wider = predictor.observable.shape != plain.observable.shape
        axes = {axis: (BEYOND if wider else AXES)[axis] for axis in plain.axes}
        jacobian, values = predictor.jacobian(point, **axes), predictor(point, **axes)
        for parameter, (low, high) in space.extents().items():
            step = np.copysign(STEP * (high - low), (low + high) / 2 - point[parameter])
            expected = difference(predictor, point, axes, parameter, step)
            allowed = 2e-4 * (np.abs(expected) + np.abs(values) / (high - low))
            error = np.abs(jacobian[parameter] - expected)
            assert (error <= allowed).all(), (observable, parameter)


def test_without_neutrinos_h_units_only_scale_the_derivative_in_their_density():
    plain, with_h = (
        viewed("mira-titan-linear", view)["linear_pk"] for view in ("plain", "h units")
    )
    h, k = FIDUCIAL["h"], np.array([0.01, 0.1, 1])
    np.testing.assert_allclose(
        with_h.jacobian(FIDUCIAL, k=k, z=0.5)["omega_nu"],
        h**3 * plain.jacobian(FIDUCIAL, k=k * h, z=0.5)["omega_nu"],
        rtol=1e-10,
        equal_nan=False,
    )


@pytest.mark.parametrize("k", [0.02, 0.3, [0.02, 0.3, 2.0], [[0.3], [2.0]]])
def test_the_derivative_in_h_of_a_power_law_holds_to_the_ends_of_its_axis(k):
    """P = k^-1.5 in Mpc^3 is h^1.5 k^-1.5 in h units. At h = 0.5, its axis spans 0.02 to 2."""
    h, nodes = np.linspace(0.5, 0.9, 12), np.geomspace(0.01, 1, 9)
    units = {"k": "1/Mpc", "pk": "Mpc^3"}
    fitted = emuherd.fit({"h": h}, {"pk": np.tile(nodes**-1.5, (12, 1))}, {"k": nodes}, units=units)
    pk = fitted.in_h_units()["pk"]
    expected = 1.5 * 0.5**0.5 * np.power(k, -1.5)
    np.testing.assert_allclose(pk.jacobian({"h": 0.5}, k=k)["h"], expected, rtol=1e-8)
    with pytest.raises(emuherd.AxisError, match=r"at h = 0.5: k = 1.5 is outside"):
        pk.jacobian({"h": 0.5}, k=3)
