"""A Cobaya likelihood of the toy's derived values, with a peak that can be worked out by hand."""

import numpy as np
import toy_jobs
from cobaya.likelihood import Likelihood

PEAK = {"a": 0.55, "b": 0.6}
_TOTAL = toy_jobs.curve(**PEAK).sum()


def loglike(total, offset, gain=1.0):
    return -(((gain * total - _TOTAL) / 0.1) ** 2 + ((offset - 4.95) / 0.02) ** 2) / 2


def true_loglike(a, b):
    return loglike(np.sum(toy_jobs.curve(a, b)), a - b + 5)


class Toy(Likelihood):
    params = {"gain": {"prior": {"dist": "norm", "loc": 1, "scale": 0.001}, "proposal": 0.001}}

    def get_requirements(self):
        return {"total": None, "offset": None}

    def logp(self, gain, **_):
        return loglike(*self.provider.get_param(["total", "offset"]), gain)
