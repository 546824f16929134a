"""Fifty hosts in an open campaign, of which ten cheat; and what a single forgery can do.

python benchmarks/cheats.py [--seeds 20] [--tasks 3000] [--campaign FOLDER [--tier 1]]

With a finished Mira-Titan campaign, volunteers compute it again up to that tier from its stored
results. One scales the spectra of a result that has no replica, by each of several sizes in turn.
"""

import multiprocessing
import tempfile
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

from harness import argument_parser, verdict

from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.checks.screening import Screening
from tests.cheats import Cheats
from tests.forgery import Replay

SIZES = (1e-4, 3e-4, 9e-4, 0.003, 0.01, 0.1)


def run_crowd(tasks, seed):
    with tempfile.TemporaryDirectory() as temporary:
        return Cheats(Path(temporary), seed, tasks).run()


def cheating_crowds(pool, seeds, tasks):
    """Run one campaign with cheats for each seed, and print the totals."""
    outcomes = pool.map(partial(run_crowd, tasks), range(seeds), 1)

    def total(field, start=0):
        return sum((getattr(outcome, field) for outcome in outcomes), start)

    for way, sent in sorted(total("sent", Counter()).items()):
        kept = total("before_training", Counter())[way]
        print(f"{way}: {sent} forgeries, of which {kept} were in use before the training.")
    print(f"{total('forgers')} hosts forged a fifth or more of their tasks.")
    for what, field in (
        ("Such hosts that were not caught", "uncaught"),
        ("Unconfirmed results of caught hosts in use", "unconfirmed"),
        ("Forgeries in use after the training", "wrong_in_use"),
        ("Honest hosts with a strike", "honest_struck"),
    ):
        verdict(what, total(field), "0", not total(field))
    for when, field in (("before", "runs_before_training"), ("after", "runs_a_task")):
        runs = max(getattr(outcome, field) for outcome in outcomes)
        verdict(
            f"Honest runs a task {when} the training, at the worst seed",
            f"{runs:.2f}",
            "1.3",
            runs < 1.3,
        )


def forgery(campaign, tier, size, after, screened):
    unscreened = patch.object(Screening, "order_checks", lambda *_: None)
    with tempfile.TemporaryDirectory() as temporary, nullcontext() if screened else unscreened:
        return Replay(Path(temporary), campaign, tier).forge(size, after)


def single_forgeries(pool, campaign, tier):
    """Each size is tried at another point, with the training's checks and without them."""
    cases = [(size, n, screened) for n, size in enumerate(SIZES, 1) for screened in (True, False)]
    honest, *trials = pool.starmap(partial(forgery, campaign, tier), [(0, 1, True), *cases], 1)
    print(
        "CAMB runs a point, before an honest training and after: {:.2f}, {:.2f}".format(
            *honest.runs
        )
    )
    points = Folder(campaign).campaign.holdout.values()
    for size, *pair in zip(SIZES, trials[::2], trials[1::2], strict=True):
        shift, unscreened = (replay.shift_from(honest.emulator, points) for replay in pair)
        fate = (
            "stays" if pair[0].in_use else "is removed" if pair[0].stood_alone else "was replicated"
        )
        what = f"{size:.2%} {fate}; shift in stds ({unscreened:.1f} unscreened)"
        verdict(what, f"{shift:.2f}", "1", shift <= 1)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--tasks", type=int, default=3000)
    parser.add_argument("--campaign", type=Path)
    parser.add_argument("--tier", type=int, default=1)
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool() as pool:
        if arguments.seeds:
            cheating_crowds(pool, arguments.seeds, arguments.tasks)
        if arguments.campaign:
            single_forgeries(pool, arguments.campaign, arguments.tier)


if __name__ == "__main__":
    main()
