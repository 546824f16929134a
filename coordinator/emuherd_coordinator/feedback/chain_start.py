"""Let a campaign's analysis.yaml start its chain where the search has found the posterior."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.files import write_atomically
from emuherd_coordinator.inference.cobaya_calls import read_yaml, yaml_text
from emuherd_coordinator.storage.relocation import ANALYSIS_FILE

#: A chain starts this many standard deviations around one sample, so that parallel ones differ.
_START_WIDTH = 0.05


def start_in_posterior(folder: Path, sampled: Mapping[str, Any], samples: Array) -> None:
    """Set each `ref`, which may lie outside the trained region, and a Metropolis `covmat`.

    `sampled` has the entry of each sampled parameter, with those that likelihoods declare.
    """
    info = read_yaml(folder / ANALYSIS_FILE)
    covariance = np.atleast_2d(np.cov(samples.T))
    stds, params = np.sqrt(covariance.diagonal()), info.setdefault("params", {})
    central = samples[(((samples - samples.mean(axis=0)) / stds) ** 2).sum(axis=1).argmin()]
    for name, centre, width in zip(
        sampled, central.tolist(), (_START_WIDTH * stds).tolist(), strict=True
    ):
        params[name] = sampled[name] | {"ref": {"dist": "norm", "loc": centre, "scale": width}}
    if "mcmc" in (sampler := info.get("sampler") or {}):
        start = {"covmat": as_cobaya_takes(covariance).tolist(), "covmat_params": list(sampled)}
        sampler["mcmc"] = (sampler["mcmc"] or {}) | start
    write_atomically(folder / ANALYSIS_FILE, yaml_text(info).encode())


def as_cobaya_takes(covariance: Array) -> Array:
    """The covariance, less the correlations of parameters so small that Cobaya would refuse it.

    Cobaya wants its eigenvalues positive, and loses the least in rounding if `As` is sampled.
    """
    taken = covariance.copy()
    for index in covariance.diagonal().argsort():
        if (np.linalg.eigvals(taken) > 0).all():
            break
        taken[index] = taken[:, index] = 0
        taken[index, index] = covariance[index, index]
    return taken
