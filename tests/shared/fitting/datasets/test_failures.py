"""Telling the markers of failed runs from real values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emuherd
from emuherd.errors import InputError
from emuherd.fitting.datasets.dataset import make_dataset
from emuherd.fitting.datasets.failures import failure_markers

TABLE = pd.DataFrame(np.random.default_rng(3).uniform(1, 2, (40, 2)), columns=["a", "b"])
Y = TABLE.a**2 + TABLE.b
CURVES = 3000 * np.outer(Y, [1, 0.6, 0.2]) ** 1.5


def dataset(parameters, outputs, log10=False, **options):
    return make_dataset(parameters, outputs, {}, ranges={}, units={}, log10=log10, **options)


@pytest.mark.parametrize("mark", [-999, -99.99, -1, 0, 1e30, -1e30, 9.969209968386869e36])
@pytest.mark.parametrize("where", [np.s_[[6, 11]], np.s_[[6, 11], 1:]])
@pytest.mark.parametrize("log10", [False, True])
def test_a_failed_run_is_named(mark, where, log10):
    values = np.log10(CURVES) if log10 else CURVES.copy()
    values[where] = mark
    with pytest.raises(InputError, match="in row 7, 12, as if"):
        dataset(TABLE, {"y": values}, log10)


@pytest.mark.parametrize("start", [1, 2])
def test_a_run_that_is_padded_with_zeros_is_named_among_values_that_span_decades(start):
    values = np.exp(np.outer(-Y, [1, 3, 5]))
    values[9, start:] = 0
    for spectra in (values, np.pad(values, [(0, 0), (2, 0)])):
        with pytest.raises(InputError, match="is 0 in row 10, as if"):
            dataset(TABLE, {"y": spectra})


def test_an_effect_that_is_switched_off_is_no_failure():
    a = np.append(TABLE.a, 0)
    data = dataset({"a": a}, {"effect": np.outer(a, [1, 2]), "ratio": 1 + np.outer(a, [1, 2])})
    assert len(data.points) == 41


@pytest.mark.parametrize(
    "effect",
    [
        lambda w, b: 1 + (w + 1) ** 2 * (0.4 + 0.01 * b),
        lambda w, b: 1 + np.outer((w + 1) * (9 + b), [0.01, 0.02, 0.04]),
        lambda w, b: (w + 1) * (9 + b),
        lambda w, b: 70 + (w + 1) * (9 + b),
    ],
    ids=["ratio", "ratio of spectra", "difference", "round value"],
)
def test_a_round_value_at_a_point_apart_from_the_others_is_no_failure(effect):
    w, b = np.append(-1.7 + 0.1 * TABLE.a, -1), np.append(TABLE.b, 1.5)
    assert len(dataset({"w": w, "b": b}, {"y": effect(w, b)}).points) == 41


@pytest.mark.parametrize("cause", [TABLE.a, 4 - TABLE.b, TABLE.a + TABLE.b])
def test_zeros_beyond_a_threshold_are_real_but_spectra_of_zeros_there_are_not(cause):
    y = np.where(cause.rank() > 2, 5 + cause + 0.01 * TABLE.b, 0)
    data = dataset(TABLE, {"y": y})
    assert (data.values["y"].tolist(), "beyond a threshold" in data.notes[0]) == (y.tolist(), True)
    with pytest.raises(InputError, match="all zero"):
        dataset(TABLE, {"y": np.outer(y, [1, 2, 3])})


@pytest.mark.parametrize(
    "failed",
    [TABLE.a.rank() > 38, TABLE.a.rank() == 1, TABLE.index == 0],
    ids=["where values are highest", "alone", "one of many at a parameter's zero"],
)
def test_other_zeros_are_asked_about_and_the_answer_is_taken(failed):
    table, y = TABLE.assign(c=TABLE.index % 2), np.where(failed, 0, 5 + TABLE.a)
    with pytest.raises(InputError, match=r"--real-value 0 \(in Python, real_values=\[0\]"):
        dataset(table, {"y": y})
    assert dataset(table, {"y": y}, real_values=[0]).values["y"].tolist() == y.tolist()
    with pytest.raises(InputError, match="is -999 in row 21,"):
        emuherd.fit(table, np.where(TABLE.index == 20, -999, y), real_values=[0])


def test_empty_bins_of_a_count_are_no_failure_but_an_empty_run_is():
    density = np.random.default_rng(0).poisson([900, 40, 1.5, 0.3], (40, 4)) / (
        9 + Y.to_numpy()[:, None]
    )
    assert len(dataset(TABLE, {"y": density}).points) == 40
    density[3] = 0
    with pytest.raises(InputError, match="all zero in row 4,"):
        dataset(TABLE, {"y": density})


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(10, 200), st.sampled_from([3, 4, 8]))
def test_smooth_results_have_no_marks_however_they_are_rounded(seed, count, digits):
    random = np.random.default_rng(seed)
    smooth = random.random((count, 3)) @ random.normal(size=(3, 20))
    values = np.hstack([smooth, 1e3 * np.exp(smooth), 1e14 * np.exp(smooth)])
    assert not failure_markers(np.char.mod(f"%.{digits}g", values).astype(float)).any()
