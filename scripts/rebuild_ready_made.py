"""Rebuild a ready-made emulator from its suite in suites/, with no CAMB run or simulation.

python scripts/rebuild_ready_made.py NAME FOLDER [--only OBSERVABLE ...] [--suite PATH]

The emulator is FOLDER/emulator.h5. It is trained as the template says today, and not as the suite's
own campaign file did. So it has the template's [likelihood], which needs Cobaya and the data that
COBAYA_PACKAGES_PATH names. With --only it has just those observables, and no likelihood.
"""

import argparse
import subprocess
import sys
import tomllib
from pathlib import Path

import tomlkit

from emuherd.prediction.loading import WITH_ONE_NEUTRINO
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.exports.campaign_text import with_limit

SUITES = Path(__file__).parents[1] / "suites"
#: The templates that have another name than their emulator.
TEMPLATES = {"mira-titan-linear": "mira-titan", "beyond-lcdm-1nu": "beyond-lcdm"}


def emuherd(*arguments: object) -> None:
    command = [sys.executable, "-m", "emuherd_coordinator", *map(str, arguments)]
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(status)


def campaign_text(name: str, only: list[str] | None) -> str:
    """Return the emulator's template, cut down to these observables if any are given."""
    template = tomlkit.parse(template_text(TEMPLATES.get(name, name)))
    if name in WITH_ONE_NEUTRINO.values():
        for job in template["jobs"].values():
            job["num_massive_neutrinos"] = 1
    if only:
        if unknown := set(only) - template["observables"].keys():
            sys.exit(
                f"{name} has no {min(unknown)}; choose from {', '.join(template['observables'])}."
            )
        template["observables"] = {key: template["observables"][key] for key in only}
        template.pop("likelihood", None)
    return tomlkit.dumps(template)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=sorted(path.name for path in SUITES.glob("*/")))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="OBSERVABLE")
    parser.add_argument("--suite", type=Path, help="Another export of that campaign.")
    options = parser.parse_args()
    text = campaign_text(options.name, options.only)
    emuherd("init", options.folder, "--from", options.suite or SUITES / options.name)
    file = options.folder / "campaign.toml"
    origin = tomllib.loads(file.read_text("utf-8"))["known_limits"][-1]
    file.write_text(with_limit(text, origin), "utf-8")
    emuherd("run", options.folder)


if __name__ == "__main__":
    main()
