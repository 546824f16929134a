"""`results.h5` can be read without emuherd."""

import json

import h5py
import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd_coordinator.running import train_emulator
from tests.campaigns import Crowd, unwatched


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 24))
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_plain_h5py_reads_the_results_with_axes_units_and_provenance(crowd):
    crowd.submit(2)
    crowd.work(crowd.join(trusted=True, kinds={"toy": 1}))
    train_emulator(crowd.folder, unwatched)
    with h5py.File(crowd.path / "results.h5") as file:
        curve, a, b = file["observables/curve"], file["parameters/a"][:], file["parameters/b"][:]
        assert (curve.attrs["unit"], [each.label for each in curve.dims]) == ("kg", ["point", "x"])
        x = curve.dims[1][0]
        assert x.attrs["unit"] == "m"
        np.testing.assert_array_equal(curve[:], toy_jobs.curve(a[:, None], b[:, None], x[:]))
        assert list(file["points/role"].asstr()[1:3]) == ["holdout", "training"]
        assert np.array_equal(np.isnan(file["observables/total"][:]), file["points/tier"][:] == 2)
        assert json.loads(file.attrs["versions"])["emuherd"] == emuherd.__version__
