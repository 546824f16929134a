"""The CAMB job for the CMB: spectra, transfer function and background, in Planck's parameters."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, StrictBool, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.baselines.cmb.expansion import HIGHEST_H, LOWEST_H, STRETCHED_ANGLES
from emuherd.jobs import axes
from emuherd.jobs.boltzmann import camb_options
from emuherd.jobs.boltzmann.cmb_outputs import (
    TENSOR_LMAX,
    angular_spectra,
    closed_model_spikes,
    curvature_glitches,
    impossible_spectra,
    matter_and_background,
)
from emuherd.jobs.boltzmann.distances import impossible_distances
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.physics.constants import STANDARD_NNU
from emuherd.physics.names import CMB_PARAMETERS
from emuherd.schema import Interval, Number

#: CAMB runs to this times `lmax`, so that spectra still overlap once their peaks are lined up.
_LMAX_FACTOR = 1 + 1 / 15
HIGHEST_LMAX = 5000

#: In eV. Below it CAMB leaves the hierarchy for a single massive neutrino.
_MIN_MNU = {"normal": 0.059, "inverted": 0.1}
#: The versions of HMcode in which each of its parameters does something.
_HMCODE_VERSIONS = {
    "HMCode_logT_AGN": ("mead2020_feedback",),
    **dict.fromkeys(("HMCode_A_baryon", "HMCode_eta_baryon"), ("mead2016", "mead", "mead2015")),
}
#: emuherd's name for a parameter, CAMB's name, and the conversion to CAMB's value.
_CONVERTED: tuple[tuple[str, str, Callable[[float], float]], ...] = (
    ("logA", "As", lambda value: 1e-10 * math.exp(value)),
    ("theta_MC_100", "cosmomc_theta", lambda value: value / 100),
    ("thetastar_100", "thetastar", lambda value: value / 100),
)

_Boost = Annotated[Number, Field(ge=1, le=3)]
_Pivot = Annotated[Number, Field(ge=1e-4, le=1)]


class CmbJob(JobKind):
    """The kind `cmb`. Most of its settings are CAMB's own, under the same names.

    Attributes
    ----------
    k, z
        The ranges of the transfer function, in 1/Mpc, and of the background.
    matter
        Whether it also gives the matter power spectra, over those ranges.
    dark_energy_model
        By default a fluid, or PPF if the campaign has `wa`, which lets w cross -1.
    """

    revision = 1
    parameters = CMB_PARAMETERS
    optional: ClassVar[Mapping[str, str | None]] = dict.fromkeys(camb_options.MEANINGS) | {
        "H0": "theta_MC_100",
        "thetastar_100": "theta_MC_100",
        "zrei": "tau",
    }
    meanings: ClassVar[Mapping[str, str]] = camb_options.MEANINGS | {
        "logA": "ln 1e10 As",
        "mnu": "eV",
    }
    packages = ("camb",)
    constraints: ClassVar[Mapping[str, str]] = {
        "baryons": "ombh2 >= 0.005",  # Where CAMB's helium table begins and ends.
        "ombh2_is_Omega_b_h2": "ombh2 <= 0.04",
        "cold_dark_matter": "omch2 > 0",
        "neutrino_mass": "mnu >= 0",
        "tensor_power": "r >= 0",
        "dark_energy": "w < 0",
        "optical_depth": "tau >= 0",
        "not_too_closed": "horizon_angle_at_H0_100 < 3.14",
        "H0_at_least_30": "theta_MC_100 >= theta_at_H0_30",
        "H0_at_most_100": "theta_MC_100 <= theta_at_H0_100",
        "reionised_after_z_50": "tau <= 0.99 * tau_at_zrei_50",
    }

    lmax: Annotated[int, Field(strict=True, ge=300, le=HIGHEST_LMAX)] = 3000
    tensors: StrictBool = False
    k: Interval = (0.001, 2.0)
    z: Interval = (0.0, 5.0)
    accuracy_boost: _Boost = 1.0
    l_accuracy_boost: _Boost = 1.0
    l_sample_boost: _Boost = 1.0
    lens_potential_accuracy: Annotated[Number, Field(ge=1, le=16)] = Field(
        default_factory=lambda settings: max(
            4.0, (_LMAX_FACTOR * settings.get("lmax", 0) - 1500) / 500
        )
    )  # CAMB's own default.
    matter: StrictBool = False
    num_massive_neutrinos: Annotated[int, Field(strict=True, ge=1, le=3)] = 1
    neutrino_hierarchy: Literal["degenerate", "normal", "inverted"] = "degenerate"
    dark_energy_model: Literal["fluid", "ppf"] | None = None
    halofit_version: Literal[
        "mead2020", "mead2020_feedback", "mead2016", "mead", "mead2015", "takahashi", "bird"
    ] = "mead2020"
    bbn_predictor: Literal[
        "PRIMAT_Yp_DH_ErrorMC_2024.dat",
        "PRIMAT_Yp_DH_ErrorMC_2021.dat",
        "PRIMAT_Yp_DH_Error.dat",
        "PArthENoPE_880.2_standard.dat",
        "PArthENoPE_880.2_marcucci.dat",
    ] = "PRIMAT_Yp_DH_ErrorMC_2024.dat"
    pivot_scalar: _Pivot = 0.05
    pivot_tensor: _Pivot = 0.05

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.k[0] < 5e-4 or self.k[1] > 20 or self.k[1] < 1.1 * self.k[0]:
            raise ValueError("k must lie from 0.0005 to 20, and span 10%")
        if self.z[0] < 0 or self.z[1] > 10 or self.z[1] < self.z[0] + 0.1:
            raise ValueError("z must span at least 0.1, from 0 up to 10")
        return self

    @model_validator(mode="after")
    def _check_parameters_have_effect(self) -> Self:
        for name, reason in self.idle_parameters().items():
            if name in self.also:
                raise ValueError(f"{name} {reason}")
        if "meffsterile" in self.also and "nnu" not in self.also:
            raise ValueError("meffsterile needs nnu, above 3.044; add that under [parameters]")
        return self

    def idle_parameters(self) -> dict[str, str]:
        """Return the parameters that CAMB would ignore at these settings, each with the reason."""
        needs = {
            name: f'halofit_version = "{versions[0]}"'
            for name, versions in _HMCODE_VERSIONS.items()
            if self.halofit_version not in versions
        }
        needs |= {} if self.tensors else dict.fromkeys(("nt", "ntrun"), "tensors = true")
        needs |= {} if self.dark_energy == "fluid" else {"cs2": 'dark_energy_model = "fluid"'}
        return {name: f"does nothing without {need}" for name, need in needs.items()}

    @property
    def dark_energy(self) -> str:
        return self.dark_energy_model or ("ppf" if "wa" in self.also else "fluid")

    @property
    def camb_lmax(self) -> int:
        """The multipole that CAMB runs to. With H0 as a parameter the peaks move further."""
        low, high = STRETCHED_ANGLES
        return round((high / low if "H0" in self.also else _LMAX_FACTOR) * self.lmax)

    def requirements(self) -> Mapping[str, str]:
        constraints = {} if self.tensors else {"r_needs_tensors_true": "r <= 0"}
        constraints |= self.constraints
        if "H0" in self.also:
            constraints |= {"H0_at_least_30": "H0 >= 30", "H0_at_most_100": "H0 <= 100"}
        if "zrei" in self.also:
            del constraints["optical_depth"], constraints["reionised_after_z_50"]
        if "wa" in self.also and self.dark_energy == "fluid":  # Its w can't cross -1.
            constraints |= {"fluid_today": "w >= -1", "fluid_early": "w + wa >= -1"}
        if "meffsterile" in self.also:
            constraints["room_for_a_sterile_neutrino"] = f"nnu > {STANDARD_NNU}"
        if min_mnu := _MIN_MNU.get(self.neutrino_hierarchy):
            constraints["neutrino_mass"] = f"mnu >= {min_mnu}"
        return constraints | camb_options.constraints_on(self.also)

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        k, z = axes.wavenumbers(*self.k), axes.redshifts(*self.z)
        outputs = angular_spectra(self.lmax, self.camb_lmax, tensors=self.tensors)
        outputs += matter_and_background(k, z, spectra=self.matter)
        if "zrei" in self.also:  # Baselines take tau.
            return [_without_baseline(output) for output in outputs]
        return outputs

    def output_at(self, output: Output, point: Values) -> Output:
        if [axis.name for axis in output.axes] != ["ell"]:
            return output
        rules = ReplicaRules(
            glitches=curvature_glitches(point["omk"]),
            rare_glitches=closed_model_spikes(output.name, point["omk"]),
        )
        return output.model_copy(update={"replicas": rules})

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        yield from impossible_spectra(arrays, outputs, point["r"])
        yield from impossible_distances(arrays, outputs["hubble"].axes[0].values)
        for name in ("YHe", "Y_p", "DH"):
            if arrays[name] >= 1:
                yield f"its {name} is not below 1"
        if arrays["zrei"] < 0:
            yield "its zrei is negative"

    def cost(self) -> float:
        boosts = self.accuracy_boost**2 * self.l_accuracy_boost**0.6 * self.l_sample_boost**0.7
        stretch = self.camb_lmax / round(_LMAX_FACTOR * self.lmax)
        size = (stretch * self.lmax / 3000 + self.lens_potential_accuracy / 4) / 2
        return (10 if self.tensors else 5) * size * boosts

    def memory(self) -> int:
        return round(300 + 400 * self.accuracy_boost**2 * self.l_sample_boost * self.lmax / 3000)

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return {"camb_settings": self.camb_arguments(fixed)}

    def camb_arguments(self, values: Mapping[str, float]) -> dict[str, Any]:
        """Return keywords for `camb.set_params`: the settings, and what these values determine."""
        arguments: dict[str, Any] = {
            "lmax": self.camb_lmax,
            "lens_potential_accuracy": self.lens_potential_accuracy,
            "AccuracyBoost": self.accuracy_boost,
            "lAccuracyBoost": self.l_accuracy_boost,
            "lSampleBoost": self.l_sample_boost,
            "kmax": 1.25 * self.k[1],
            "TCMB": 2.7255,
            "nnu": STANDARD_NNU,
            "num_massive_neutrinos": self.num_massive_neutrinos,
            "theta_H0_range": [100 * LOWEST_H, 100 * HIGHEST_H],
            "pivot_scalar": self.pivot_scalar,
            "dark_energy_model": self.dark_energy,
            "halofit_version": self.halofit_version,
            "bbn_predictor": self.bbn_predictor,
            "reionization_model": "TanhReionization",
            "deltazrei": 0.5,
        }
        if self.tensors:
            lmax = min(TENSOR_LMAX, self.camb_lmax)
            arguments |= {"nt": 0.0, "pivot_tensor": self.pivot_tensor, "WantTensors": True}
            arguments |= {"max_l_tensor": lmax, "max_eta_k_tensor": 2.0 * lmax}
        if self.neutrino_hierarchy != "degenerate":
            arguments["neutrino_hierarchy"] = self.neutrino_hierarchy
        arguments = camb_options.with_parameters(arguments, self.takes, values)
        for name, camb_name, convert in _CONVERTED:
            if name in arguments:
                arguments[camb_name] = convert(arguments.pop(name))
        return arguments


def _without_baseline(output: Output) -> Output:
    hints = output.training.model_copy(update={"baseline": "none"})
    return output.model_copy(update={"training": hints})
