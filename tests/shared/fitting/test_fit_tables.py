"""What `emuherd.fit` makes of pandas' indexes, of seeds and of the marks of failed runs."""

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
SHUFFLED = TABLE.sample(frac=1, random_state=1)


def dataset(parameters, outputs, log10=False, **options):
    return make_dataset(parameters, outputs, {}, ranges={}, units={}, log10=log10, **options)


def test_fit_pairs_by_index_and_leaves_out_names_and_seeds():
    parameters = SHUFFLED.drop(5).assign(
        seed=range(39), Name=lambda t: "run_" + t.index.astype(str)
    )
    with pytest.warns(UserWarning, match="row number 5|row number 9|random seed|labels the rows"):
        emulator = emuherd.fit(parameters, Y.drop(9))
    assert emulator["output"]({"a": 1.5, "b": 1.5}) == pytest.approx(3.75, rel=1e-3)


@pytest.mark.parametrize(
    ("parameters", "outputs"),
    [
        (SHUFFLED, {"y": Y}),
        (TABLE, Y.sort_values().to_frame("y")),
        (SHUFFLED, {"y": Y[SHUFFLED.index].to_numpy()}),
        (TABLE.set_axis([f"r{n}" for n in range(40)]), {"y": Y.add_prefix("r")[::-1]}),
        (TABLE.assign(model=range(40)), {"model": np.arange(40)[::-1], "y": Y.to_numpy()[::-1]}),
    ],
)
def test_each_point_keeps_its_own_output(parameters, outputs):
    data = dataset(parameters, outputs)
    assert len(data.points) == 40
    np.testing.assert_allclose(data.values["y"], [p["a"] ** 2 + p["b"] for p in data.points])


@pytest.mark.parametrize(
    ("parameters", "outputs", "message"),
    [
        (SHUFFLED, {"y": Y[SHUFFLED.index].reset_index(drop=True)}, "different row numbers"),
        ({"a": TABLE.a, "b": SHUFFLED.b}, {"y": Y}, "different indexes"),
        (SHUFFLED, {"y": Y, "curves": CURVES}, "could follow either"),
        (TABLE.assign(b=TABLE.b.mask(TABLE.index == 2, -99)), {"y": Y}, "b is -99 in row 3"),
    ],
)
def test_what_is_unclear_is_refused(parameters, outputs, message):
    with pytest.raises(InputError, match=message):
        dataset(parameters, outputs)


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


@pytest.mark.parametrize("log10", [False, True])
def test_realisations_are_averaged_and_a_repeated_one_counts_once(log10):
    table = pd.concat([TABLE.assign(seed=seed) for seed in (7, 8, 8)], ignore_index=True)
    values = np.vstack([0.9 * CURVES, 1.1 * CURVES, 1.1 * CURVES])
    data = dataset(table, {"y": np.log10(values) if log10 else values}, log10)
    np.testing.assert_allclose(data.values["y"], CURVES)
    assert (data.points, "80 rows give 40" in data.notes[-1]) == (TABLE.to_dict("records"), True)
    with pytest.raises(InputError, match="same parameters and other outputs"):
        dataset(table.assign(seed=7), {"y": values})


def test_outputs_in_another_order_are_said_not_to_follow_the_parameters():
    with pytest.warns(UserWarning, match="mixed doesn't follow the parameters"):
        emulator = emuherd.fit(TABLE, {"right": CURVES, "mixed": CURVES[SHUFFLED.index]})
    assert not any("right" in note for note in emulator.provenance["notes"])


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


def test_too_many_points_are_refused_and_none_is_dropped():
    a = np.linspace(0, 1, 200_000)
    with pytest.raises(InputError, match="200,000 training points"):
        emuherd.fit({"a": a}, a)
