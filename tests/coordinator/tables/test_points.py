"""Names, seeds and CAMB's parameters in a table of points."""

import pytest

import emuherd
from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.tables.points import read_batch, read_points
from tests.reference import PLANCK


def points(tmp_path, content):
    (tmp_path / "t").write_text(content)
    space = ParameterSpace(varied={"a": {"range": (0, 1)}})
    return [(row.name, row.point["a"]) for row in read_points(tmp_path / "t", space)]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("model\ta\nPlanck 2015\t0.25\nWMAP 9\t0.5", ["Planck 2015", "WMAP 9"]),
        ("model,a\nrun 1,0.25\nrun #2,0.5", ["run 1", "run #2"]),
        ("model,a\n#7,0.25\n# old,0.3\nb,0.5", ["#7", "b"]),
        ("model,a\n#1,0.25\n#2,0.5", ["#1", "#2"]),
        ('Name a\n"#x y" 0.25\n007 0.5', ["#x y", "007"]),
        ("id,a\n#1,0.25\nb,0.5", ["#1", "b"]),
        ("a\n0.25\n#0.3\n0.5", [None, None]),
    ],
)
def test_names_may_have_spaces_and_hashes(tmp_path, content, names):
    assert points(tmp_path, content) == list(zip(names, [0.25, 0.5], strict=True))


@pytest.mark.parametrize("name", ["#b", "%5", "##", "#-1", "%"])
@pytest.mark.parametrize("form", ["model,a\nx,0\n{},0.5\ny,1", "suite a\nx 0\n{}c 0.5\ny 1"])
def test_a_row_that_may_be_a_comment_is_asked_about_and_kept_in_quotes(tmp_path, name, form):
    with pytest.raises(InputError, match=f"line 3: '{name}c?' may be a name or a comment"):
        points(tmp_path, form.format(name))
    assert points(tmp_path, f'id,a\n1,0\n"{name}",0.5\n3,1')[1] == (name, 0.5)


def batch(tmp_path, *rows, observable="tt"):
    lines = [",".join(map(str, row)) for row in (rows[0], *(row.values() for row in rows))]
    (tmp_path / "t").write_text("\n".join(lines))
    return read_batch(tmp_path / "t", emuherd.load("planck")[observable]).parameters


@pytest.mark.parametrize(
    ("observable", "last", "message"),
    [
        ("tt", {"ns": 2}, "line 202: ns = 2 is outside its range"),
        ("loglike", {"tau": 0.12}, "line 202: loglike is fitted only near"),
    ],
)
def test_a_point_that_cannot_be_predicted_is_named_by_its_line(tmp_path, observable, last, message):
    with pytest.raises(InputError, match=message):
        batch(tmp_path, *[PLANCK] * 200, PLANCK | last, observable=observable)


def test_two_columns_for_one_parameter_are_refused(tmp_path):
    with pytest.raises(InputError, match="logA and As both set logA"):
        batch(tmp_path, PLANCK | {"As": 2e-9})


def test_a_seed_is_ignored_only_where_nothing_is_computed(tmp_path):
    assert list(batch(tmp_path, PLANCK | {"seed": 12})) == list(PLANCK)
    with pytest.raises(InputError, match="'seed' is not a parameter"):
        points(tmp_path, "a,seed\n0.5,12")
