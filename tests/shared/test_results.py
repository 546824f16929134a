import numpy as np
import pytest
import safetensors.numpy
import toy_jobs
from hypothesis import given
from hypothesis import strategies as st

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
