import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emuherd_coordinator.web.drawing.charts import Scale

_DIGITS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


@given(st.floats(-9, 9), st.floats(1.3, 12))
def test_each_mark_of_a_logarithmic_scale_stands_at_its_own_value(low, decades):
    scale = Scale.around("y", 10 ** np.array([low, low + decades]), log=True)
    ticks = scale.ticks()
    assert len({text for _, text in ticks}) == len(ticks) > 0
    for at, text in ticks:
        if text.translate(_DIGITS) != text and text.startswith("10"):
            assert at == scale.percent(10.0 ** int(text[2:].translate(_DIGITS)))
