"""An emulator answers only where its training points support an answer."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc

import emuherd
from emuherd.fitting.region import reached_region
from emuherd.parameters import ParameterSpace, Range

MODELS = pytest.mark.parametrize("model", [None, "gaussian_process", "polynomial"])


def cube(dimensions):
    return ParameterSpace(varied={f"p{n}": Range(range=(0, 1)) for n in range(dimensions)})


def region_of(units):
    space = cube(units.shape[1])
    return reached_region(space, [space.points(units)])[0]


def steep(a, b):
    return 1 + (1 + b) * np.exp(9 * (a - 0.9)) + 0.2 * np.sin(7 * a)


@MODELS
@pytest.mark.filterwarnings("ignore:The training points leave holes")
@pytest.mark.parametrize(("count", "reach"), [(12, 0.55), (40, 0.55), (40, 0.8), (200, 0.9)])
def test_past_the_points_it_refuses_and_among_them_it_is_right(model, count, reach):
    a, b = np.random.default_rng(count).random((2, count)) * [[reach], [1]]
    with pytest.warns(UserWarning, match="reach only a from"):
        y = emuherd.fit({"a": a, "b": b}, steep(a, b), ranges={"a": (0, 1)}, model=model)["output"]
    with pytest.raises(emuherd.ParameterError, match="trained_most_a"):
        y({"a": 1.0, "b": 0.5})
    with pytest.raises(emuherd.ParameterError, match="trained_most_a"):
        y({"a": a.max() + 1e-6, "b": 0.5})
    inside = {"a": np.linspace(0.15, np.quantile(a, 0.8), 50), "b": 0.5}
    np.testing.assert_allclose(y(inside), steep(**inside), rtol=0.02)


def test_a_gap_between_two_clusters_is_refused_by_its_file_too(tmp_path):
    a, b = np.random.default_rng(0).random((2, 300))
    a = np.where(a < 0.5, a / 2, 0.5 + a / 2)
    with pytest.warns(UserWarning, match="leave a gap in a"):
        emuherd.fit({"a": a, "b": b}, 1 + a * b, model="polynomial").save(tmp_path / "y.h5")
    y = emuherd.load(tmp_path / "y.h5")["output"]
    assert y({"a": 0.9, "b": 0.5}) == pytest.approx(1.45, rel=1e-3)
    with pytest.raises(emuherd.ParameterError, match="hole between the training points"):
        y({"a": 0.5, "b": 0.5})
    drawn = np.array([each["a"] for each in y.space.sample(200, seed=0)])
    assert np.abs(drawn - 0.5).min() > 0.2


def test_the_inside_of_a_ring_is_a_hole():
    angles, radii = np.random.default_rng(0).uniform([0, 0.4], [2 * np.pi, 0.5], (300, 2)).T
    region = region_of(0.5 + (radii * [np.cos(angles), np.sin(angles)]).T)
    assert region.allows(np.array([[0.5, 0.5], [0.5, 0.95]])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("squeeze", "inside", "outside"),
    [
        (lambda a: np.where(a < 0.5, a / 5, 0.8 + a / 5), 0.05, 0.15),
        (lambda a: np.append(0.55 * a[1:], 1), 0.3, 0.6),  # One far point bridges nothing.
        (np.round, 1.0, 0.999),
    ],
)
def test_a_gap_in_one_of_many_parameters_is_refused(squeeze, inside, outside):
    units = np.random.default_rng(0).random((150, 5))
    units[:, 0] = squeeze(units[:, 0])
    asked = np.array([[inside, *[0.5] * 4], [outside, *[0.5] * 4]])
    assert region_of(units).allows(asked).tolist() == [True, False]


def test_points_on_a_plane_support_nothing_off_it():
    shares = np.random.default_rng(0).dirichlet(np.ones(4), 200)
    region = region_of(shares)
    assert region.allows(np.full((1, 4), 0.25)).all()
    assert not region.allows(np.array([[0.15] * 4, [0.32] * 4])).any()


@pytest.mark.parametrize("dimensions", [1, 2, 5, 8])
@pytest.mark.parametrize("count", [20, 100, 1000])
def test_a_latin_hypercube_keeps_its_whole_box(dimensions, count):
    region = region_of(qmc.LatinHypercube(dimensions, rng=count).random(count))
    assert (region.constraints, region.supports) == ({}, ())


@pytest.mark.parametrize("dimensions", [1, 2, 3, 6])
def test_random_points_seldom_have_holes(dimensions):
    draws = (np.random.default_rng(seed).random((80, dimensions)) for seed in range(10))
    assert sum(bool(region_of(each).supports) for each in draws) <= 1


def test_a_coarse_grid_keeps_its_cells():
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 3), np.linspace(0, 1, 50)), axis=-1)
    assert region_of(grid.reshape(-1, 2)).allows(np.random.default_rng(0).random((500, 2))).all()


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 5), st.integers(8, 200), st.floats(0.3, 4))
def test_every_training_point_lies_in_the_region(seed, dimensions, count, skew):
    generator = np.random.default_rng(seed)
    mixing = generator.dirichlet(np.full(dimensions, 0.3), dimensions)
    units = generator.random((count, dimensions)) ** skew @ mixing.T
    assert region_of(units).allows(units).all()


@pytest.mark.needs("data")
@pytest.mark.parametrize("count", [36, 111])
def test_the_published_design_reaches_the_papers_validation_models(data, count):
    space = emuherd.load("mira-titan-linear").space
    design, validation = (
        [{name: row[name] for name in space.names} for row in table]
        for name in ("design", "validation")
        for table in [np.genfromtxt(data / f"mira-titan/{name}.csv", delimiter=",", names=True)]
    )
    with warnings.catch_warnings(action="error"):
        region = reached_region(space, [design[:count]])[0]
    assert region.allows(np.array([space.to_unit(each) for each in validation])).all()
