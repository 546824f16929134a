"""The search's measures of a derived parameter."""

import numpy as np
import pytest

from emuherd_coordinator.feedback.search import central_widths


def test_a_wild_value_of_a_rough_fit_leaves_a_width_alone():
    values = np.random.default_rng(0).normal([70, 0.06], [2, 1e-17], (2000, 2))
    values[7, 0] = 1e100
    assert central_widths(values) == pytest.approx([2, 0], rel=0.1, abs=0)
