"""From a Cobaya YAML to a verified chain, on CAMB's background, where the posterior is known."""

import json
import signal

import numpy as np
import pytest
from cobaya.yaml import yaml_dump, yaml_load_file
from getdist import loadMCSamples

import emuherd
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import edit
from tests.programs import wait_until

#: It measures H0 = 75 +- 1 and, apart from an offset of 0 +- 0.008, Omega_m = 0.35 +- 0.006.
LIKELIHOOD = (
    "lambda offset, _self: -((_self.provider.get_Hubble(0)[0] - 75) ** 2"
    " + ((_self.provider.get_param('omegam') + 0.0044 * offset - 0.35) / 0.006) ** 2) / 2"
)


def analysis(folder, sampler=None, **params):
    """Its start lies 25 standard deviations from the posterior, and a formula halves that."""
    info = {
        "theory": {"camb": {"stop_at_error": True}},
        "likelihood": {
            "ladder": {"external": LIKELIHOOD, "requires": {"Hubble": {"z": [0]}, "omegam": None}}
        },
        "params": {
            "H0": {"prior": [40, 100], "ref": 50, "proposal": 0.1},
            "cold": {"prior": [1, 99], "ref": 12, "drop": True},
            "omch2": "lambda cold: cold / 100",
            "offset": {"prior": {"dist": "logistic"}},
            "ombh2": 0.0224,
            "omegam": None,
            "age": None,
            **params,
        },
        "prior": {"lower_half": "lambda H0: 0 if H0 < 75 else -np.inf"},
        "sampler": sampler or {"mcmc": {"Rminus1_stop": 0.05, "seed": 1}},
    }
    (folder / "run.yaml").write_text(yaml_dump(info))
    return folder / "run.yaml"


def assert_is_the_posterior(campaign):
    chain = loadMCSamples(str(campaign / "chains" / "analysis"), settings={"ignore_rows": 0.3})
    assert chain.mean("H0") == pytest.approx(75 - np.sqrt(2 / np.pi), abs=0.15)
    assert chain.mean("omegam") == pytest.approx(0.35, abs=0.003)
    assert chain.std("omegam") == pytest.approx(0.01, rel=0.2)


def test_it_finds_a_far_posterior_through_a_kill_and_confirms_it(programs, tmp_path):
    source, campaign = analysis(tmp_path), tmp_path / "out"
    first = programs.start("emuherd", "accelerate", source, campaign, "--cores", 1)
    first.says("Round 1")
    first.process.suspend()  # It could otherwise finish before the next command has started.
    assert "is at work" in programs.emuherd("accelerate", source, campaign, fails=True).stderr
    first.process.resume()
    first.says("Round 2")
    programs.kill(first)
    second = programs.start("emuherd", "accelerate", source, campaign, "--cores", 1)
    table = campaign / "chains" / "analysis.1.txt"
    wait_until(lambda: table.exists() or second.process.poll() is not None, 120, 0.01)
    second.process.send_signal(signal.SIGKILL)
    second.process.wait()
    with table.open("a") as file:
        file.write("1 2.5 7")
    done = programs.emuherd("accelerate", source, campaign, "--cores", 1)
    assert done.stdout.endswith("CAMB confirms the chain.\n")
    assert_is_the_posterior(campaign)
    assert (campaign / "chains" / "analysis.png").stat().st_size > 10_000
    report = json.loads((campaign / "verification.json").read_text())
    assert report["passed"]
    assert report["converged"]
    assert max(report["chi2_spread"], report["largest_shift"]) < 0.01
    assert abs(report["job_less_cobaya_chi2"]) < 1e-3
    assert 30 < report["camb_runs"] < 200
    assert report["camb_runs"] > programs.status(campaign)["tasks"]["done"]
    assert report["parameters"].keys() >= {"H0", "offset", "omegam", "age"}

    emulator, centre = emuherd.load(campaign), {"H0": 74, "omch2": 0.35 * 0.74**2 - 0.023}
    assert emulator.contains(centre)
    assert not emulator.contains({"H0": 50, "omch2": 0.12})
    assert Folder(campaign).campaign.settings.training.leave_out
    again = programs.emuherd("accelerate", source, campaign)
    assert again.stdout == done.stdout
    written = yaml_load_file(str(campaign / "analysis.yaml"))
    (campaign / "analysis.yaml").write_text(yaml_dump(written | {"prior": None}))
    assert "undo that edit" in programs.emuherd("accelerate", source, campaign, fails=True).stderr
    other = analysis(tmp_path, ombh2=0.023)
    assert "another analysis" in programs.emuherd("accelerate", other, campaign, fails=True).stderr


def test_its_steps_are_commands_and_need_no_ref(programs, tmp_path):
    source = analysis(tmp_path, H0=[40, 100], cold={"prior": [1, 99], "drop": True})
    campaign = tmp_path / "out"
    programs.emuherd("init", campaign, "--from", source)
    programs.emuherd("run", campaign, "--cores", 1)
    before = programs.status(campaign)["tasks"]["done"]
    programs.emuherd("refine", campaign, "--points", 20, "--cores", 1)
    assert programs.status(campaign)["tasks"]["done"] == before + 20
    assert "cuts" not in programs.emuherd("sample", campaign / "analysis.yaml").stderr
    assert_is_the_posterior(campaign)
    programs.emuherd("verify", campaign, campaign / "chains" / "analysis", "--points", 8)
    assert json.loads((campaign / "verification.json").read_text())["samples"] == 8

    by_hand = (campaign / "chains" / "analysis.1.txt").read_bytes()
    for earlier, oversampling in (("earlier-1", 0.4), ("earlier-2", 0)):
        short = {"mcmc": {"max_samples": 300, "oversample_power": oversampling}}
        source.write_text(yaml_dump(yaml_load_file(str(source)) | {"sampler": short}))
        assert earlier in programs.emuherd("accelerate", source, campaign).stderr
    assert (campaign / "chains" / "earlier-1" / "analysis.1.txt").read_bytes() == by_hand


def test_dragging_a_rough_derived_value_and_a_failed_plot_cost_no_verdict(programs, tmp_path):
    """The emulator leaves one speed, and CAMB's helium is from a table with rounded values."""
    fit = "lambda _self: -((_self.provider.get_param('omegam') - 0.31) / 0.01) ** 2 / 2"
    info = {
        "theory": {"camb": {"extra_args": {"bbn_predictor": "PArthENoPE_880.2_standard.dat"}}},
        "likelihood": {"matter": {"external": fit, "requires": {"omegam": None}}},
        "params": {
            "ombh2": {"prior": {"dist": "norm", "loc": 0.0224, "scale": 0.0004}, "ref": 0.0224},
            "H0": {"prior": [60, 75], "ref": 68, "proposal": 1, "latex": r"\noSuchMacro"},
            "omch2": 0.12,
            "YHe": None,
        },
        "sampler": {"mcmc": {"drag": True, "max_samples": 400, "seed": 1}},
    }
    (source := tmp_path / "run.yaml").write_text(yaml_dump(info))
    done = programs.emuherd("accelerate", source, campaign := tmp_path / "out", "--cores", 1)
    assert "YHe, the worst derived value" in done.stderr
    assert "There is no triangle plot" in done.stderr
    assert "CAMB confirms the chain" in done.stdout
    assert json.loads((campaign / "verification.json").read_text())["camb_runs"] < 110


@pytest.mark.parametrize("highest", [79.5, 0])
def test_a_likelihoods_error_ends_a_search_only_if_it_is_everywhere(programs, tmp_path, highest):
    """The error is Cobaya's own, for a wavenumber that is beyond the spectrum's reach."""
    power = f"get_Pk_interpolator(nonlinear=False).P(0, 0.1 if H0 < {highest} else 1e6)"
    needs = {"Pk_interpolator": {"z": [0, 0.3, 0.6, 1], "k_max": 1, "nonlinear": False}}
    fit = f"lambda H0, _self: 0 * _self.provider.{power} - (H0 - 75) ** 2"
    info = {
        "theory": {"camb": None},
        "likelihood": {"ladder": {"external": fit, "requires": needs}},
        "params": {"H0": {"prior": [40, 100], "ref": 75, "proposal": 3}},
    }
    (tmp_path / "run.yaml").write_text(yaml_dump(info))
    programs.emuherd("init", campaign := tmp_path / "out", "--from", tmp_path / "run.yaml")
    said = programs.emuherd("run", campaign, "--cores", 1, fails=not highest).stderr
    assert said.count("Not possible to extrapolate") == (0 if highest else 1)
    assert "Traceback" not in said


@pytest.mark.needs("redis")
def test_volunteers_compute_and_a_check_that_fails_is_an_error(programs, tmp_path):
    source = analysis(tmp_path, {"minimize": None}, H0={"prior": [40, 100], "ref": 74.5})
    campaign = tmp_path / "out"
    programs.emuherd("init", campaign, "--from", source)
    edit(campaign, "chi2 = 0.1", "chi2 = 1e-14")
    edit(campaign, "most_runs = 1500", "most_runs = 70\n[replication]\nquorum = 1\nspot_checks = 0")
    programs.serve(campaign, "--check-cores", 0)
    programs.work(programs.join(programs.invite(campaign), "ada"))
    stopped = programs.emuherd("accelerate", source, campaign, fails=True, timeout=240)
    for said in (
        "mcmc takes its place",
        "Waiting for the hosts",
        "most_runs = 70",
        "not confirmed",
    ):
        assert said in stopped.stderr
    assert not json.loads((campaign / "verification.json").read_text())["passed"]
    assert "mcmc" in yaml_load_file(str(campaign / "analysis.yaml"))["sampler"]
