"""Text tables as people save them, and the messages for those that are wrong."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.points import InputPoint, read_points

SPACE = ParameterSpace(varied={"omega_m": {"range": (0.1, 0.2)}, "w0": {"range": (-2, 0)}})
CLEAN = "model,tier,omega_m,w0\nA,1,0.125,-1\nB,2,0.15,-0.75\n"
NAMES, BODY = ["model", "tier", "omega_m", "w0"], CLEAN.partition("\n")[2]
ROWS = [
    InputPoint({"omega_m": 0.125, "w0": -1}, "A", 1),
    InputPoint({"omega_m": 0.15, "w0": -0.75}, "B", 2),
]


def read(tmp_path, content):
    path = tmp_path / "points.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_points(path, SPACE)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "# " + CLEAN.replace(",", "   "),
        ("Mod\xe8les for w0, and omega_m\r\n\r\n" + CLEAN.replace("\n", "\r\n")).encode("cp1252"),
        *(
            "".join(f"# {form.format(n, name)}\n" for n, name in enumerate(NAMES, first)) + BODY
            for form, first in [("column {}: {}", 1), ("({}) {}", 0), ("{}  {}", 1), ("{}. {}", 1)]
        ),
        "# 1:model  2:tier  3:omega_m  4:w0\n" + BODY,
        b"\xef\xbb\xbf" + CLEAN.upper().encode(),
        CLEAN.replace(",", " , ").replace("\n", ",\n,,,,\n"),
        CLEAN.replace("\nB", "\n# a note\nmodel,tier,omega_m,w0\nB"),
        ',w0,"omega_m",Tier,Model\n0,\u22121.0,"0,125",1.0,A\n1,-7.5E-01,.15,2,"B"',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("omega_m\n0.1", "line 1: No value for w0"),
        ("omega_m,w0,W0\n0.1,-1,-1", "w0 comes twice"),
        ("Omega_m,w0\n0.15,-1", "'Omega_m' is another quantity"),
        ("omega_m,w0,h\n0.1,-1,0.7", "'h' is not a parameter"),
        (CLEAN.replace("0.15", "0.3"), "line 3: omega_m = 0.3 is outside"),
        (CLEAN.replace("0.15", "nan"), "line 3: omega_m is 'nan'"),
        (CLEAN.replace("0.15", ""), "line 3: omega_m is ''"),
        (CLEAN.replace("0.15", "0,15"), "line 3: it has 5 values under 4 names"),
        (CLEAN.replace(",-0.75", ""), "line 3: it has 3 values"),
        (CLEAN.replace("B,2", "B,0"), "tier is 0"),
        ("0.1,-1\n0.2,-1", "no header"),
        ("0.1,-1\nomega_m,w0\n0.2,-1", "no header"),
        ("omega_m,w0\n0.1,-1\n" + CLEAN, "line 3: it has 4 values under 2 names"),
        ("omega_m,w0\n", "no points"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (CLEAN.replace("-0.75", "-1 000.5"), "line 3: w0 is '-1 000.5'"),
        ("omega_m,w0\n#DIV/0!,-1\n0.1,-1", "line 2: omega_m is '#DIV/0!'"),
    ],
)
def test_what_is_wrong_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["\xe9", "Garc\xeda", "\xb5K\xb2", "\u0160ime\u2019s"])
def test_names_and_numbers_come_back_in_any_usual_encoding(tmp_path, encoding, name):
    minus = "-" if encoding == "cp1252" else "\N{MINUS SIGN}"
    rows = read(tmp_path, CLEAN.replace("A", name).replace("-", minus).encode(encoding))
    assert rows == [InputPoint(ROWS[0].point, name, 1), ROWS[1]]


@given(st.binary(max_size=30), st.integers(0, len(CLEAN)))
def test_any_bytes_give_points_in_the_box_or_a_message(tmp_path, junk, place):
    try:
        rows = read(tmp_path, CLEAN[:place].encode() + junk + CLEAN[place:].encode())
    except InputError:
        return
    assert all(0.1 <= row.point["omega_m"] <= 0.2 for row in rows)


@settings(max_examples=60, derandomize=True)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([",", ", ", ";", "\t", "  ", " | "]),
    st.sampled_from(["", "My own table of results, as saved today\n\n", "# "]),
    st.booleans(),
)
def test_any_numbers_come_back_exactly(tmp_path, values, separator, start, commas):
    names = [f"c{index}_" for index in range(values.shape[1])]
    rows = [separator.join(f"{value:.17e}" for value in row) for row in values]
    if commas and "," not in separator:
        rows = [row.replace(".", ",") for row in rows]
    (tmp_path / "t").write_text(start + "\n".join([separator.join(names), *rows]))
    table = read_table(tmp_path / "t", names)
    assert (table.names, table.numbers(range(table.width)).tolist()) == (names, values.tolist())
