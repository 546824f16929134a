import csv
import subprocess
import sys

import numpy as np
import pytest

import emuherd
from tests.campaigns import count, toy_campaign
from tests.reference import FIDUCIAL

PAIRS = [f"{name}={value}" for name, value in FIDUCIAL.items()]
PREDICT = ["predict", "mira-titan-linear", "linear_pk"]


def test_design_prints_each_point_once_after_its_first_tier(programs):
    printed = programs.emuherd(
        "design", "--tiers", "26,55,101", "--dimensions", 8, "--seed", 4
    ).stdout
    table = np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1)
    assert table.shape == (101, 9)
    assert np.bincount(table[:, 0].astype(int)).tolist() == [0, 26, 29, 46]


def test_predict_prints_what_python_gives(programs):
    header, *rows = programs.emuherd(*PREDICT, *PAIRS, "--z", 0.5).stdout.splitlines()
    pk = emuherd.load("mira-titan-linear")["linear_pk"]
    k, _, values, stds = np.loadtxt(rows, delimiter=",").T
    assert header == "k,z,linear_pk,std"
    assert np.array_equal(k, pk.axes["k"])
    np.testing.assert_allclose(values, pk(FIDUCIAL, z=0.5), rtol=1e-12)
    np.testing.assert_allclose(stds, pk.std(FIDUCIAL, z=0.5), rtol=1e-3)


def test_predict_keeps_a_models_name_text(programs, tmp_path):
    values = ",".join(map(str, FIDUCIAL.values()))
    (tmp_path / "t.csv").write_text(f"model,{','.join(FIDUCIAL)}\n=1+1,{values}\n,{values}\n")
    printed = programs.emuherd(
        "predict", "mira-titan-linear", "rdrag", "--points", tmp_path / "t.csv"
    ).stdout
    assert [row["model"] for row in csv.DictReader(printed.splitlines())] == ["'=1+1", "2"]


def test_predict_takes_cambs_names_as_pairs_and_in_a_table_of_several_batches(programs, tmp_path):
    cambs = {"H0": 68, "ombh2": 0.0224, "omch2": 0.118, "As": 2.05e-9, "ns": 0.96}
    cambs |= {"w": -1, "wa": 0, "mnu": 0.1}
    table = {name: np.full(600, value) for name, value in cambs.items()}
    table["H0"] = np.linspace(68, 72, 600)
    np.savetxt(tmp_path / "t", np.transpose([*table.values()]), header=" ".join(table))
    pk, axes = emuherd.load("mira-titan-linear")["linear_pk"], {"k": [0.1, 1], "z": [0, 0.5, 1]}
    command = [*PREDICT, "--k", "0.1,1", "--z", "0,0.5,1"]
    printed = programs.emuherd(*command, "--points", tmp_path / "t").stdout
    rows = np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1)
    places = np.meshgrid(np.arange(1, 601), *axes.values(), indexing="ij")
    assert np.array_equal(rows[:, :3].T, np.reshape(places, (3, -1)))
    np.testing.assert_allclose(rows[:, 3], pk(table, **axes).ravel(), rtol=1e-12)
    np.testing.assert_allclose(rows[:, 4], pk.std(table, **axes).ravel(), rtol=1e-3)
    printed = programs.emuherd(*command, *(f"{n}={v}" for n, v in cambs.items())).stdout
    first = np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1)
    np.testing.assert_allclose(first[:, :3], rows[:6, 1:4], rtol=1e-10)


def test_predict_prints_nothing_if_h_takes_one_point_off_the_grid(programs, tmp_path):
    rows = [[name, *(FIDUCIAL | {"h": h}).values()] for name, h in (("low", 0.6), ("high", 0.8))]
    with (tmp_path / "t.csv").open("w") as file:
        csv.writer(file).writerows([["model", *FIDUCIAL], *rows])
    k = emuherd.load("mira-titan-linear")["linear_pk"].axes["k"][-1] / 0.7
    done = programs.emuherd(
        *PREDICT, "--points", tmp_path / "t.csv", "--h-units", "--k", k, fails=True
    )
    assert (done.stdout, done.stderr.split(",")[0]) == ("", "At point high")


def test_predict_starts_without_the_modules_of_campaigns():
    command = [sys.executable, "-X", "importtime", "-m", "emuherd_coordinator", *PREDICT, *PAIRS]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "emuherd.prediction" in imported
    assert "emuherd_coordinator.ledger" not in imported
    assert "scipy.spatial" not in imported


def test_plan_measures_and_queues_nothing(programs, tmp_path):
    lines = programs.emuherd("plan", toy_campaign(tmp_path / "campaign")).stdout.splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [
        ["hold-out", "2"],
        ["1", "8"],
        ["2", "8"],
        ["all", "18"],
    ]
    assert count(tmp_path / "campaign", "points") == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*PREDICT, *PAIRS, "--z", "3"], "z = 3 is outside"),
        ([*PREDICT, *PAIRS, "h=0.7"], "h is given twice"),
        ([*PREDICT, "--points", "absent.csv"], "No such file"),
        (["status", "nowhere"], "holds no campaign.toml"),
        (["init", "campaign"], "already holds a campaign"),
        (["init", "new", "--template", "mira"], "mira-titan"),
        (["train", "campaign"], "5 or more training points"),
        (["invite", "campaign"], "emuherd serve"),
        (["design", "--tiers", "a", "--dimensions", "2"], "whole numbers"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(programs, tmp_path, arguments, message):
    toy_campaign(tmp_path / "campaign")
    done = programs.emuherd(*arguments, fails=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert not done.stdout


def test_an_interrupt_that_compiled_code_swallows_still_ends_the_command(programs):
    script = """
from emuherd.console import run_program
class Swallower:
    def __del__(self): raise KeyboardInterrupt
run_program(lambda: (Swallower().__class__, print("went on")))
"""
    assert programs.run(sys.executable, "-c", script, fails=True).stdout == ""


def test_sensitivity_prints_a_table_and_draws_it(programs, tmp_path):
    command = ["sensitivity", "mira-titan-linear", "linear_pk", "--z", 1, "--samples", 256]
    rows = list(csv.DictReader(programs.emuherd(*command, cwd=tmp_path).stdout.splitlines()))
    last = {row["parameter"]: row for row in rows[-8:]}
    assert list(last) == list(FIDUCIAL)
    assert (float(last["wa"]["z"]), last["wa"]["coordinate"]) == (1, "(-w0-wa)^(1/4)")
    assert max(last, key=lambda name: float(last[name]["total"])) == "ns"
    assert float(last["ns"]["effect_10"]) < 0 < float(last["ns"]["effect_90"])
    assert (tmp_path / "sensitivity-linear_pk.png").read_bytes().startswith(b"\x89PNG")
