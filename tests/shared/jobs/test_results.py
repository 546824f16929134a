import numpy as np
import pytest
import safetensors.numpy
import toy_jobs
from hypothesis import given
from hypothesis import strategies as st

from emuherd.jobs.outputs import TableOutput
from emuherd.jobs.results import BadResultError, decode, encode

OUTPUTS = {each.name: each for each in toy_jobs.Toy().outputs({})}
GOOD = {"curve": np.ones(21), "offset": np.asarray(-1.0)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"curve": np.ones(20)}, "shape"),
        ({"curve": np.ones(21, np.float32)}, "float64"),
        ({"curve": np.zeros(21)}, "not positive"),
        ({"offset": np.asarray(np.inf)}, "NaN or infinity"),
        ({"more": np.ones(1)}, "does not hold just"),
        ({"curve": np.ones(10_000)}, "is over"),
    ],
)
def test_only_the_jobs_own_arrays_pass(change, message):
    assert decode(encode(GOOD), OUTPUTS)["offset"] == -1
    with pytest.raises(BadResultError, match=message):
        decode(safetensors.numpy.save(GOOD | change), OUTPUTS)


@given(st.integers(0, 120), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_is_refused_or_harmless(place, junk):
    payload = encode(GOOD)
    try:
        arrays = decode(payload[:place] + junk + payload[place + len(junk) :], OUTPUTS)
    except BadResultError:
        return
    assert arrays["curve"].shape == (21,)


@given(st.integers(0, 8), st.integers(1, 3))
def test_a_table_may_have_any_number_of_rows_up_to_its_cap(rows, columns):
    table = TableOutput(
        name="t", description="", columns=(("a", ""), ("b", "")), most_rows=5, tolerance=0
    )
    payload = encode({"t": np.ones((rows, columns))})
    if rows <= 5 and columns == 2:
        assert decode(payload, {"t": table})["t"].shape == (rows, 2)
    else:
        with pytest.raises(BadResultError, match="shape"):
            decode(payload, {"t": table})
