"""A campaign's log-likelihood, at fixed nuisance parameters: from an emulator, or from results."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from emuherd import Emulator
from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError, suggest
from emuherd.observables import Observable
from emuherd.parameters import Point
from emuherd_coordinator.inference.cobaya_calls import THEORY, open_model
from emuherd_coordinator.inference.replay import Replay
from emuherd_coordinator.storage.folder import Folder


class CampaignLikelihood:
    """The log-likelihood under campaign.toml's [likelihood], with its Gaussian priors added.

    Without an `emulator`, only `computed` can be called. `trimmed` is as for `Replay`.
    """

    def __init__(
        self, folder: Folder, emulator: Emulator | None = None, trimmed: Iterable[Observable] = ()
    ) -> None:
        campaign = folder.campaign
        if campaign.settings.likelihood is None:
            raise InputError("campaign.toml has no [likelihood]; the template 'planck' shows one.")
        self.settings, self._varied = campaign.settings.likelihood, list(campaign.space.varied)
        self._replay = Replay(campaign, trimmed)
        self._emulator = emulator
        info: dict[str, Any] = {
            "theory": {THEORY: {"emulator": lambda: self._replay}},
            "likelihood": self.settings.use,
            "params": {name: {"prior": [-1e30, 1e30]} for name in self._varied}
            | campaign.space.fixed,
        }
        if self.settings.packages_path:
            info["packages_path"] = str(folder.path / self.settings.packages_path)
        self._model = open_model(info)
        self._theory = self._model.theory[THEORY]
        sampled = self._model.parameterization.sampled_params_info()
        self.nuisance = self._fix_nuisance(
            {n: sampled[n] for n in sampled if n not in self._varied}
        )

    def emulated(self, points: Arrays) -> Array:
        """The log-likelihood at a batch of points, which is minus infinity outside the emulator.

        Cobaya's likelihoods take one point at a time, so only the region is tested in a batch.
        """
        assert self._emulator is not None
        self._theory.serve(self._emulator)
        inside = self._emulator.contains(points)
        loglikes = np.full(len(inside), -np.inf)
        for row in np.flatnonzero(inside):
            loglikes[row] = self._loglike({name: points[name].item(row) for name in points})
        return loglikes

    def computed(self, point: Point, arrays: Arrays) -> float:
        """The log-likelihood from a point's computed `arrays`, by their observables' names."""
        self._theory.serve(self._replay)
        self._replay.arrays = arrays
        return self._loglike(point)

    def record(self) -> dict[str, Any]:
        """The likelihood's settings for an emulator's provenance, without this machine's paths."""
        use = {
            name: {key: value for key, value in options.items() if key != "path"}
            for name, options in self.settings.use.items()
        }
        priors = self.settings.model_dump(include={"priors"})
        return {"use": use, **priors, "nuisance": self.nuisance}

    def _loglike(self, point: Point) -> float:
        values = {name: point[name] for name in self._varied} | self.nuisance
        priors = self.settings.priors.items()
        penalty = sum(((point[name] - prior.mean) / prior.std) ** 2 / 2 for name, prior in priors)
        return float(self._model.loglike(values, return_derived=False, cached=False)) - penalty

    def _fix_nuisance(self, sampled: Mapping[str, Mapping[str, Any]]) -> Point:
        """Each nuisance parameter at the campaign's value, or else at its likelihood's centre."""
        if name := min(self.settings.nuisance.keys() - sampled.keys(), default=None):
            way_out = suggest(name, sampled) if sampled else "remove it."
            raise InputError(f"No likelihood has the nuisance parameter '{name}'; {way_out}")
        values = {}
        for name, info in sampled.items():
            centre = self.settings.nuisance.get(name, info.get("ref", info["prior"]))
            centre = centre.get("loc") if isinstance(centre, Mapping) else centre
            if not isinstance(centre, int | float):
                raise InputError(f"Give {name} a value under likelihood.nuisance in campaign.toml.")
            values[name] = float(centre)
        return values
