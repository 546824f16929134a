"""`std` holds the truth inside the region and at its corners, and the better model is chosen."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import qmc

import emuherd
from emuherd.models.gaussian_process.process import GaussianProcess

X = np.linspace(0.2, 2, 8)
NAMES = "abcd"


def smooth(units):
    a, b, c, d = units.T[..., None]
    return np.sqrt(1 + (2 * a + b) * X**2) * np.exp(c * d * np.sin(X)) / (1 + b * c)


def wavy(units):
    a, b, c, d = units.T[..., None]
    return 3 + np.sin(14 * a + X) * (1 + b) / 2 + c * d / 10


def columns(units):
    return dict(zip(NAMES, units.T, strict=True))


def fitted(function, count, **options):
    units, box = qmc.LatinHypercube(4, rng=count).random(count), dict.fromkeys(NAMES, (0, 1))
    return emuherd.fit(columns(units), function(units), {"x": X}, ranges=box, **options)["output"]


@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
@pytest.mark.parametrize("count", [80, 200])
def test_two_std_hold_most_fresh_errors_inside_and_at_the_corners(model, count):
    y = fitted(smooth, count, model=model)

    def held(units):
        return (np.abs(y(columns(units)) - smooth(units)) < 2 * y.std(columns(units))).mean()

    assert 0.9 <= held(np.random.default_rng(1).random((600, 4))) <= 0.99
    assert held(np.array(list(product([0.0, 1.0], repeat=4)))) >= 0.85


@pytest.mark.parametrize("model", [None, "gaussian_process", "polynomial"])
@pytest.mark.parametrize("levels", [3, 4])
def test_std_holds_between_the_levels_of_a_grid_and_its_file_keeps_that(tmp_path, model, levels):
    grid = np.array(list(product(np.linspace(0, 1, levels), repeat=4)))
    with pytest.warns(UserWarning, match="repeat a few values of a, b, c, d"):
        emuherd.fit(columns(grid), smooth(grid)[:, -1], model=model).save(tmp_path / "y.h5")
    y, units = emuherd.load(tmp_path / "y.h5")["output"], np.random.default_rng(1).random((200, 4))
    errors, stds = np.abs(y(columns(units)) - smooth(units)[:, -1]), y.std(columns(units))
    assert (errors < 2 * stds).mean() > 0.9
    if model != "gaussian_process":  # That one is poor on a coarse grid, and its std says so.
        assert np.median(stds / y(columns(units))) < 0.1


def with_many_settings(model, seed):
    """The coverage at fresh points, and the two recorded errors over the true one."""
    generator = np.random.default_rng(seed)
    cosmologies = qmc.LatinHypercube(3, rng=seed).random(40).repeat(6, axis=0)
    units = np.column_stack([cosmologies, generator.random(240)])
    emulator = emuherd.fit(columns(units), smooth(units), {"x": X}, model=model)
    y, fresh = emulator["output"], generator.uniform(0.03, 0.97, (300, 4))
    fresh = fresh[y.space.allows(np.transpose(y.space.to_unit(columns(fresh))))]
    errors = y(columns(fresh)) - smooth(fresh)
    true = 100 * np.abs(errors / smooth(fresh)).mean()
    recorded = emulator.provenance["validation"]["output"]
    ratios = [recorded[test]["mean"] / true for test in ("holdout", "leave_one_out")]
    return (np.abs(errors) < 2 * y.std(columns(fresh))).mean(), ratios


@pytest.mark.filterwarnings("ignore:The .*points leave")
@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
def test_many_settings_at_each_cosmology_are_validated_by_cosmology(model):
    """With 40 cosmologies, a single design's recorded error can be ten times too high."""
    coverages, ratios = zip(*(with_many_settings(model, seed) for seed in range(3)), strict=True)
    assert coverages[0] > 0.9
    assert min(ratios[0]) > 1 / 3
    assert all(1 / 3 < ratio < 5 for ratio in np.median(ratios, axis=0))


@pytest.mark.parametrize(("function", "kind"), [(smooth, "polynomial"), (wavy, "gaussian_process")])
def test_the_default_is_the_model_that_is_better_at_fresh_points(function, kind):
    other = {"polynomial": "gaussian_process", "gaussian_process": "polynomial"}[kind]
    chosen, rival = fitted(function, 150), fitted(function, 150, model=other)
    units = np.random.default_rng(1).random((300, 4))
    errors = [np.abs(y(columns(units)) - function(units)).mean() for y in (chosen, rival)]
    assert chosen.parts[0].model.kind == kind
    assert errors[0] < errors[1]


def test_a_process_of_thousands_of_points_uses_them_all():
    generator = np.random.default_rng(0)
    inputs = generator.uniform(-0.5, 0.5, (2100, 3))
    outputs = generator.normal(size=(2100, 1))  # No point says anything of another.
    process = GaussianProcess.condition(inputs, outputs, np.array([[1e4, 1e4, 1e4, 0, 0]]))
    np.testing.assert_allclose([process.mean(each) for each in inputs], outputs, atol=1e-6)
    errors, variances = process.leave_one_out()
    assert np.std(errors / np.sqrt(variances)) == pytest.approx(1, abs=0.15)
