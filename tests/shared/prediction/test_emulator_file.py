import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from emuherd.prediction.loading import READY_MADE
from tests.reference import MASSIVE

WHOLE = READY_MADE / "mira-titan-linear.h5"


@pytest.fixture
def copy(tmp_path):
    return shutil.copy(WHOLE, tmp_path / "copy.h5")


def test_saving_and_loading_changes_nothing(tmp_path):
    emulator = emuherd.load(WHOLE)
    emulator.save(tmp_path / "emulator.h5")
    again = emuherd.load(tmp_path)
    assert again.provenance == emulator.provenance
    for name in emulator:
        assert np.array_equal(again[name](MASSIVE), emulator[name](MASSIVE))
        assert np.array_equal(again[name].std(MASSIVE), emulator[name].std(MASSIVE))


@given(st.floats(0, 0.9999))
def test_a_cut_off_file_is_refused(tmp_path, fraction):
    content = WHOLE.read_bytes()
    (tmp_path / "cut.h5").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(emuherd.EmulatorFileError, match="cut off"):
        emuherd.load(tmp_path / "cut.h5")


def test_one_changed_number_is_noticed(copy):
    with h5py.File(copy, "r+") as file:
        file["models/linear_pk/mean"][5] += 1e-9
    with pytest.raises(emuherd.EmulatorFileError, match="damaged"):
        emuherd.load(copy)


def test_a_link_into_another_file_is_not_followed(copy):
    with h5py.File(copy, "r+") as file:
        del file["models/As"]
        file["models/As"] = h5py.ExternalLink(str(WHOLE), "models/As")
    with pytest.raises(emuherd.EmulatorFileError, match="damaged"):
        emuherd.load(copy)


def test_a_newer_format_asks_for_an_upgrade(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(emuherd.EmulatorFileError, match=r"format version 99.*upgrade"):
        emuherd.load(copy)


def test_foreign_files_and_names(tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    with pytest.raises(ValueError, match="not an emuherd emulator"):
        emuherd.load(tmp_path / "other.h5")
    with pytest.raises(ValueError, match=r"ready-made names: .*mira-titan-linear"):
        emuherd.load("mira-titan")
    with pytest.raises(KeyError, match="did you mean 'linear_pk'"):
        emuherd.load(WHOLE)["linear_Pk"]


def test_a_ready_made_name_never_hides_a_users_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mira-titan-linear").mkdir()
    with pytest.raises(ValueError, match="both a ready-made emulator and a path"):
        emuherd.load("mira-titan-linear")


def test_a_file_that_is_open_in_h5py_loads(copy):
    with h5py.File(copy):
        assert "linear_pk" in emuherd.load(copy)
