"""Commands that need a likelihood: refine around its peak, sample it, verify the chain, or all.

Cobaya is an extra, and slow to import, so each command imports what stands on it.
"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emuherd.console import say, show, show_table
from emuherd.errors import EmuherdError, InputError
from emuherd_coordinator import running
from emuherd_coordinator.cli import views
from emuherd_coordinator.cli.arguments import Cores, Directory, PackagesPath, QueueOnly
from emuherd_coordinator.cli.bars import progress_bars
from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.scheduling.local import core_count
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.relocation import follow_move
from emuherd_coordinator.training.train import up_to_date

if TYPE_CHECKING:
    from emuherd_coordinator.feedback.verifying import ChainVerdict
    from emuherd_coordinator.inference.sampling import SamplingResult

app = typer.Typer()

_Count = Annotated[int | None, typer.Option(min=0, max=10_000, help="Default: campaign.toml's.")]


@app.command()
def accelerate(
    analysis: Annotated[Path, typer.Argument(metavar="YAML", help="Cobaya's input, for CAMB.")],
    directory: Directory,
    cores: Cores = None,
    packages_path: PackagesPath = None,
) -> None:
    """Run a Cobaya analysis on an emulator that is made for it, and verify it against CAMB."""
    from emuherd_coordinator.accelerating import Acceleration, open_analysis
    from emuherd_coordinator.feedback.verifying import VERIFICATION_FILE

    folder = open_analysis(analysis, directory, packages_path, say)
    try:
        with progress_bars() as progress:
            outcome = Acceleration(folder, cores or core_count(), progress, say).run()
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept, and the same command goes on from here.")
        raise
    finally:
        views.show_setbacks(campaign_status(folder, time.time()), say)
    _show_shifts(outcome.verdict)
    show(
        f"Against CAMB at {len(outcome.verdict.differences)} samples, chi^2 is off by "
        f"{outcome.verdict.chi2_rms:.2g} rms, and no mean by over "
        f"{outcome.verdict.largest_shift:.2g} sigma."
    )
    _show_chain(outcome.run)
    show(f"Verification: {directory / VERIFICATION_FILE}")
    if outcome.faults:
        raise EmuherdError(
            f"The chain is not confirmed, as {', and '.join(outcome.faults)}; narrow the widest "
            "priors or raise CAMB's accuracy, or accept more under [analysis] in campaign.toml."
        )
    show("CAMB confirms the chain." if outcome.run.converged else "CAMB confirms the chain so far.")


@app.command()
def refine(
    directory: Directory,
    points: _Count = None,
    holdout: _Count = None,
    cores: Cores = None,
    queue_only: QueueOnly = False,
) -> None:
    """Queue a tier around the likelihood's peak, have it computed, and retrain."""
    from emuherd_coordinator.feedback.refining import failures_near_peak, queue_near_peak
    from emuherd_coordinator.feedback.search import Search

    folder = Folder(directory)
    follow_move(directory)
    if folder.campaign.settings.analysis and holdout:
        raise InputError("An analysis tests each round on that round's own runs; drop --holdout.")
    with progress_bars() as progress:
        search = Search(folder, progress, say) if folder.campaign.settings.analysis else None
        if search:
            waiting = search.next_round(points)
        else:
            waiting = queue_near_peak(folder, points, holdout, progress, say)
        if queue_only:
            return
        running.compute_or_await(folder, waiting, cores or core_count(), progress, say)
        if search:
            search.test_round()
        version = up_to_date(folder) or running.train_emulator(folder, progress)
    views.show_setbacks(campaign_status(folder, time.time()), say)
    views.show_verdict(folder, version)
    running.refuse_failures(folder, failures_near_peak(folder), "emulator")


@app.command()
def sample(
    analysis: Annotated[str, typer.Argument(help="A Cobaya YAML, planck or pico-desi.")],
    output: Annotated[
        Path | None, typer.Option(metavar="PREFIX", help="Default: the YAML's, or chains/NAME.")
    ] = None,
    packages_path: PackagesPath = None,
    low_ell: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Planck's compressed low-ell data.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a chain that is there.")] = False,
) -> None:
    """Run a chain with Cobaya until it converges, and draw its triangle plot."""
    from emuherd_coordinator.inference import sampling

    info = sampling.read_analysis(analysis, packages_path, low_ell)
    prefix = output or Path(info.get("output") or Path("chains", Path(analysis).stem))
    run = sampling.sample(info, prefix, force=force)
    moments = ((name, *run.chain.moments(name)) for name in run.names)
    show_table(["parameter", "mean", "std"], [(n, f"{m:.6g}", f"{s:.2g}") for n, m, s in moments])
    _show_chain(run)
    for sentence in run.cuts:
        say(sentence)


@app.command()
def verify(
    directory: Directory,
    chain: Annotated[Path, typer.Argument(help="Cobaya's output prefix, as chains/planck.")],
    points: Annotated[int, typer.Option(min=5, max=10_000, help="How many true runs.")] = 40,
    cores: Cores = None,
    queue_only: QueueOnly = False,
) -> None:
    """Compute a sample of a finished chain in truth, and report what the emulator shifted."""
    from emuherd_coordinator.feedback.verifying import Verification
    from emuherd_coordinator.inference.chains import read_chain

    folder = Folder(directory)
    verification = Verification(folder, read_chain(chain), points)
    if other := verification.other_settings():
        listed = ", ".join(f"{name} = {value}" for name, value in other.items())
        say(f"Unlike the emulator's training, the true runs have {listed}.")
    waiting = verification.queue()
    say(f"{len(waiting)} true runs are queued.")
    if queue_only:
        return
    with progress_bars() as progress:
        running.compute_or_await(folder, waiting, cores or core_count(), progress, say)
    if verification.failures():
        views.show_setbacks(campaign_status(folder, time.time()), say)
    verdict = verification.verdict()
    verification.write(verdict)
    differences = verdict.differences
    show(
        f"True less emulated log-likelihood at {len(differences)} of {points} samples: mean "
        f"{differences.mean():+.3f}, spread {differences.std(ddof=1):.3f}, from "
        f"{differences.min():+.3f} to {differences.max():+.3f}."
    )
    _show_shifts(verdict)
    for sentence in verification.cuts:
        say(sentence)
    if verdict.effective_samples < len(differences) / 2:
        say(
            f"The weights leave {verdict.effective_samples:.0f} effective samples, too few to "
            "trust these shifts; the emulator is too rough here, so refine it and sample anew."
        )
    running.refuse_failures(folder, verification.failures(), "verification")


def _show_chain(run: "SamplingResult") -> None:
    """Draw its plot only now, so that nothing else depends on that."""
    from emuherd_coordinator.inference.chains import BURN_IN
    from emuherd_coordinator.inference.triangle import draw_chain

    show(f"R - 1: {run.r_minus_1:.2g}")
    show(f"Chain: {run.prefix}")
    try:
        show(f"Plot: {draw_chain(run.prefix, run.drawn, BURN_IN)}")
    except EmuherdError as error:
        say(error)
    if not run.converged:
        say("The chain has not converged; raise 'max_samples', and give the command again.")


def _show_shifts(verdict: "ChainVerdict") -> None:
    rows = [
        (row.name, f"{row.mean:.6g}", f"{row.std:.2g}", f"{row.shift:+.3f}", f"{row.error:.3f}")
        for row in verdict.shifts
    ]
    show_table(["parameter", "mean", "std", "shift / std", "error"], rows)
