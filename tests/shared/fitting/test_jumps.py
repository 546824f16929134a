"""Halofit's jump at high redshift, and the fit of the redshifts below it."""

import numpy as np
import pytest

from emuherd.fitting.jumps import jumping_nodes
from emuherd.fitting.part_fit import PartFit
from emuherd.fitting.recipe import Method, Samples
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Range
from emuherd.prediction.parts import Part
from emuherd_worker.jobs.cmb import run

RANGES = {"logA": (2.7, 3.4), "omch2": (0.09, 0.15), "ns": (0.92, 1.0)}
FIXED = {"ombh2": 0.0224, "H0": 68, "tau": 0.05, "mnu": 0.06, "omk": 0, "r": 0, "w": -1}


def test_where_halofit_switches_off_it_spoils_no_lower_redshift():
    settings = {"spectra": False, "matter": True, "halofit_version": "takahashi", "also": ["H0"]}
    job = CmbJob.model_validate(settings | {"k": (0.5, 5), "z": (0, 30)})
    space = ParameterSpace(varied={n: Range(range=r) for n, r in RANGES.items()}, fixed=FIXED)
    points = [FIXED | point for point in space.sample(40, seed=0)]
    values = np.array([run(job, point, {})["nonlinear_pk"] for point in points])
    output = next(output for output in job.outputs({}) if output.name == "nonlinear_pk")
    observable = Observable(**output.model_dump(include=set(Observable.model_fields)))
    z, nobody = observable.axes[1].values, np.zeros(len(points), dtype=bool)
    assert z[jumping_nodes(np.log(values))] == pytest.approx(9, abs=5)
    assert not jumping_nodes(np.log(values[..., z < 4])).any()

    def low_error(baseline):
        samples = Samples(observable, [], points, values, values, 1 + nobody, nobody, nobody)
        fit = PartFit(
            samples, Part(observable, observable, space, baseline), Method(model="polynomial")
        )
        return fit.regression.errors.reshape(values.shape)[..., z < 3].std()

    # These two baselines have the same numbers, but a linear spectrum is taken to have no jump.
    assert low_error(output.training.baseline) < low_error("cmb_linear_pk/1") / 3
