"""Tables of n(z), as people save them."""

import numpy as np
import pytest

from emuherd.errors import InputError
from emuherd_coordinator.tables.redshifts import read_n_of_z


def read(tmp_path, text):
    (file := tmp_path / "nz.txt").write_text(text)
    return read_n_of_z(file)


@pytest.mark.parametrize(
    "text",
    [
        "z,bin1,bin2\n0.1,1,0\n0.3,4,2\n0.5,2,7\n",
        "0.1 1 0\n0.3 4 2\n0.5 2 7\n",
        "# Ours\n# Z_LOW Z_MID Z_HIGH BIN1 BIN2\n0 0.1 0.2 1 0\n.2 .3 .4 4 2\n.4 .5 .6 2 7\n",
        "zmin\tzmax\ta\tb\n0\t0.2\t1\t0\n0.2\t0.4\t4\t2\n0.4\t0.6\t2\t7\n",
        "A title\n\nnear;far;Redshift\n2;7;0,5\n\n4;2;0,3\n1;0;0,1\n",
        ",z,a,b\n0,0.1,1,0\n1,0.3,4,2\n2,0.5,2,7\n",
    ],
)
def test_every_layout_gives_the_same_bins(tmp_path, text):
    z, n_of_z, _ = read(tmp_path, text)
    np.testing.assert_allclose(z, [0.1, 0.3, 0.5])
    assert n_of_z.tolist() == [[1, 4, 2], [0, 2, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0.1,1\n0.3,4\n", "name one column z"),
        ("z\n0.1\n0.3\n", "there is no n\\(z\\)"),
        ("z,n\n0.1,1\n0.1,4\n", "comes twice"),
        ("z,n\n0.1,1\n0.3,many\n", "'many'"),
        ("0 0.2 1\n0.2 0.4 4\n0.4 0.6 2\n", "column 2 rises as the redshifts do"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
