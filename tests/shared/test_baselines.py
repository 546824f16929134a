import json
from pathlib import Path

import numpy as np
import pytest

import emuherd
from emuherd.baselines import make_baseline
from emuherd.baselines.growth import GrowthSolver
from emuherd.errors import InputError
from emuherd.observables import Axis, Observable
from tests.reference import FIDUCIAL, MASSIVE, Universe

AXES = {
    "k": Axis(name="k", unit="", scale="log", nodes=(0.001, 0.07, 10)),
    "mass": Axis(name="mass", unit="", scale="log", nodes=(2e12, 1e15)),
    "z": Axis(name="z", unit="", scale="log1p", nodes=(0.5, 2)),
}
EMULATOR = emuherd.load("mira-titan-linear")


def numbers(name):
    observable = EMULATOR[name.split("/")[0]].observable
    small = observable.model_copy(
        update={"axes": tuple(AXES[axis.name] for axis in observable.axes)}
    )
    return np.append(*make_baseline(name, small, MASSIVE)(MASSIVE))


@pytest.mark.parametrize("name", [each.baseline for each in EMULATOR.values()])
def test_the_numbers_under_a_name_never_change(name):
    """Saved emulators hold only what their baseline left over, so any change would corrupt them."""
    released = json.loads(Path(__file__).with_name("baseline_numbers.json").read_text())
    np.testing.assert_allclose(numbers(name), released[name], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("point", [FIDUCIAL, MASSIVE])
def test_growth_on_small_scales_is_cambs(point):
    z = np.array([0, 0.5, 2.0])
    power = Universe(point, z).power(np.array([15.0]), "delta_nonu")[0]
    growth = GrowthSolver(z).growth(point).log_cold[:, -1]
    np.testing.assert_allclose(2 * (growth - growth[0]), np.log(power / power[0]), atol=3e-4)


def test_a_baseline_for_another_shape_is_refused():
    with pytest.raises(InputError, match="doesn't fit rdrag"):
        make_baseline("linear_pk/1", Observable(name="rdrag", description="", unit=""), FIDUCIAL)
