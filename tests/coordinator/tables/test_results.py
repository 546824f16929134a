"""Rows' names and numbers, seeds and failure markers, in the tables that `import` reads."""

import numpy as np
import pandas as pd
import pytest

from emuherd.errors import InputError
from emuherd.fitting.datasets.dataset import make_dataset
from emuherd_coordinator.tables.results import read_results

RANDOM = np.random.default_rng(5)
PARAMETERS = pd.DataFrame(RANDOM.uniform(1, 2, (30, 2)), columns=["a", "b"])
K = np.array([0.1, 0.2, 0.4])
NAMES = [f"LH_{number}" for number in range(30)]


def power(a, b):
    return 900 * np.asarray(a)[:, None] * K ** -np.asarray(b)[:, None]


OUTPUTS = pd.DataFrame(power(PARAMETERS.a, PARAMETERS.b), columns=[f"k={each}" for each in K])
PLAIN = OUTPUTS.to_csv(index=False)


def imported(tmp_path, parameters, outputs=PLAIN, name=None, axes=(), **options):
    (tmp_path / "p").write_text(parameters)
    (tmp_path / "o").write_text(outputs)
    found = read_results(tmp_path / "p", tmp_path / "o", name, axes, **options)
    data = make_dataset(
        found.points.parameters,
        found.arrays,
        found.axes,
        ranges={},
        units={},
        log10=False,
        place=found.place,
    )
    return data, " ".join([*found.notes, *data.notes])


def assert_paired(data, count):
    assert (data.space.names, len(data.points)) == (("a", "b"), count)
    points = pd.DataFrame(data.points)
    np.testing.assert_allclose(data.values["output"], power(points.a, points.b))


def named(table, column="model", names=NAMES):
    return pd.concat([pd.Series(names, name=column), table], axis=1)


def as_r(table):
    return table.set_axis(table.index + 1).to_csv(sep=" ", index_label=False, quoting=2)


def test_rows_that_either_table_lacks_are_named_and_left_out(tmp_path):
    data, notes = imported(tmp_path, PARAMETERS.drop(4).to_csv(), OUTPUTS.drop(21).to_csv())
    assert_paired(data, 28)
    assert "parameters have the row number 21" in notes
    assert "outputs have the row number 4" in notes


@pytest.mark.parametrize(
    ("parameters", "outputs"),
    [
        (
            "#"
            + named(PARAMETERS, "Name").assign(seed=range(70, 100)).to_csv(sep=" ", index=False),
            PLAIN,
        ),
        (
            named(PARAMETERS, "suite").to_csv(index=False),
            named(OUTPUTS, "sim")[::-1].to_csv(index=False),
        ),
        (
            named(PARAMETERS, "ID", range(30))[::-1].to_csv(index=False),
            named(OUTPUTS, "run", range(30)).to_csv(index=False),
        ),
        (PARAMETERS.assign(IC_seed=RANDOM.integers(10**9, size=30), Notes="ok").to_csv(), PLAIN),
        ("#\n# a b\n#\n" + PARAMETERS.to_csv(sep=" ", header=False), PLAIN),
        (as_r(PARAMETERS), as_r(OUTPUTS[::-1])),
        (PARAMETERS.set_axis(NAMES).to_csv(), OUTPUTS.set_axis(NAMES)[::-1].to_csv()),
        (PARAMETERS[::-1].reset_index(names="Unnamed: 0").to_csv(), OUTPUTS.to_csv()),
        (PARAMETERS.to_csv(index=False), PARAMETERS.join(OUTPUTS).to_csv(index=False)),
    ],
    ids=["camels", "text", "ids", "seed", "quijote", "r", "text index", "saved twice", "repeated"],
)
def test_labels_and_seeds_are_no_parameters(tmp_path, parameters, outputs):
    assert_paired(imported(tmp_path, parameters, outputs)[0], 30)


@pytest.mark.parametrize(
    ("parameters", "outputs", "message"),
    [
        (
            named(PARAMETERS, names=["", *NAMES[1:]]).to_csv(),
            named(OUTPUTS).to_csv(),
            "Row 1 of the parameters has no name",
        ),
        (named(PARAMETERS).to_csv(), named(OUTPUTS)[1:].to_csv(), "parameters have the name LH_0"),
        (PARAMETERS.to_csv(), as_r(OUTPUTS), "different row numbers"),
        (
            PARAMETERS.drop(3).to_csv(),
            OUTPUTS.drop(3).reset_index(drop=True).to_csv(),
            "different row numbers",
        ),
        (
            PARAMETERS[::-1].to_csv(),
            OUTPUTS[::-1].reset_index(drop=True).to_csv(),
            "different row numbers",
        ),
        (
            PARAMETERS.to_csv(index=False),
            named(OUTPUTS).sort_values("model").to_csv(index=False),
            "another order",
        ),
        (
            PARAMETERS.to_csv(),
            PARAMETERS.join(OUTPUTS)[::-1].to_csv(index=False),
            "other values of a",
        ),
        (PARAMETERS.assign(ic=range(700, 730)).to_csv(), PLAIN, "ic only counts the rows"),
        (PARAMETERS.assign(a=PARAMETERS.a.map("({})".format)).to_csv(), PLAIN, "line 2: a is"),
        (
            PARAMETERS.to_csv(),
            OUTPUTS.mask(OUTPUTS.index.to_series() == 7, -999, axis=0).to_csv(),
            r"-999 in row 8 \(line 9",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_what_could_be_paired_or_fitted_wrongly_is_refused(tmp_path, parameters, outputs, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, parameters, outputs)


@pytest.mark.parametrize(
    ("stem", "options", "message"),
    [
        ("log10P_", {"name": "pk"}, "add --log10"),
        ("lnP_", {"log10": True}, "natural logarithms"),
        ("log10k=", {"axes": ["k"]}, "logarithms of k"),
        ("kh=", {"axes": ["k"], "units": {"k": "1/Mpc"}}, "k is with h"),
    ],
)
def test_a_header_that_contradicts_the_options_is_asked_about(tmp_path, stem, options, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, PARAMETERS.to_csv(), PLAIN.replace("k=", stem), **options)
