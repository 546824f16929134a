"""A campaign file for CAMB, from parameters and settings that were read elsewhere."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tomlkit
from pydantic import ValidationError

from emuherd.baselines.cmb.expansion import STRETCHED_ANGLES
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.jobs.boltzmann.cmb_outputs import DERIVED
from emuherd.jobs.boltzmann.extra_args import KEYWORDS
from emuherd.parameters import ParameterSpace, Range
from emuherd_coordinator.campaign.settings import AnalysisSettings
from emuherd_coordinator.starting.ranges import ValueOrRange, rounded

#: The job's names for CAMB's settings, where they differ.
RENAMED_SETTINGS = {
    "AccuracyBoost": "accuracy_boost",
    "lAccuracyBoost": "l_accuracy_boost",
    "lSampleBoost": "l_sample_boost",
}
_SAME_SETTINGS = (
    *("lmax", "lens_potential_accuracy", "num_massive_neutrinos", "neutrino_hierarchy"),
    *("dark_energy_model", "halofit_version", "bbn_predictor", "pivot_scalar", "pivot_tensor"),
)
#: For those of LCDM's parameters that a file leaves out: CAMB's values, and Planck's tau.
_LCDM_DEFAULTS = {"ombh2": 0.022, "omch2": 0.12, "tau": 0.054, "logA": 2.995732274, "ns": 0.96}
_USUAL = (
    *("tt", "te", "ee", "bb", "pp", "hubble", "comoving_distance", "angular_diameter_distance"),
    *("luminosity_distance", "fsigma8", *DERIVED),
)
_PROBES, _MOSTLY_FORBIDDEN = 50_000, 0.2
_TAU_CUTS = (0.025, 0.045, 0.07, 0.1)
#: The first tier has so many points for each parameter: in a box, and to start an analysis from.
_BOX_POINTS, _START_POINTS = 24, 2


@dataclass
class CampaignDraft:
    """A campaign for CAMB that a reader fills in, and then writes as campaign.toml.

    Attributes
    ----------
    source
        The name of the user's file.
    settings
        The job's settings, under the job's names.
    needed
        The observables to emulate beside the usual ones.
    follows_posterior
        Whether the ranges are only a start, from which the posterior of analysis.yaml is sought.
    notes
        Sentences on what was changed, or left behind.
    """

    source: str
    parameters: dict[str, ValueOrRange] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)
    follows_posterior: bool = False
    notes: list[str] = field(default_factory=list)

    def take_setting(self, name: str, value: Any) -> bool:
        """Take one of CAMB's settings, by its name in CAMB's Python. False if the job can't."""
        key = RENAMED_SETTINGS.get(name, name if name in _SAME_SETTINGS else "")
        if not key and name in KEYWORDS and KEYWORDS[name].takes(value):
            self.settings["extra_args"] = self.settings.get("extra_args", {}) | {name: value}
            return True
        try:
            CmbJob.model_validate({key: value})
        except ValidationError:
            return False
        self.settings[key] = value
        return True

    def fill_defaults(self, idle: Collection[str] = ()) -> None:
        """Fill in what CAMB would, and note that unless the parameter is `idle`."""
        replaced = {CmbJob.optional.get(name) for name in self.parameters}
        for name in CmbJob.parameters:
            if name not in self.parameters and name not in replaced:
                self.parameters[name] = value = (CAMB_DEFAULTS | _LCDM_DEFAULTS)[name]
                if name in _LCDM_DEFAULTS and name not in idle:
                    self.notes.append(f"{name} is not given, so it is fixed at {value:.4g}.")
        if self.parameters["r"]:
            self.settings["tensors"] = True
        ignored = CmbJob.model_validate(self.settings).idle_parameters()
        for name in list(self.parameters):
            if name in ignored and isinstance(self.parameters.pop(name), tuple):
                self.notes.append(f"{name} is left out, as it {ignored[name]}.")

    def narrow_to_physics(self) -> None:
        """Cut off the ends of ranges at which CAMB finds no model, if they are most of the box."""
        space = self._space.with_constraints(self._constraints())
        box = np.random.default_rng(0).random((_PROBES, len(space.varied)))
        with np.errstate(all="ignore"):
            allowed = space.from_unit(box[space.allows(box)])
        if 2 * len(space.varied) < len(next(iter(allowed.values()))) < _MOSTLY_FORBIDDEN * _PROBES:
            for name in space.varied:
                self.parameters[name] = (
                    rounded(allowed[name].min(), 6),
                    rounded(allowed[name].max(), 6),
                )

    @property
    def job(self) -> CmbJob:
        """The job as it is drafted so far."""
        also = [name for name in CmbJob.optional if name in self.parameters]
        return CmbJob.model_validate(self.settings | {"also": also})

    @property
    def observables(self) -> list[str]:
        """The names of all that the campaign will emulate."""
        job = self.job
        given = {output.name for output in job.outputs({})} - self.parameters.keys()
        usual = [name for name in _USUAL if job.spectra or name != "zrei"]
        return [name for name in dict.fromkeys([*usual, *self.needed]) if name in given]

    def to_toml(self) -> str:
        """The text of campaign.toml, with the notes as comments at its top."""
        document = tomlkit.document()
        for note in self.notes:
            document.add(tomlkit.comment(" ".join(note.split())))
        count = len(self._space.varied)
        design: dict[str, Any] = {
            "tiers": [n * _BOX_POINTS * count for n in (1, 2, 4)],
            "holdout": 30,
        }
        training: dict[str, Any] = {"model": "polynomial"}
        if self.follows_posterior:  # A server mustn't train on a search that is still under way.
            design, training["automatic"] = {"tiers": [_START_POINTS * (count + 2)]}, False
        tables = {
            "title": f"CAMB, from {self.source}"[:200],
            "parameters": self.parameters,
            "constraints": self._constraints(),
            "design": {"method": "sobol", **design},
            "jobs": {"camb": {"kind": "cmb", **self.settings}},
            "training": training,
            "observables": {name: self._options(name) for name in self.observables},
            "analysis": self.follows_posterior and AnalysisSettings().model_dump(),
        }
        document.update({key: table for key, table in tables.items() if table})
        return tomlkit.dumps(document)

    @property
    def _space(self) -> ParameterSpace:
        given = self.parameters.items()
        return ParameterSpace(
            varied={name: Range(range=ends) for name, ends in given if isinstance(ends, tuple)},
            fixed={name: value for name, value in given if not isinstance(value, tuple)},
        )

    def _constraints(self) -> dict[str, str]:
        """The job's constraints that cut the box, so that the design spends no point beyond."""
        job = self.job
        limits = dict(job.requirements())
        if job.spectra and "H0" in job.also and "lmax" not in job.extra_args:
            low, high = STRETCHED_ANGLES
            limits["peaks_in_reach_low"] = f"theta_MC_100 >= {low}"
            limits["peaks_in_reach_high"] = f"theta_MC_100 <= {high}"
        return self._space.with_constraints(limits).binding_constraints()

    def _options(self, name: str) -> Any:
        """An observable's options. Polarisation changes shape with tau, so its fit is split."""
        options, tau = tomlkit.inline_table(), self.parameters.get("tau")
        cuts = [cut for cut in _TAU_CUTS if isinstance(tau, tuple) and tau[0] < cut < tau[1]]
        if name in ("te", "ee") and cuts:
            options["cuts"] = {"tau": cuts}
        takahashi = self.settings.get("halofit_version") in ("takahashi", "casarini")
        if name.startswith("nonlinear_pk") and takahashi and self.parameters["omk"] == 0:
            options["baseline"] = "cmb_nonlinear_pk/4"  # It is that formula, for flat models.
        return options
