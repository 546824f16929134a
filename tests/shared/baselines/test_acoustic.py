import camb
import numpy as np
import pytest

from emuherd.baselines.cmb.expansion import expansion
from emuherd.errors import ParameterError
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.parameters import ParameterSpace
from tests.reference import PICO_BOX, PLANCK

JOB = CmbJob(tensors=True)
BOX = ParameterSpace(varied={n: {"range": r} for n, r in PICO_BOX.items()}, fixed={"mnu": 0.06})
REGION = BOX.with_constraints(dict(JOB.requirements()))
TOO_CLOSED = PLANCK | {"omch2": 0.065, "omk": -0.28, "w": -1.4, "r": 0.1, "theta_MC_100": 1.07}
TOO_OPAQUE = PLANCK | {
    "ombh2": 0.0181,
    "omch2": 0.199,
    "tau": 0.549,
    "omk": 0.0,
    "w": -1.0,
    "r": 0.1,
    "theta_MC_100": 1.07,
}


def cambs_hubble(point):
    try:
        parameters = camb.set_params(**JOB.camb_arguments(point))
        camb.get_background(parameters)
    except camb.CAMBError:
        return None
    return parameters.H0


def test_the_region_is_where_camb_finds_a_model():
    unit = np.random.default_rng(0).random((120, 9))
    found = [cambs_hubble(point) for point in BOX.points(unit)]
    allowed = REGION.allows(unit)
    assert allowed.tolist() == [each is not None for each in found]
    assert 0.4 < allowed.mean() < 0.7
    ours = [100 * expansion(point).h for point in BOX.points(unit[allowed])]
    np.testing.assert_allclose(ours, [each for each in found if each], rtol=1e-3)
    np.testing.assert_allclose(
        100 * expansion(BOX.from_unit(unit[allowed])).h[:, 0], ours, rtol=1e-9
    )


@pytest.mark.parametrize(("point", "label"), [(TOO_CLOSED, "too_closed"), (TOO_OPAQUE, "z_50")])
def test_a_corner_that_camb_refuses_is_refused_by_name(point, label):
    assert cambs_hubble(point | {"mnu": 0.06}) is None
    with pytest.raises(ParameterError, match=label):
        REGION.check(point)


def test_a_constraint_may_name_the_hubble_constant():
    point = PLANCK | {"omk": 0.0, "r": 0.0, "w": -1.0}
    BOX.with_constraints({"fast": "H0 > 67"}).check(point)
    with pytest.raises(ParameterError, match=r"H0 = 67\.2.*'fast'"):
        BOX.with_constraints({"fast": "H0 > 68"}).check(point)
