"""A campaign file for CAMB, from parameters and settings that were read elsewhere."""

from dataclasses import dataclass, field
from typing import Any

import tomlkit
from pydantic import ValidationError

from emuherd.baselines.cmb.expansion import STRETCHED_ANGLES
from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.jobs.boltzmann.cmb_outputs import DERIVED, MATTER
from emuherd.parameters import ParameterSpace, Range
from emuherd_coordinator.starting.ranges import ValueOrRange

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
_SPECTRA = ("tt", "te", "ee", "bb", "pp")
_DISTANCES = ("comoving_distance", "angular_diameter_distance", "luminosity_distance")
_TAU_CUTS = (0.025, 0.045, 0.07, 0.1)
_POINTS_PER_PARAMETER = 24


@dataclass
class CampaignDraft:
    """A campaign for CAMB that a reader fills in, and then writes as campaign.toml.

    Attributes
    ----------
    source
        The name of the user's file.
    settings
        The job's settings, under the job's names.
    spectra
        Whether the CMB's spectra are wanted.
    likelihood
        The table [likelihood], if there is to be one.
    notes
        Sentences on what was changed, or left behind.
    """

    source: str
    parameters: dict[str, ValueOrRange] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    spectra: bool = True
    likelihood: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)

    def take_setting(self, name: str, value: Any) -> bool:
        """Take one of CAMB's settings, by its name in CAMB's Python. False if the job can't."""
        key = RENAMED_SETTINGS.get(name, name if name in _SAME_SETTINGS else "")
        try:
            CmbJob.model_validate({key: value})
        except ValidationError:
            return False
        self.settings[key] = value
        return True

    def fill_defaults(self) -> None:
        """Fill in what CAMB would, and what follows from the parameters."""
        replaced = {CmbJob.optional.get(name) for name in self.parameters}
        for name in CmbJob.parameters:
            if name not in self.parameters and name not in replaced:
                self.parameters[name] = value = (CAMB_DEFAULTS | _LCDM_DEFAULTS)[name]
                if name in _LCDM_DEFAULTS:
                    self.notes.append(f"{name} is not given, so it is fixed at {value:.4g}.")
        if self.parameters["r"]:
            self.settings["tensors"] = True
        if not self.spectra:
            self.settings = {"lens_potential_accuracy": 1} | self.settings | {"lmax": 300}
        idle = CmbJob.model_validate(self.settings).idle_parameters()
        for name in list(self.parameters):
            if name in idle and isinstance(self.parameters.pop(name), tuple):
                self.notes.append(f"{name} is left out, as it {idle[name]}.")

    @property
    def observables(self) -> list[str]:
        """The names of all that the campaign will emulate."""
        matter = MATTER if self.settings.get("matter") else ()
        spectra = _SPECTRA if self.spectra else ()
        names = [*spectra, *matter, "hubble", *_DISTANCES, "fsigma8", *DERIVED]
        return [name for name in names if name not in self.parameters]

    def to_toml(self) -> str:
        """The text of campaign.toml, with the notes as comments at its top."""
        document = tomlkit.document()
        for note in self.notes:
            document.add(tomlkit.comment(" ".join(note.split())))
        size = _POINTS_PER_PARAMETER * len(self._space.varied)
        tables = {
            "title": f"CAMB, from {self.source}"[:200],
            "parameters": self.parameters,
            "constraints": self._constraints(),
            "design": {"method": "sobol", "tiers": [size, 2 * size, 4 * size], "holdout": 30},
            "jobs": {"camb": {"kind": "cmb", **self.settings}},
            "training": {"model": "polynomial"},
            "observables": {name: self._options(name) for name in self.observables},
            "likelihood": self.likelihood,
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
        also = [name for name in CmbJob.optional if name in self.parameters]
        limits = dict(CmbJob.model_validate(self.settings | {"also": also}).requirements())
        if self.spectra and "H0" in also:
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
        return options
