import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from emuherd.constraints import Constraint
from emuherd.parameters import ParameterSpace
from tests.reference import FIDUCIAL

SPACE = emuherd.load("mira-titan-linear").space


@given(st.lists(st.floats(0, 1), min_size=8, max_size=8))
def test_the_whole_cube_with_its_faces_is_allowed_and_maps_back(coordinates):
    (point,) = SPACE.points(np.array([coordinates]))
    np.testing.assert_allclose(SPACE.to_unit(SPACE.check(point)), coordinates, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Omega_m": 0.3}, r"omega_m = Omega_m h\^2"),
        ({"H0": 70}, "h = H0"),
        ({"sigma_8": 0.8}, "did you mean 'sigma8'"),
        ({"h": 0.86}, "h = 0.86 is outside its range, 0.55 to 0.85"),
        ({"wa": 1.0}, "wa = 1 is outside .* to 0.9919 at this w0"),
        ({"ns": np.nan}, "ns = nan is not a finite"),
        ({"ns": "0.96"}, "ns = '0.96' is not a finite"),
        ({"omega_nu": -1e-9}, "omega_nu"),
    ],
)
def test_a_bad_point_is_refused_by_name(change, message):
    with pytest.raises(emuherd.ParameterError, match=message):
        SPACE.check(FIDUCIAL | change)


def test_rounding_just_past_an_edge_is_the_edge():
    assert SPACE.check(FIDUCIAL | {"omega_nu": -1e-15})["omega_nu"] == 0


def test_a_missing_parameter_is_named():
    with pytest.raises(ValueError, match="No value for omega_nu"):
        SPACE.check({name: value for name, value in FIDUCIAL.items() if name != "omega_nu"})


def test_a_fixed_parameter_may_be_given_only_at_its_value():
    space = ParameterSpace(varied={"a": {"range": (0, 1)}}, fixed={"b": 2})
    assert space.check({"a": 1}) == space.check({"a": 1, "b": 2}) == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match="differs from its fixed value 2"):
        space.check({"a": 1, "b": 2.1})


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_a_constraint_means_what_python_would(a, b):
    left, right = -a + 2.5 * b, 0.1 + a
    if abs(left - right) > 1e-9:
        assert Constraint.parse("-a + 2.5*b < 1e-1 + a").holds({"a": a, "b": b}) == (left < right)
        assert Constraint.parse("2.5 * b - a >= .1+a").holds({"a": a, "b": b}) == (left > right)


@pytest.mark.parametrize(
    "text", ["a*b < 1", "0 < a < 1", "a", "1 < 2", "a b < 1", "a <", "f(a) > 0"]
)
def test_only_one_linear_inequality_is_a_constraint(text):
    with pytest.raises(ValueError, match="linear inequality"):
        Constraint.parse(text)
