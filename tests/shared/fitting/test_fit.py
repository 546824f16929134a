"""`emuherd.fit`, on arrays."""

import numpy as np
import pytest

import emuherd

RANDOM = np.random.default_rng(0)
A, B = RANDOM.random((2, 60))
X = np.geomspace(0.1, 10, 30)


def curve(a, b, x=X):
    return np.exp(np.multiply.outer(a, np.sin(np.log(x)))) * (1 + np.multiply.outer(b, x))


def test_it_predicts_between_points_and_nodes_and_its_file_does_too(tmp_path):
    fitted = emuherd.fit({"a": A, "b": B, "c": 0 * A}, {"y": curve(A, B)[:, ::-1]}, {"x": X[::-1]})
    fitted.save(tmp_path / "y.h5")
    loaded, at = emuherd.load(tmp_path / "y.h5"), np.array([0.15, 1, 7])
    y = loaded["y"]({"a": 0.4, "b": 0.7}, x=at)
    np.testing.assert_allclose(y, curve(0.4, 0.7, at), rtol=2e-3)
    assert np.array_equal(y, fitted["y"]({"a": 0.4, "b": 0.7, "c": 0}, x=at))
    tested = loaded.provenance["validation"]["y"]["holdout"]
    assert (loaded.provenance["models"], tested["models"]) == (54, 6)
    assert 0 < tested["rms"] < 0.5
    with pytest.raises(emuherd.ParameterError, match="outside its range"):
        loaded["y"]({"a": 1.01, "b": 0.5})


def test_the_error_of_a_coarse_axis_counts_only_between_its_nodes():
    x = np.linspace(0, 9, 10)
    y = emuherd.fit({"a": A}, 2 + np.outer(1 + A, np.sin(2 * x)) / 3, {"x": x})["output"]
    on, between = y.std({"a": 0.5}, x=[4, 4.5])
    miss = y({"a": 0.5}, x=4.5) - 2 - np.sin(9) / 2
    assert on < 1e-4
    assert between > max(100 * on, abs(miss) / 5)


@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
def test_tiny_values_that_change_sign_and_size_are_fitted_alike_everywhere(model):
    def wave(a, b):
        return 1e-16 * X**-4 * np.sin(np.add.outer(a, np.log(X)) + np.multiply.outer(b * b, X) / 9)

    fitted = emuherd.fit({"a": A, "b": B}, wave(A, B), {"x": X}, model=model)
    misses = fitted["output"]({"a": 0.3, "b": 0.6}) - wave(0.3, 0.6)
    assert np.abs(misses / (1e-16 * X**-4)).max() < 3e-3
    assert fitted.provenance["validation"]["output"]["holdout"]["max"] < 3


def test_an_empty_corner_is_refused():
    a, b = RANDOM.random((2, 160))
    a, b = a[a + b < 1.1], 10 * b[a + b < 1.1]
    with pytest.warns(UserWarning, match="corners of the box empty"):
        y = emuherd.fit({"a": a, "b": b}, a + b, model="polynomial")["output"]
    assert y({"a": 0.5, "b": 5}) == pytest.approx(5.5, rel=0.01)
    with pytest.raises(emuherd.ParameterError, match="trained_corner"):
        y({"a": 0.8, "b": 8})


@pytest.mark.parametrize(
    ("parameters", "outputs", "options", "message"),
    [
        ({"a": A}, curve(A, B).T, {}, "transpose it"),
        ({"a": A, "b": B[1:]}, A, {}, "b has the shape"),
        ({"a": A}, np.where(A[7] == A, np.nan, A), {}, "not finite in row 8"),
        ({"a": np.append(A, A[2])}, np.append(A, 5), {}, "Rows 3 and 61"),
        ({"a": A[:4]}, A[:4], {}, "needs 5 or more"),
        ({"a": A}, curve(A, B), {"axes": {"x": X[1:]}}, "lengths x 29"),
        ({"a": A}, curve(A, B), {"axes": {"x": X.round()}}, "must rise"),
        ({"a": A}, A, {"ranges": {"a": (0, 0.5)}}, "outside its range"),
        ({"a": A}, A, {"holdout": 58}, "from 0 to 55"),
        ({"a": A}, A, {"units": {"outptu": "m"}}, "did you mean 'output'"),
        (A, A, {}, "mappings"),
        ({"a": A}, np.ma.masked_equal(A, A[3]), {}, "masked or not finite in row 4"),
        ({"a": A}, curve(A, B) * (A[1] != A)[:, None], {}, "all zero in row 2"),
        ({"a": A}, A, {"log10": ["output"]}, "True or False"),
        ({"a": A}, A, {"ranges": {"a": 1}}, "two numbers"),
    ],
)
def test_what_is_wrong_is_named(parameters, outputs, options, message):
    with pytest.raises(emuherd.EmuherdError, match=message):
        emuherd.fit(parameters, outputs, **options)


def test_a_bend_that_only_one_component_has_is_not_taken_for_noise():
    low, high, k = [1, 0.9, 0.01], [2, 1.1, 0.03], np.geomspace(1e-3, 1, 80)
    height, slope, knee = np.random.default_rng(1).uniform(low, high, (100, 3)).T
    spectra = height[:, None] * k ** slope[:, None] / (1 + (k / knee[:, None]) ** 2) ** 1.6
    emulator = emuherd.fit({"a": height, "b": slope, "c": knee}, {"pk": 1e6 * spectra}, {"k": k})
    assert emulator.provenance["validation"]["pk"]["holdout"]["rms"] < 0.05
