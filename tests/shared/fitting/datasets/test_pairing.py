"""How `emuherd.fit` pairs parameters with outputs that carry pandas' indexes."""

import numpy as np
import pandas as pd
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd.fitting.datasets.dataset import make_dataset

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


def test_outputs_in_another_order_are_said_not_to_follow_the_parameters():
    with pytest.warns(UserWarning, match="mixed doesn't follow the parameters"):
        emulator = emuherd.fit(TABLE, {"right": CURVES, "mixed": CURVES[SHUFFLED.index]})
    assert not any("right" in note for note in emulator.provenance["notes"])
