"""A campaign through a thousand faults, with real processes, Redis and Celery on loopback.

python benchmarks/faults.py [--rounds 46] [--seed 1] [--keep FOLDER]

Each round has every kind of fault once, in a random order. They overlap, as most outlast the pause.
"""

import random
import tempfile
from pathlib import Path

from harness import argument_parser, verdict

from tests.campaigns import count
from tests.faults.trial import FAULTS, Trial
from tests.programs import Programs


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=46)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=1.5)
    parser.add_argument("--keep", type=Path, help="A new folder for the campaign and the logs.")
    arguments = parser.parse_args()
    order = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as temporary:
        (folder := arguments.keep or Path(temporary)).mkdir(exist_ok=not arguments.keep)
        with Programs(folder) as programs:
            trial = Trial(programs, arguments.seed)
            for _ in range(arguments.rounds):
                trial.run(order.sample(FAULTS, len(FAULTS)), arguments.pause)
                print(
                    f"{trial.caused.total()} faults, {count(trial.folder, 'results')} results",
                    flush=True,
                )
            seconds = trial.finish(900)
            problems = trial.audit.problems()
            tasks = count(trial.folder, "tasks")
    print(f"{tasks} tasks; it finished {seconds:.0f} s after the last fault.", *problems, sep="\n")
    faults = trial.caused.total()
    verdict(f"Faults, of {len(FAULTS)} kinds", faults, "1000", faults >= 1000)
    verdict(
        "Results lost, doubled or wrong, and other broken rules", len(problems), "0", not problems
    )


if __name__ == "__main__":
    main()
