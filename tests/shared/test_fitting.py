import numpy as np

import emuherd
from emuherd.designs.sobol import sobol_tiers
from emuherd.fitting.fit import fit_observable
from emuherd.fitting.recipe import Piece, Recipe, Samples
from emuherd.parameters import ParameterSpace
from tests.reference import FIDUCIAL, Universe


def test_ten_models_are_enough_for_three_parameters():
    """The baseline's inputs then outnumber the points, and a trend must not pass for noise."""
    pk = emuherd.load("mira-titan-linear")["linear_pk"]
    varied = {name: pk.space.varied[name] for name in ("omega_m", "sigma8", "h")}
    space = ParameterSpace(
        varied=varied, fixed={k: v for k, v in FIDUCIAL.items() if k not in varied}
    )
    points = space.points(sobol_tiers([14], 3, seed=1)[0])
    values = np.array([Universe(point, pk.axes["z"]).power(pk.axes["k"]) for point in points])
    names, held_out = list("abcdefghijklmn"), np.arange(14) >= 10
    samples = Samples(
        pk.observable, names, points, values, values, np.ones(14), held_out, np.zeros(14, bool)
    )
    recipe = Recipe([Piece(pk.observable, "linear_pk/1")])
    assert fit_observable(samples, space, recipe).validation.summary.holdout.rms < 0.1
