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
from emuherd_coordinator.starting.ranges import Extent

#: CAMB's names for the job's settings, where they differ.
_SETTINGS = {
    "AccuracyBoost": "accuracy_boost",
    "lAccuracyBoost": "l_accuracy_boost",
    "lSampleBoost": "l_sample_boost",
}
_SAME_SETTINGS = (
    *("lmax", "lens_potential_accuracy", "num_massive_neutrinos", "neutrino_hierarchy"),
    *("dark_energy_model", "halofit_version", "bbn_predictor", "pivot_scalar", "pivot_tensor"),
)
#: For those of LCDM's parameters that a file leaves out: CAMB's values, and Planck's tau.
_UNSTATED = {"ombh2": 0.022, "omch2": 0.12, "tau": 0.054, "logA": 2.995732274, "ns": 0.96}
_SPECTRA = ("tt", "te", "ee", "bb", "pp")
_OF_REDSHIFT = (
    *("hubble", "comoving_distance", "angular_diameter_distance", "luminosity_distance"),
    "fsigma8",
)
#: Polarisation at low multipoles changes its shape with tau.
_TAU_CUTS = (0.025, 0.045, 0.07, 0.1)
_POINTS_A_PARAMETER = 24


@dataclass
class Draft:
    source: str
    parameters: dict[str, Extent] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    #: Whether the CMB's spectra are wanted.
    spectra: bool = True
    likelihood: dict[str, Any] | None = None
    #: Sentences on what was changed, or left behind.
    remarks: list[str] = field(default_factory=list)

    def carry(self, name: str, value: Any) -> bool:
        """Take one of CAMB's settings, under its name in Python, if the job can."""
        key = _SETTINGS.get(name, name if name in _SAME_SETTINGS else "")
        try:
            CmbJob.model_validate({key: value})
        except ValidationError:
            return False
        self.settings[key] = value
        return True

    def complete(self) -> None:
        """Fill in what CAMB would, and what follows from the parameters."""
        replaced = {CmbJob.optional.get(name) for name in self.parameters}
        for name in CmbJob.parameters:
            if name not in self.parameters and name not in replaced:
                self.parameters[name] = value = (CAMB_DEFAULTS | _UNSTATED)[name]
                if name in _UNSTATED:
                    self.remarks.append(f"{name} is not given, so it is fixed at {value:.4g}.")
        if self.parameters["r"]:
            self.settings["tensors"] = True
        if not self.spectra:
            self.settings = {"lens_potential_accuracy": 1} | self.settings | {"lmax": 300}
        idle = CmbJob.model_validate(self.settings).idle_parameters()
        for name in [each for each in self.parameters if each in idle]:
            if isinstance(self.parameters.pop(name), tuple):
                self.remarks.append(f"{name} is left out, as it {idle[name]}.")

    @property
    def observables(self) -> list[str]:
        matter = MATTER if self.settings.get("matter") else ()
        names = [*(_SPECTRA if self.spectra else ()), *matter, *_OF_REDSHIFT, *DERIVED]
        return [name for name in names if name not in self.parameters]

    def text(self) -> str:
        document = tomlkit.document()
        for remark in self.remarks:
            document.add(tomlkit.comment(" ".join(remark.split())))
        size = _POINTS_A_PARAMETER * len(self._space.varied)
        tables = {
            "title": f"CAMB, from {self.source}"[:200],
            "parameters": self.parameters,
            "constraints": self._constraints(),
            "design": {"method": "sobol", "tiers": [size, 2 * size, 4 * size], "holdout": 30},
            "jobs": {"camb": {"kind": "cmb", **self.settings}},
            "training": {"model": "polynomial"},
            "observables": {name: self._choice(name) for name in self.observables},
            "likelihood": self.likelihood,
        }
        document.update({key: table for key, table in tables.items() if table})
        return tomlkit.dumps(document)

    @property
    def _space(self) -> ParameterSpace:
        given = self.parameters.items()
        return ParameterSpace(
            varied={name: Range(range=each) for name, each in given if isinstance(each, tuple)},
            fixed={name: each for name, each in given if not isinstance(each, tuple)},
        )

    def _constraints(self) -> dict[str, str]:
        """Those of the job that cut the box, so that the design spends no point beyond them."""
        space = self._space
        also = [name for name in CmbJob.optional if name in self.parameters]
        limits = dict(CmbJob.model_validate(self.settings | {"also": also}).requirements())
        if self.spectra and "H0" in also:
            low, high = STRETCHED_ANGLES
            limits["peaks_in_reach_low"] = f"theta_MC_100 >= {low}"
            limits["peaks_in_reach_high"] = f"theta_MC_100 <= {high}"
        return space.with_constraints(limits).binding_constraints()

    def _choice(self, name: str) -> Any:
        choice, tau = tomlkit.inline_table(), self.parameters.get("tau")
        cuts = [each for each in _TAU_CUTS if isinstance(tau, tuple) and tau[0] < each < tau[1]]
        if name in ("te", "ee") and cuts:
            choice["cuts"] = {"tau": cuts}
        return choice
