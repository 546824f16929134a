"""The posterior of a campaign's analysis, from any emulator or from a point's computed results."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np

from emuherd import Emulator
from emuherd.arrays import Array, Arrays
from emuherd.cobaya.names import CMB_ALIASES
from emuherd.errors import InputError, OutsideError
from emuherd.parameters import Point
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.inference import priors
from emuherd_coordinator.inference.cobaya_calls import (
    THEORY,
    calling_cobaya,
    emulator_theory,
    open_model,
    try_sample,
)
from emuherd_coordinator.inference.replay import Replay


class Posterior:
    """An analysis's model, which checks on opening that the campaign has all that it needs.

    A *sample* holds the values of Cobaya's sampled parameters, whose entries are in `sampled`.

    Attributes
    ----------
    ranges, start_ranges
        For each of those, its lowest and highest value: under its prior, and around its `ref`.
    derived
        The names of the derived parameters that are no chi^2.
    digest
        It changes with the priors, the likelihoods and the theories.
    last_error
        The words of the last error by which a likelihood rejected a sample, if any.
    """

    def __init__(self, info: Mapping[str, Any], campaign: Campaign) -> None:
        theories = dict(info.get("theory") or {})
        if not isinstance(theories.get(THEORY), Mapping):
            raise InputError(f"The analysis has no {THEORY} under 'theory'; put that back.")
        replay, job = Replay(campaign), next(iter(campaign.targets.values())).best_job
        replay.provenance = campaign.jobs[job].job.spec.provenance(campaign.space.fixed)
        theories[THEORY] = theories[THEORY] | {"emulator": lambda: replay}
        # As in a chain, a likelihood that fails at a point only rejects it.
        self._model = open_model({**info, "theory": theories}, stop_at_error=False)
        theory = emulator_theory(self._model)
        assert theory is not None
        self._theory, parameters = theory, self._model.parameterization
        self.sampled = parameters.sampled_params_info()
        self.derived = [name for name in parameters.derived_params() if not name.startswith("chi2")]
        self.last_error = ""
        self.ranges = priors.prior_ranges(self._model)
        self.start_ranges = priors.start_ranges(self._model)
        theories[THEORY]["emulator"] = None
        self.digest = _digest({**info, "theory": theories}, self.sampled)

    def limits(self) -> dict[str, tuple[float, float]]:
        """How far the priors let each of CAMB's inputs go, by the campaign's names."""
        names = [
            name
            for name in self._theory.input_params
            if name not in self._model.parameterization.constant_params()
        ]
        limits = {}
        for name, values in priors.input_values(self._model, self.ranges, names).items():
            own, convert = CMB_ALIASES.get(name, (name, float))
            limits[own] = float(convert(np.nanmin(values))), float(convert(np.nanmax(values)))
        return limits

    def serve(self, emulator: Emulator) -> None:
        """Take predictions from this emulator."""
        self._theory.serve(emulator)

    def point(self, sample: Array) -> Point | None:
        """The campaign's point at a sample, or None if the emulator doesn't answer there."""
        try:
            return dict(self._theory.point_at(self._model.parameterization.to_input(sample)))
        except OutsideError:
            return None

    def log_posterior(self, sample: Array) -> float:
        """The emulated log-posterior, which is minus infinity where it has no value."""
        value, error = try_sample(self._model, sample)
        self.last_error = error or self.last_error
        return value

    def with_derived(self, sample: Array) -> Array:
        """The log-posterior, and then each parameter in `derived`."""
        with calling_cobaya(), np.errstate(all="ignore"):  # A rough fit may overflow far out.
            found = self._model.logposterior(sample, as_dict=True, cached=False)
        if not np.isfinite(found["logpost"]):
            return np.full(1 + len(self.derived), np.nan)
        return np.array([found["logpost"], *(found["derived"][name] for name in self.derived)])

    def computed(self, campaign: Campaign, sample: Array, arrays: Arrays) -> Array:
        """As `with_derived`, from a point's computed `arrays`, by their observables' names."""
        replay = Replay(campaign)
        replay.arrays = arrays
        self._theory.serve(replay)
        return self.with_derived(sample)


def _digest(info: Mapping[str, Any], sampled: Mapping[str, Mapping[str, Any]]) -> str:
    params = dict(info.get("params") or {})
    params |= {name: spec["prior"] for name, spec in sampled.items()}
    blocks = [params, list(sampled), *(info.get(key) for key in ("likelihood", "prior", "theory"))]
    return sha256(json.dumps(blocks, sort_keys=True, default=str).encode()).hexdigest()
