import shutil
import subprocess
import sys
from pathlib import Path

import getdist
import numpy as np
import pytest
import toy_jobs
import toy_likelihood
from cobaya.collection import SampleCollection

from emuherd.errors import InputError
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.feedback.refining import queue_near_peak
from emuherd_coordinator.feedback.verifying import Verification, reweighted_shifts
from emuherd_coordinator.inference.chains import read_chain
from emuherd_coordinator.inference.sampling import read_analysis, sample
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.relocation import follow_move
from tests.campaigns import LIKELIHOOD, Crowd, count, edit, toy_campaign, unwatched
from tests.programs import Programs

pytestmark = pytest.mark.xdist_group("toy chains")

#: Of the job that the biased emulator learns.
ROUGHNESS = 0.006
ANALYSIS = """
theory:
  emuherd.cobaya.EmulatorTheory: {{emulator: {emulator}}}
likelihood:
  toy_likelihood.Toy:
params:
  a: {{prior: [0, 1], ref: 0.55, proposal: 0.005}}
  b: {{prior: [0, 1], ref: 0.6, proposal: 0.005}}
  total:
sampler:
  mcmc: {{seed: 1, Rminus1_stop: 0.01, measure_speeds: false}}
"""


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """One from a good emulator, and one from an emulator of a job that is a little wrong."""
    root = tmp_path_factory.mktemp("chains")
    programs, printed = Programs(root), {}
    for name, job in (("good", ""), ("biased", f"roughness = {ROUGHNESS}")):
        programs.emuherd("run", toy_campaign(root / name, tiers=(40,), job=job, extra=LIKELIHOOD))
        (root / f"{name}.yaml").write_text(ANALYSIS.format(emulator=root / name))
        printed[name] = programs.emuherd("sample", f"{name}.yaml", cwd=root).stdout
    return root, printed


def yaml_files(folder):
    return {path.name: path.read_text() for path in folder.rglob("*.yaml")}


def shifts(printed, column=3):
    """From the table that `verify` prints, by parameter. Column 4 has the shifts' errors."""
    rows = [line.split() for line in printed.splitlines()[2:]]
    return {row[0]: float(row[column]) for row in rows}


def toy_loglike(a, b, gain, roughness):
    """From the toy's formulas, with no emulator, campaign or Cobaya."""
    x = toy_jobs.X.values
    curve = toy_jobs.curve(a[..., None], b[..., None])
    total = (curve * (1 + roughness * (1 + a[..., None]) * np.cos(x))).sum(axis=-1)
    return toy_likelihood.loglike(total, a - b + 5, gain)


def exact_moments(roughness):
    """The posterior's mean and standard deviation of a and of b, by a sum over a fine grid."""
    steps = np.linspace(-1, 1, 121)
    a, b, gain = np.ix_(0.55 + 0.08 * steps, 0.6 + 0.08 * steps, 1 + 0.005 * steps[::3])
    weights = np.exp(toy_loglike(a, b, gain, roughness) - ((gain - 1) / 0.001) ** 2 / 2)
    weights /= weights.sum()
    means = {"a": (weights * a).sum(), "b": (weights * b).sum()}
    return {
        name: (means[name], np.sqrt((weights * (values - means[name]) ** 2).sum()))
        for name, values in (("a", a), ("b", b))
    }


def test_sample_writes_what_getdist_reads_and_a_plot(chains, programs):
    root, printed = chains
    samples = getdist.loadMCSamples(str(root / "chains" / "good"), settings={"ignore_rows": 0.3})
    assert abs(samples.mean("a") - 0.55) < 0.3 * samples.std("a")
    assert float(printed["good"].split("R - 1: ")[1].split()[0]) < 0.01
    assert (root / "chains" / "good.png").read_bytes().startswith(b"\x89PNG")


def test_a_chain_goes_on_only_with_the_emulator_that_made_it(chains, tmp_path):
    def run(samples, **options):
        info = read_analysis(str(tmp_path / "mine.yaml"), None, None)
        info["sampler"]["mcmc"] |= {"max_samples": samples, "Rminus1_stop": 1e-9}
        sample(info, tmp_path / "mine", **{"force": False} | options)
        return (tmp_path / "mine.1.txt").read_text()

    (tmp_path / "mine.yaml").write_text(ANALYSIS.format(emulator=tmp_path))
    shutil.copy(chains[0] / "good" / "emulator.h5", tmp_path)
    short, longer = run(300), run(600)
    assert longer.startswith(short)
    assert len(longer) > 1.9 * len(short)
    shutil.copy(chains[0] / "biased" / "emulator.h5", tmp_path)
    with pytest.raises(InputError, match=r"has changed since.*--force"):
        run(900)
    assert (tmp_path / "mine.1.txt").read_text() == longer
    assert not run(300, force=True).startswith(short)


def test_a_moved_or_copied_campaign_samples_with_its_own_emulator(chains, tmp_path, programs):
    def run(folder, samples):
        info = read_analysis(str(folder / "analysis.yaml"), None, None)
        info["sampler"]["mcmc"] |= {"max_samples": samples, "Rminus1_stop": 1e-9}
        sample(info, Path(info["output"]), force=False)
        return (folder / "chains" / "mine.1.txt").read_text()

    first = shutil.copytree(chains[0] / "good", tmp_path / "first")
    own = f"output: {first}/chains/mine  # A comment.\n"
    (first / "analysis.yaml").write_text(ANALYSIS.format(emulator=first) + own)
    short = run(first, 300)
    moved = first.rename(tmp_path / "elsewhere: #2 é")
    before = yaml_files(moved)
    for command in ("status", "hosts", "collect"):
        programs.emuherd(command, moved)
    assert Verification(Folder(moved), read_chain(moved / "chains" / "mine"), 5).queue()
    assert yaml_files(moved) == before
    longer = run(moved, 600)
    assert longer.startswith(short)
    assert len(longer) > 1.9 * len(short)
    assert not first.exists()
    assert yaml_files(moved)["analysis.yaml"] == before["analysis.yaml"]

    back_up(Folder(moved), copy := tmp_path / "copy")
    shutil.rmtree(moved)
    assert Verification(Folder(copy), read_chain(copy / "chains" / "mine"), 5).queue()

    # For Cobaya's own command, `run` rewrites the paths, unless a chain is running.
    before = yaml_files(copy)
    (lock := copy / "chains" / "mine.input.yaml.locked").touch()
    follow_move(copy)
    assert yaml_files(copy) == before
    lock.unlink()
    programs.emuherd("run", copy)
    text = (copy / "analysis.yaml").read_text()
    assert "# A comment." in text
    (copy / "analysis.yaml").write_text(
        text.replace("Rminus1_stop: 0.01", "Rminus1_stop: 1e-9, max_samples: 900")
    )
    direct = [sys.executable, "-m", "cobaya", "run", "-r", "analysis.yaml"]
    subprocess.run(direct, cwd=copy, check=True, capture_output=True)
    longest = (copy / "chains" / "mine.1.txt").read_text()
    assert longest.startswith(longer)
    assert len(longest) > 1.4 * len(longer)
    assert not first.exists()


def test_verify_and_refine_fail_after_their_reports_if_any_of_their_tasks_did(
    chains, tmp_path, programs
):
    folder, chain = shutil.copytree(chains[0] / "good", tmp_path / "c"), chains[0] / "chains/good"
    crowd = Crowd(folder, tier=0, tiers=(40,), job="attempts = 1", extra=LIKELIHOOD)
    host = crowd.join(trusted=True)

    def fail_one():
        first, *rest = crowd.assignments(host)
        crowd.deliver(host, first, failure="it broke")
        for assignment in rest:
            crowd.deliver(host, assignment)
        crowd.finish(host)

    Verification(crowd.folder, read_chain(chain), 12).queue()
    fail_one()
    verified = programs.emuherd("verify", folder, chain, "--points", 12, fails=True)
    assert "at 11 of 12 samples" in verified.stdout
    assert "it broke" in verified.stderr
    assert "The verification lacks 2 tasks" in verified.stderr

    queue_near_peak(crowd.folder, 12, 0, unwatched, print)
    fail_one()
    refined = programs.emuherd("refine", folder, fails=True)
    assert "The emulator lacks 2 tasks" in refined.stderr
    assert count(folder, "emulators") == 2


def test_an_edge_that_cuts_a_finished_chain_is_named_by_both_commands(chains, tmp_path, programs):
    folder = toy_campaign(tmp_path / "narrow", tiers=(20,), holdout=False)
    edit(folder, "a = [0.0, 1.0]", "a = [0.3, 0.555]")
    programs.emuherd("run", folder)
    (tmp_path / "cut.yaml").write_text(ANALYSIS.format(emulator=folder).replace("0.01,", "0.2,"))
    (tmp_path / "chains").mkdir()
    (tmp_path / "chains" / "cut.updated.yaml").write_text("likelihood: {of_a_false_start: }")
    for command in (*[("sample", "cut.yaml")] * 2, ("verify", folder, "chains/cut", "--points", 5)):
        last = programs.emuherd(*command, cwd=tmp_path).stderr.splitlines()[-1]
        assert "cuts the posterior" in last
        assert "the highest a" in last
    assert not Verification(
        Folder(chains[0] / "good"), read_chain(chains[0] / "chains" / "good"), 5
    ).cuts


def test_a_campaign_that_cannot_serve_the_chain_is_refused_before_any_run(chains, tmp_path):
    folder = toy_campaign(tmp_path)
    edit(folder, "offset = {}", "")
    with pytest.raises(InputError, match="needs 'offset'"):
        Verification(Folder(folder), read_chain(chains[0] / "chains" / "good"), 5)


def test_verify_clears_a_good_emulator_in_a_campaign_of_its_own(chains, tmp_path, programs):
    folder = toy_campaign(tmp_path / "fresh")
    command = ("verify", folder, chains[0] / "chains" / "good")
    assert max(map(abs, shifts(programs.emuherd(*command, "--points", 10).stdout).values())) < 0.01
    assert count(folder, "points") == count(folder, "points", "role = 'verification'") == 10
    assert "4 true runs are queued" in programs.emuherd(*command, "--points", 12).stderr
    assert "verification" in programs.emuherd("status", folder).stdout
    assert "from 8 points" in programs.emuherd("run", folder).stdout


def test_verify_finds_the_shift_that_a_biased_emulator_made(chains, tmp_path, programs):
    prefix, count = chains[0] / "chains" / "biased", 600
    printed = programs.emuherd("verify", toy_campaign(tmp_path), prefix, "--points", count).stdout
    chain = read_chain(prefix)
    samples = {name: chain.columns[name][chain.weighted_rows(count)] for name in ("a", "b", "gain")}
    weights = np.exp(
        toy_loglike(**samples, roughness=0) - toy_loglike(**samples, roughness=ROUGHNESS)
    )
    # The very same samples, reweighted by the exact likelihoods, leave no sampling noise.
    for name, values in samples.items():
        moved = np.average(values, weights=weights) - values.mean()
        assert shifts(printed)[name] == pytest.approx(moved / chain.moments(name)[1], abs=0.002)

    # The exact posteriors then test the stated errors. Their means of a are 0.38 std apart.
    errors, true = shifts(printed, column=4), exact_moments(0)
    assert 0.03 < errors["a"] < 0.08
    for name, (mean, std) in exact_moments(ROUGHNESS).items():
        exact = (true[name][0] - mean) / std
        assert shifts(printed)[name] == pytest.approx(exact, abs=3 * errors[name])


def test_a_tilt_in_the_weights_moves_a_gaussian_by_that_much():
    x = np.random.default_rng(0).normal(size=(4000, 1))
    (shift,), (error,) = reweighted_shifts(x, x, np.exp(0.1 * x[:, 0]))
    assert shift == pytest.approx(0.1, abs=3 * error)
    assert error == pytest.approx(0.1 * np.sqrt(2 / 4000), rel=0.2)


def test_a_chain_that_is_stopped_as_it_converges_is_not_taken_for_whole(
    chains, tmp_path, monkeypatch
):
    def write_a_tenth(collection):
        checkpoint = tmp_path / "cut.checkpoint"
        if not (checkpoint.exists() and "converged: true" in checkpoint.read_text()):
            return
        write(collection)
        lines = table.read_text().splitlines(keepends=True)
        table.write_text("".join(lines[: len(lines) // 10]))
        raise KeyboardInterrupt

    def run():
        info = read_analysis(str(chains[0] / "good.yaml"), None, None)
        return sample(info, tmp_path / "cut", force=False)

    write, table = SampleCollection.out_update, tmp_path / "cut.1.txt"
    with monkeypatch.context() as patched:
        patched.setattr(SampleCollection, "out_update", write_a_tenth)
        with pytest.raises(KeyboardInterrupt):
            run()
    left = len(np.loadtxt(table))
    assert run().converged
    whole = table.read_text()
    assert len(whole.splitlines()) > 3 * left
    assert run().converged
    assert table.read_text() == whole


def test_a_chain_that_is_missing_cut_off_or_from_another_emulator_is_refused(chains, tmp_path):
    with pytest.raises(InputError, match="no chain at"):
        read_chain(tmp_path / "nothing")
    shutil.copytree(chains[0] / "chains", tmp_path / "copy")
    info, table = tmp_path / "copy" / "good.updated.yaml", tmp_path / "copy" / "good.1.txt"
    info.write_text(info.read_text().replace(str(chains[0] / "good"), str(chains[0] / "biased")))
    with pytest.raises(InputError, match="has changed since"):
        Verification(Folder(toy_campaign(tmp_path / "toy")), read_chain(table), 5)
    table.write_text(table.read_text()[:-40])
    with pytest.raises(InputError, match="cut off"):
        read_chain(table)
