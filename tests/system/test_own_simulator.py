"""The example job kind, installed as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import camb
import numpy as np
import pytest

import emuherd
from tests.campaigns import count
from tests.programs import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "supernovae"


@pytest.mark.needs("redis")
def test_a_volunteer_runs_it_only_by_choice_and_it_is_emulated(programs, tmp_path, monkeypatch):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, EXAMPLE], check=True)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}{os.pathsep}{os.environ['PYTHONPATH']}")
    (folder := tmp_path / "campaign").mkdir()
    shutil.copy(EXAMPLE / "campaign.toml", folder)
    programs.emuherd("submit", folder)
    programs.serve(folder)
    home = tmp_path / "home"
    programs.worker("join", programs.invite(folder, "--trusted"), "--home", home)
    programs.work(home).says("list it in the worker's 'kinds'")
    assert not count(folder, "attempts")

    (home / "preferences.toml").write_text('kinds = ["supernovae"]\n')
    wait_until((folder / "emulator.h5").exists)
    emulator, z = emuherd.load(folder), np.array([0.05, 0.5, 2.5])
    model = camb.set_params(H0=70, ombh2=0.022, omch2=0.3 * 0.49 - 0.022, mnu=0, w=-0.8)
    truth = 5 * np.log10(camb.get_background(model).luminosity_distance(z)) + 25
    np.testing.assert_allclose(
        emulator["modulus"]({"omegam": 0.3, "w": -0.8}, z=z), truth, atol=3e-3
    )
    assert emulator.provenance["versions"]["emuherd-supernovae"] == "1.0"
