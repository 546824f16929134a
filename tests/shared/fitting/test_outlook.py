"""Where a fit is least sure, and how fast its error falls."""

import numpy as np
import pytest

import emuherd
from emuherd.fitting.adaptive import least_sure_points

RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
def test_a_thin_side_of_the_box_is_named_and_gets_the_new_points(model):
    a, b = RANDOM.random((2, 50))
    a = np.append(0.6 * a[2:], [0.9, 1])
    emulator = emuherd.fit({"a": a, "b": b}, 2 + np.sin(4 * a + 3 * b), holdout=0, model=model)
    outlook = emulator.provenance["validation"]["output"]["outlook"]
    assert outlook["sides"]["a"] == "high"
    assert outlook["times_typical"] > 3
    box = emulator.space.with_constraints({})
    chosen = least_sure_points(emulator["output"], box, 4, [], seed=0)
    assert np.median([each["a"] for each in chosen]) > 0.7
    assert np.ptp([each["b"] for each in chosen]) > 0.4


def test_noise_shows_as_an_error_that_doesnt_fall():
    a = RANDOM.random(200)
    noisy = 1 + a[:, None] + 0.01 * RANDOM.normal(size=(200, 30))
    found = emuherd.fit({"a": a}, noisy, model="polynomial").provenance["validation"]["output"]
    assert abs(found["outlook"]["exponent"]) < 0.1
