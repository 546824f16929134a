import h5py
import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.starting.importing import ImportOptions, import_results
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.tables.results import read_results
from tests.campaigns import all_done, count, toy_campaign, unwatched

A, B = np.random.default_rng(0).random((2, 40))
X = toy_jobs.X.values
CURVES = np.array([toy_jobs.curve(*each) for each in zip(A, B, strict=True)])
VALUES = [[10.5, 7], [11, 8.25], [12, 6]]


def read(outputs, name, axes, parameters="model,a\nP,1\nQ,2\nR,3"):
    (outputs.parent / "p").write_text(parameters)
    return read_results(outputs.parent / "p", outputs, name, axes)


def bring(tmp_path, rows=slice(None), scale=1, **options):
    np.savez(tmp_path / "all.npz", a=A[rows], b=B[rows], x=X, curve=scale * CURVES[rows])
    usual = {"name": None, "axes": (), "ranges": {"a": (0, 1), "b": (0, 1)}, "units": {}}
    asked = ImportOptions(
        *[tmp_path / "all.npz"] * 2, **usual | {"log10": False, "holdout": None} | options
    )
    return import_results(tmp_path / "campaign", asked, unwatched, print).path


def test_cosmopowers_files_give_a_validated_campaign_and_what_fit_gives(programs, tmp_path):
    np.savez(tmp_path / "p.npz", **{"a": A, "ln10^{10}A_s": B})
    np.savez(tmp_path / "f.npz", modes=X, features=np.log10(CURVES))
    folder, options = (
        tmp_path / "campaign",
        ["--log10", "--name", "y", "--axis", "x", "--unit", "x=m"],
    )
    done = programs.emuherd("import", folder, tmp_path / "p.npz", tmp_path / "f.npz", *options)
    assert "is called ln10_10_A_s" in done.stderr
    assert "Hold-out errors, 4 points" in done.stdout
    point = {"a": 0.4, "ln10_10_A_s": 0.6}
    found = emuherd.load(folder)["y"](point)
    np.testing.assert_allclose(found, toy_jobs.curve(0.4, 0.6), rtol=1e-3)
    fitted = emuherd.fit({"a": A, "ln10_10_A_s": B}, CURVES, {"x": X})["output"]
    np.testing.assert_allclose(found, fitted(point), rtol=1e-6)
    with h5py.File(folder / "results.h5") as file:
        np.testing.assert_allclose(file["observables/y"], CURVES)
        assert "Mpc" not in file.attrs["units"]
    asked = programs.emuherd("predict", folder, "y", "a=0.4", "ln10_10_A_s=0.6", "--at", "x=1")
    assert asked.stderr.splitlines()[0] == "Units: x [m], y."


def test_a_value_that_looks_like_a_failure_is_imported_once_it_is_called_real(programs, tmp_path):
    np.savez(tmp_path / "p.npz", a=A)
    np.savez(tmp_path / "y.npz", y=np.append(-1, 5 + A[1:]))
    command = ["import", "campaign", "p.npz", "y.npz"]
    assert "give --real-value -1 " in programs.emuherd(*command, cwd=tmp_path, fails=True).stderr
    assert "Read 40 points" in programs.emuherd(*command, "--real-value", "-1", cwd=tmp_path).stderr
    assert "Units" not in programs.emuherd("predict", "campaign", "y", "a=0.5", cwd=tmp_path).stderr


def test_outputs_that_dont_follow_the_parameters_are_said_not_to(programs, tmp_path):
    np.savez(tmp_path / "p.npz", a=A, b=B)
    np.savez(tmp_path / "y.npz", right=1 + A + B, backwards=(1 + A + B)[::-1])
    said = programs.emuherd("import", "campaign", "p.npz", "y.npz", cwd=tmp_path).stderr
    assert "backwards doesn't follow the parameters" in said
    assert "right doesn't" not in said


def test_a_second_import_adds_what_is_new_and_mends_what_was_lost(tmp_path):
    folder = bring(tmp_path, slice(30))
    next((folder / "results").iterdir()).unlink()
    bring(tmp_path, holdout=10)
    assert all_done(folder)
    assert (count(folder, "points"), count(folder, "points", "role = 'holdout'")) == (40, 13)
    with pytest.raises(InputError, match="options of the first import"):
        bring(tmp_path, name="other")
    with pytest.raises(InputError, match="with another curve"):
        bring(tmp_path, scale=2)
    for change in ({"log10": True}, {"units": {"x": "m"}}, {"ranges": {"a": (0, 2)}}):
        with pytest.raises(InputError, match="first import"):
            bring(tmp_path, **change)


def test_a_bad_table_or_a_campaign_that_computes_is_left_alone(tmp_path):
    with pytest.raises(InputError, match="outside its range"):
        bring(tmp_path, ranges={"a": (0, 0.5)})
    assert not (tmp_path / "campaign").exists()
    Folder(toy_campaign(tmp_path / "campaign"))
    with pytest.raises(InputError, match="computes its own results"):
        bring(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "0.1,0.2\n10.5,7\n11,8.25\n12,6\n",
        "# 0.1 0.2\n10.5 7\n11 8.25\n\n12 6\n",
        "# 0.1 0.2\n10.5,7\n11,8.25\n12,6\n",
        "My spectra\n\nk=0,1;k=0,2\n10,5;7\n11;8,25\n12;6\n;\n",
        "\ufeffP(0.1)\tp(0.2)\r\n10.5\t7\r\n11\t8.25\r\n12\t6\r\n",
        ",0.1,0.2\n0,10.5,7\n1,11,8.25\n2,12,6\n",
        "Model,0.1,0.2\nR,12,6\nP,10.5,7\nQ,11,8.25\n",
        "# My spectra\n# k: 0.1 0.2\n10.5 7\n11 8.25\n12 6\n",
        "Unnamed: 0,pk-0.1,pk-0.2\n0,10.5,7\n1,11,8.25\n2,12,6\n",
        "pk_0.1 , pk_0.2,model\n11,8.25,Q\n10.5,7,P\n12,6,R\n",
    ],
)
def test_outputs_as_people_save_them_read_as_the_clean_ones(tmp_path, content):
    (tmp_path / "t").write_text(content, newline="")
    found = read(tmp_path / "t", "pk", ["k"])
    assert found.arrays["pk"].tolist() == VALUES
    assert found.axes["k"].tolist() == [0.1, 0.2]


def test_whole_numbers_that_are_said_to_be_an_axis_are_its_values(tmp_path):
    (tmp_path / "t").write_text("z=0,z=1\n10.5,7\n11,8.25\n12,6\n")
    assert read(tmp_path / "t", None, []).axes["z"].tolist() == [0, 1]


def test_named_columns_are_observables_and_arrays_find_their_axes(tmp_path):
    (tmp_path / "t").write_text("sigma8 H0\n10.5 7\n11 8.25\n12 6\n")
    assert list(read(tmp_path / "t", None, []).arrays) == ["sigma8", "H0"]
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update({"a/z": [0, 1], "b/k": [1, 2, 3, 4], "pk": np.ones((3, 4, 2)), "As": [1, 2, 3]})
    found = read(tmp_path / "t.h5", None, [])
    assert (list(found.axes), sorted(found.arrays)) == (["k", "z"], ["As", "pk"])


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", features=np.array([{}, {}, {}]))
    with pytest.raises(InputError, match="Python objects"):
        read(tmp_path / "t.npz", None, [])


def test_names_or_row_numbers_pair_the_rows(tmp_path):
    np.savez(tmp_path / "t.npz", model=["R", "Q", "P"], y=[3, 2, 1])
    assert read(tmp_path / "t.npz", None, []).arrays["y"].tolist() == [1, 2, 3]
    (tmp_path / "t").write_text(",y\n2,3\n0,1\n1,2")
    assert read(tmp_path / "t", None, [], ",a\n0,1\n1,2\n2,3").arrays["y"].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="out of order"):
        read(tmp_path / "t", None, [])


@pytest.mark.parametrize(
    ("content", "axes", "message"),
    [
        ("mass,radius\nkg,m\n1,2\n3,4\n5,6", [], "line 1 and line 2 could both"),
        ("a,b\n1,2x\n3,4\n5,6", [], "line 2: b is '2x'"),
        ("a\tb\n12,345\t987.6\n3\t4\n5\t6", [], "'12,345' may be thousands"),
        ("".join(f"{n} 0.5\n" for n in range(9)), [], "only counts the rows"),
        *(
            (f"{header}\n9.5,2\n8.5,4\n7.5,6", axes, "give --axis k=FILE")
            for header, axes in [("0,1", ["k"]), ("V1,V2", ["k"]), ("k_0,k_1", [])]
        ),
        ("k=0.2,k=0.1\n1,2\n3,4\n5,6", ["k=k"], "other values of k"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, monkeypatch, content, axes, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k").write_text("0.1\n0.2")
    (tmp_path / "t").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t", None, axes)
