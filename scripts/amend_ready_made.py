"""Make the ready-made `mira-titan-nonlinear` from its campaign's emulator.

python scripts/amend_ready_made.py EMULATOR OUTPUT

That campaign's results weren't kept, so it can't be trained again. This gives a file of format 3
what a training would add today: its template's known limits, and a std that widens away from the
training points. Without the results that std can't be scaled anew, so it only grows.

Simulations are costly and CAMB runs are cheap. So it also takes the linear observables of
`mira-titan-linear`, which has the same box and settings, and many more models.
"""

import argparse
import tomllib
from dataclasses import replace

import numpy as np

import emuherd
from emuherd.models.error_bars import Widening
from emuherd.models.gaussian_process.model import GaussianProcessModel
from emuherd.models.model import Model
from emuherd.models.polynomial.model import Layer, PolynomialModel
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.training.provenance import known_limits


def widened_layer(layer: Layer) -> Layer:
    inputs = layer.frame[0] + layer.frame[1] * layer.points
    left_out = [1 / (1 - covariance.diagonal()) for covariance in layer.error_covariances(inputs)]
    return replace(layer, widening=Widening.around(inputs, np.mean(left_out, axis=0)))


def widened(model: Model) -> Model:
    """The same model, with a std that grows away from its training points."""
    if isinstance(model, GaussianProcessModel):
        variances = model.process.leave_one_out()[1].sum(axis=1)
        inputs = model.centre + model.process.inputs
        return replace(model, widening=Widening.around(inputs, variances))
    assert isinstance(model, PolynomialModel)
    peak = (widened_layer(model.peak[0]), model.peak[1]) if model.peak else None
    return replace(model, box=widened_layer(model.box), peak=peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("emulator")
    parser.add_argument("output")
    options = parser.parse_args()
    trained = emuherd.load(options.emulator)
    template = tomllib.loads(template_text("mira-titan-nonlinear"))
    provenance = {**trained.provenance, "limits": known_limits(template["known_limits"])}
    parts = {
        name: [replace(part, model=widened(part.model)) for part in predictor.parts]
        for name, predictor in trained.items()
    }
    linear = emuherd.load("mira-titan-linear")
    shared, record = [name for name in trained if name in linear], linear.provenance
    parts |= {name: list(linear[name].parts) for name in shared}
    provenance["validation"] |= {name: record["validation"][name] for name in shared}
    provenance["from_mira_titan_linear"] = {
        "observables": shared,
        **{key: record[key] for key in ("models", "results_sha256", "versions")},
    }
    predictors = [
        emuherd.Predictor(trained[n].observable, trained.space, parts[n]) for n in trained
    ]
    emuherd.Emulator(trained.space, predictors, provenance).save(options.output)


if __name__ == "__main__":
    main()
