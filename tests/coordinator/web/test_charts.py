import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.observables import Axis, Observable
from emuherd_coordinator.web.drawing.charts import Scale
from emuherd_coordinator.web.drawing.curves import draw_slices
from emuherd_coordinator.web.drawing.predictions import draw_prediction

_DIGITS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


@given(st.floats(-9, 9), st.floats(1.3, 12))
def test_each_mark_of_a_logarithmic_scale_stands_at_its_own_value(low, decades):
    scale = Scale.around("y", 10 ** np.array([low, low + decades]), log=True)
    ticks = scale.ticks()
    assert len({text for _, text in ticks}) == len(ticks) > 0
    for at, text in ticks:
        if text.translate(_DIGITS) != text and text.startswith("10"):
            assert at == scale.percent(10.0 ** int(text[2:].translate(_DIGITS)))


R = np.geomspace(0.1, 200, 120)
#: As a correlation function: it falls through eight decades, and crosses zero at r = 130.
XI = (R / 5) ** -1.8 * (1 - R / 130)


def signed(measure="relative"):
    axis = Axis(name="r", unit="Mpc", scale="log", nodes=R.tolist())
    return Observable(
        name="xi", description="", unit="K", axes=(axis,), positive=False, measure=measure
    )


def heights(chart):
    """Of the last line's points, in percent from the top."""
    return np.array(re.findall(r",([-\d.]+)", chart.paths[-1][1]), float)


def test_a_wide_curve_that_crosses_zero_shows_its_negative_tail():
    charts = draw_prediction(signed(), 1.1 * XI, 0.01 * np.abs(XI), XI)
    for chart in (*charts[:2], draw_slices(signed(), XI)):
        zero = 100 - chart.y.percent(0.0)
        assert heights(chart)[-1] > zero + 1
        assert 0 < heights(chart).min() < heights(chart).max() < 100


@given(st.floats(-9, 9), st.floats(2, 12), st.floats(0, 12))
def test_each_mark_of_a_symmetric_scale_stands_at_its_own_value(small, above, below):
    threshold = 10.0 ** round(small)
    scale = Scale.around(
        "y", threshold * np.array([-(10**below), 10**above]), linear_below=threshold
    )
    ticks = dict(sorted(scale.ticks()))
    assert "0" in ticks.values()
    assert np.diff(list(ticks)).min() > 14
    for at, text in ticks.items():
        sign, digits = (-1, text[1:]) if text[0] == "\N{MINUS SIGN}" else (1, text)
        value = 0 if text == "0" else sign * 10.0 ** int(digits[2:].translate(_DIGITS))
        assert at == pytest.approx(scale.percent(value), abs=0.011)


def test_a_wave_keeps_a_linear_scale_and_gets_differences_in_its_own_unit():
    wave, shifted = np.sin(3 * np.log(R)), np.sin(3 * np.log(R) + 0.1)
    whole, difference, band = draw_prediction(signed(), shifted, np.full(120, 0.01), wave)
    assert whole.y.percent(0.5) == pytest.approx(73, abs=1)
    assert (difference.y.label, band.y.label) == ("vs. centre [K]", "2 std [K]")
    assert 0.1 < difference.y.high < 0.13


@pytest.mark.parametrize(
    ("values", "measure", "unit"),
    [
        (R - R[0], "relative", "%"),
        (-R, "relative", "%"),
        (R, "absolute", "K"),
        (0 * R, "relative", "K"),
    ],
)
def test_percentages_are_for_curves_of_one_sign_whose_errors_are_relative(values, measure, unit):
    charts = draw_prediction(signed(measure), 1.1 * values, 0 * values, values)
    assert charts[1].y.label == f"vs. centre [{unit}]"
    assert np.isfinite(heights(charts[1])).all()
