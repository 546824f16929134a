"""Make the ready-made `pico` or `mira-titan-nonlinear` from its campaign's emulator.

python scripts/amend_ready_made.py NAME EMULATOR OUTPUT

Their campaigns' results weren't kept, so they can't be trained again. This gives a file of format
3 what a training would add today: its template's known limits, and a std that widens away from the
training points. Without the results that std can't be scaled anew, so it only grows.

Simulations are costly and CAMB runs are cheap. So `mira-titan-nonlinear` also takes the linear
observables of `mira-titan-linear`, which has the same box and settings, and many more models.
"""

import argparse
import tomllib
from dataclasses import replace

import numpy as np

import emuherd
from emuherd.models.error_bars import Widening
from emuherd.models.gaussian_process.model import GaussianProcessModel
from emuherd.models.model import Model
from emuherd.models.polynomial.model import Level
from emuherd_coordinator.storage.folder import template_text
from emuherd_coordinator.training.provenance import known_limits


def widened_level(level: Level) -> Level:
    inputs = level.frame[0] + level.frame[1] * level.points
    left_out = [1 / (1 - each.diagonal()) for each in level.leverages(inputs)]
    return replace(level, widening=Widening.around(inputs, np.mean(left_out, axis=0)))


def widened(model: Model) -> Model:
    if isinstance(model, GaussianProcessModel):
        variances = model.process.leave_one_out()[1].sum(axis=1)
        inputs = model.centre + model.process.inputs
        return replace(model, widening=Widening.around(inputs, variances))
    peak = (widened_level(model.peak[0]), model.peak[1]) if model.peak else None
    return replace(model, box=widened_level(model.box), peak=peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["pico", "mira-titan-nonlinear"])
    parser.add_argument("emulator")
    parser.add_argument("output")
    options = parser.parse_args()
    own, stated = emuherd.load(options.emulator), tomllib.loads(template_text(options.name))
    provenance = {**own.provenance, "limits": known_limits(stated["known_limits"])}
    parts = {
        name: [replace(part, model=widened(part.model)) for part in each.parts]
        for name, each in own.items()
    }
    if options.name == "mira-titan-nonlinear":
        linear = emuherd.load("mira-titan-linear")
        shared, record = [name for name in own if name in linear], linear.provenance
        parts |= {name: list(linear[name].parts) for name in shared}
        provenance["validation"] |= {name: record["validation"][name] for name in shared}
        provenance["from_mira_titan_linear"] = {
            "observables": shared,
            **{key: record[key] for key in ("models", "results_sha256", "versions")},
        }
    predictors = [emuherd.Predictor(own[n].observable, own.space, parts[n]) for n in own]
    emuherd.Emulator(own.space, predictors, provenance).save(options.output)


if __name__ == "__main__":
    main()
