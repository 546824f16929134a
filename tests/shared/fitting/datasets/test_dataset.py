"""What `emuherd.fit` makes of repeated points, and of too many."""

import numpy as np
import pandas as pd
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd.fitting.datasets.dataset import make_dataset

TABLE = pd.DataFrame(np.random.default_rng(3).uniform(1, 2, (40, 2)), columns=["a", "b"])
Y = TABLE.a**2 + TABLE.b
CURVES = 3000 * np.outer(Y, [1, 0.6, 0.2]) ** 1.5


def dataset(parameters, outputs, log10=False, **options):
    return make_dataset(parameters, outputs, {}, ranges={}, units={}, log10=log10, **options)


@pytest.mark.parametrize("log10", [False, True])
def test_realisations_are_averaged_and_a_repeated_one_counts_once(log10):
    table = pd.concat([TABLE.assign(seed=seed) for seed in (7, 8, 8)], ignore_index=True)
    values = np.vstack([0.9 * CURVES, 1.1 * CURVES, 1.1 * CURVES])
    data = dataset(table, {"y": np.log10(values) if log10 else values}, log10)
    np.testing.assert_allclose(data.values["y"], CURVES)
    assert (data.points, "80 rows give 40" in data.notes[-1]) == (TABLE.to_dict("records"), True)
    with pytest.raises(InputError, match="same parameters and other outputs"):
        dataset(table.assign(seed=7), {"y": values})


def test_too_many_points_are_refused_and_none_is_dropped():
    a = np.linspace(0, 1, 200_000)
    with pytest.raises(InputError, match="200,000 training points"):
        emuherd.fit({"a": a}, a)
