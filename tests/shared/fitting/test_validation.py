import numpy as np
import pytest

from emuherd.fitting.validation import Errors
from emuherd.observables import Axis, Observable


@pytest.mark.parametrize(
    ("lowest", "highest", "largest", "largest_below_30"),
    [(2, 29, 29, None), (30, 60, 60, None), (2, 30, 30, 29), (2, 60, 60, 29)],
)
def test_low_multipoles_have_figures_of_their_own_only_beside_high_ones(
    lowest, highest, largest, largest_below_30
):
    ell = Axis(name="ell", unit="", scale="linear", nodes=range(lowest, highest + 1))
    tt = Observable(
        name="tt", description="", unit="", axes=(ell,), positive=True, measure="cosmic"
    )
    errors = np.array([ell.values / 100])
    figures = Errors(["a"], errors, errors).figures(tt)
    assert figures.max == pytest.approx(largest)
    assert (figures.low_ell and figures.low_ell.max) == pytest.approx(largest_below_30)
