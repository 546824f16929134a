"""Adaptive points against the next lattice tiers at equal cost, and the forecast against both.

python benchmarks/next_tier.py WORK_FOLDER [--seeds 2,3] [--holdout 100]

Each seed is another lattice, with its own random hold-out, which takes no part in choosing points.
"""

import shutil
from pathlib import Path

from harness import argument_parser

import emuherd
from emuherd_coordinator.insight.forecast import models_needed
from tests.campaigns import edit
from tests.programs import Programs

NAMES = ("linear_pk", "mass_function", "fsigma8")
#: The points that the template's tiers 2 and 3 add.
ADDED = (29, 46)


def figures(folder):
    return emuherd.load(folder).provenance["validation"]


def grow(programs, folder, *options):
    """Submit and compute a tier, and return the new emulator's errors."""
    programs.emuherd("submit", folder, *options)
    programs.emuherd("run", folder, timeout=3600)
    programs.emuherd("train", folder, "--adopt", timeout=600)
    return figures(folder)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", default="2,3")
    parser.add_argument("--holdout", type=int, default=100)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    programs = Programs(arguments.folder)
    for seed in arguments.seeds.split(","):
        lattice, adaptive = (arguments.folder / f"{way}-{seed}" for way in ("lattice", "adaptive"))
        programs.emuherd("init", lattice)
        edit(lattice, "seed = 1", f"seed = {seed}\nholdout = {arguments.holdout}")
        first = grow(programs, lattice)
        shutil.copytree(lattice, adaptive)
        print(f"Seed {seed}: rms and largest hold-out error, in percent")
        models = 36
        for added in ADDED:
            models += added
            even, chosen = grow(programs, lattice), grow(programs, adaptive, "--adaptive", added)
            for name in NAMES:
                before, regular, adapted = (
                    errors[name]["holdout"] for errors in (first, even, chosen)
                )
                excess = before["p99"] / regular["p99"]
                exponent = first[name]["outlook"]["exponent"]
                print(
                    f"  {name:<14} 36: {before['rms']:.3f} {before['max']:.2f}   {models:>3}: "
                    f"lattice {regular['rms']:.3f} {regular['max']:.2f}, "
                    f"adaptive {adapted['rms']:.3f} {adapted['max']:.2f}   "
                    f"its p99 took {models - 36} more; forecast "
                    f"{models_needed(36, exponent, excess)} from an exponent of {exponent:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
