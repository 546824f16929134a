"""The CAMB job for the CMB: spectra, transfer function and background, in Planck's parameters."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import AfterValidator, Field, JsonValue, StrictBool, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.baselines.cmb.expansion import HIGHEST_H, LOWEST_H, STRETCHED_ANGLES
from emuherd.jobs import axes
from emuherd.jobs.boltzmann import camb_options
from emuherd.jobs.boltzmann.cmb_outputs import (
    TENSOR_LMAX,
    ExtraOutput,
    angular_spectra,
    background,
    closed_model_spikes,
    curvature_glitches,
    extra_outputs,
    growth_outputs,
    impossible_spectra,
    matter_spectra,
)
from emuherd.jobs.boltzmann.distances import impossible_distances
from emuherd.jobs.boltzmann.extra_args import HIGHEST_K, HIGHEST_LMAX, checked_keywords
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.physics.constants import STANDARD_NNU
from emuherd.physics.names import CMB_PARAMETERS
from emuherd.schema import Interval, Number

#: CAMB runs to this times `lmax`, so that spectra still overlap once their peaks are lined up.
_LMAX_FACTOR = 1 + 1 / 15
#: CAMB's lensed spectra end about this far below its `max_l`.
_LEAST_MARGIN = 150
#: CAMB's lowest wavenumber in 1/Mpc; and the highest redshifts, of growth and of distances.
LOWEST_K, HIGHEST_Z, HIGHEST_DISTANCE_Z = 5e-5, 1200, 2000

FLUID_CONSTRAINTS = {"fluid_stays_on_one_side_of_minus_one": "phantom_crossing <= 0"}
#: In eV. Below it CAMB leaves the hierarchy for a single massive neutrino.
_MIN_MNU = {"normal": 0.059, "inverted": 0.1}
#: emuherd's name for a parameter, CAMB's name, and the conversion to CAMB's value.
_CONVERTED: tuple[tuple[str, str, Callable[[float], float]], ...] = (
    ("logA", "As", lambda value: 1e-10 * math.exp(value)),
    ("theta_MC_100", "cosmomc_theta", lambda value: value / 100),
    ("thetastar_100", "thetastar", lambda value: value / 100),
)

_Boost = Annotated[Number, Field(ge=0.5, le=4)]
_Pivot = Annotated[Number, Field(ge=1e-4, le=1)]


class CmbJob(JobKind):
    """The kind `cmb`. Most of its settings are CAMB's own, under the same names.

    Attributes
    ----------
    spectra, growth, matter
        Whether it gives the CMB's spectra; the transfer function, sigma8 and fsigma8; and the
        matter power spectra.
    k, z
        The ranges of those, in 1/Mpc. Distances go on to `distance_zmax`, if that is given.
    lensing
        Whether the CMB is lensed by the nonlinear potential, by the linear one, or not at all.
    inflation_consistency
        Whether the tensors' tilt follows from r, as by default in CAMB. Otherwise it is 0 or `nt`.
    extra_args
        Further keywords for CAMB. With `lmax` among them, CAMB runs to just that multipole, and
        the baselines don't line up the peaks.
    dark_energy_model
        By default a fluid, or PPF if the campaign has `wa`, which lets w cross -1.
    """

    revision = 1
    parameters = CMB_PARAMETERS
    optional: ClassVar[Mapping[str, str | None]] = dict.fromkeys(camb_options.MEANINGS) | {
        "H0": "theta_MC_100",
        "thetastar_100": "theta_MC_100",
        "zrei": "tau",
        "sigma8": "logA",
        "omnuh2": "mnu",
        "omnuh2_active": "mnu",
    }
    meanings: ClassVar[Mapping[str, str]] = camb_options.MEANINGS | {
        "logA": "ln 1e10 As",
        "mnu": "eV",
    }
    packages = ("camb",)
    constraints: ClassVar[Mapping[str, str]] = {
        "baryons": "ombh2 > 0",
        "ombh2_is_Omega_b_h2": "ombh2 <= 0.2",
        "cold_dark_matter": "omch2 > 0",
        "neutrino_mass": "mnu >= 0",
        "tensor_power": "r >= 0",
        "dark_energy": "w <= 0",
        "optical_depth": "tau >= 0",
        "not_too_closed": "horizon_angle_at_H0_100 < 3.14",
        "H0_at_least_30": "theta_MC_100 >= theta_at_H0_30",
        "H0_at_most_100": "theta_MC_100 <= theta_at_H0_100",
        "reionised_after_z_50": "tau <= 0.99 * tau_at_zrei_50",
    }

    lmax: Annotated[int, Field(strict=True, ge=10, le=HIGHEST_LMAX)] = 3000
    tensors: StrictBool = False
    k: Interval = (0.001, 2.0)
    z: Interval = (0.0, 5.0)
    accuracy_boost: _Boost = 1.0
    l_accuracy_boost: _Boost = 1.0
    l_sample_boost: Annotated[Number, Field(ge=0.5, le=50)] = 1.0
    lens_potential_accuracy: Annotated[Number, Field(ge=0, le=32)] = Field(
        default_factory=lambda settings: max(
            4.0, (_LMAX_FACTOR * settings.get("lmax", 0) - 1500) / 500
        )
    )  # CAMB's own default.
    matter: StrictBool = False
    num_massive_neutrinos: Annotated[int, Field(strict=True, ge=1, le=3)] = 1
    neutrino_hierarchy: Literal["degenerate", "normal", "inverted"] = "degenerate"
    dark_energy_model: Literal["fluid", "ppf"] | None = None
    halofit_version: Literal[
        "mead2020",
        "mead2020_feedback",
        "mead2016",
        "mead",
        "mead2015",
        "takahashi",
        "bird",
        "original",
        "peacock",
        "halomodel",
        "casarini",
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
    spectra: StrictBool = True
    growth: StrictBool = True
    lensing: Literal["nonlinear", "linear", "none"] = "nonlinear"
    inflation_consistency: StrictBool = False
    distance_zmax: Annotated[Number, Field(gt=0, le=HIGHEST_DISTANCE_Z)] | None = None
    extra_outputs: tuple[ExtraOutput, ...] = ()
    extra_args: Annotated[dict[str, JsonValue], AfterValidator(checked_keywords)] = {}

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.k[0] < LOWEST_K or self.k[1] > HIGHEST_K or self.k[1] < 1.1 * self.k[0]:
            raise ValueError(f"k must lie from {LOWEST_K:.5f} to {HIGHEST_K}, and span 10%")
        if self.z[0] < 0 or self.z[1] > HIGHEST_Z or self.z[1] < self.z[0] + 0.1:
            raise ValueError(f"z must span at least 0.1, from 0 up to {HIGHEST_Z}")
        if (self.distance_zmax or math.inf) < self.z[1]:
            raise ValueError("distance_zmax must be at least the highest z")
        if self.camb_lmax < self.lmax or (self.growth and self._kmax < self.k[1]):
            raise ValueError("lmax and kmax in extra_args must be at least the job's lmax and k")
        if self._extra("max_l", math.inf) < self.camb_lmax + _LEAST_MARGIN:
            raise ValueError(f"max_l must be at least {self.camb_lmax + _LEAST_MARGIN}")
        return self

    @model_validator(mode="after")
    def _check_settings_agree(self) -> Self:
        for name, reason in self.idle_parameters().items():
            if name in self.also:
                raise ValueError(f"{name} {reason}")
        if "meffsterile" in self.also and "nnu" not in self.also:
            raise ValueError("meffsterile needs nnu, above 3.044; add that under [parameters]")
        if (self.matter or "sigma8" in self.also) and not self.growth:
            raise ValueError("matter spectra, and sigma8 as a parameter, need growth = true")
        if not self.matter and any("_pk" in name for name in self.extra_outputs):
            raise ValueError("the spectra in extra_outputs need matter = true")
        if self.tensors and not self.spectra:
            raise ValueError("tensors need spectra = true")
        return self

    def idle_parameters(self) -> dict[str, str]:
        """Return the parameters that CAMB would ignore at these settings, each with the reason."""
        needs = camb_options.idle_at_settings(
            self.halofit_version, tensors=self.tensors, fluid=self.dark_energy == "fluid"
        )
        if self.inflation_consistency:
            needs |= dict.fromkeys(("nt", "ntrun"), "inflation_consistency = false")
        return {name: f"does nothing without {need}" for name, need in needs.items()}

    @property
    def dark_energy(self) -> str:
        return self.dark_energy_model or ("ppf" if "wa" in self.also else "fluid")

    @property
    def camb_lmax(self) -> int:
        """The multipole that CAMB runs to. With H0 as a parameter the peaks move further."""
        low, high = STRETCHED_ANGLES
        stretched = round((high / low if "H0" in self.also else _LMAX_FACTOR) * self.lmax)
        return int(self._extra("lmax", stretched))

    @property
    def _kmax(self) -> float:
        return self._extra("kmax", 1.25 * self.k[1])

    def _extra(self, name: str, default: float) -> float:
        return cast(float, self.extra_args.get(name, default))

    def requirements(self) -> Mapping[str, str]:
        constraints = {} if self.tensors else {"r_needs_tensors_true": "r <= 0"}
        constraints |= self.constraints
        if "H0" in self.also:
            del constraints["H0_at_least_30"], constraints["H0_at_most_100"]
            constraints["expansion"] = "H0 >= 1"
            if not self.spectra:  # It is CAMB's search for H0 and its spectra that fail there.
                del constraints["not_too_closed"]
        if "wa" in self.also:  # CAMB limits only w + wa, which is w at early times.
            del constraints["dark_energy"]
        if "zrei" in self.also:
            del constraints["optical_depth"], constraints["reionised_after_z_50"]
        if "wa" in self.also and self.dark_energy == "fluid":
            constraints |= FLUID_CONSTRAINTS
        if "meffsterile" in self.also:
            constraints["room_for_a_sterile_neutrino"] = f"nnu > {STANDARD_NNU}"
        if min_mnu := _MIN_MNU.get(self.neutrino_hierarchy):
            constraints["neutrino_mass"] = f"mnu >= {min_mnu}"
        if "mnu" not in self.takes:
            del constraints["neutrino_mass"]
        return constraints | camb_options.constraints_on(self.also)

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        k, z = axes.wavenumbers(*self.k), axes.redshifts(*self.z)
        outputs = []
        if self.spectra:
            outputs += angular_spectra(
                self.lmax,
                self.camb_lmax,
                self._tensor_lmax if self.tensors else 0,
                lensed=self.lensing != "none",
                stretched="lmax" not in self.extra_args and not self.inflation_consistency,
            )
        outputs += growth_outputs(k, z) if self.growth else []
        outputs += background(
            axes.redshifts(self.z[0], self.distance_zmax or self.z[1]), sigma8=self.growth
        )
        outputs += matter_spectra(k, z) if self.matter else []
        amplitude = ("As",) if "sigma8" in self.also else ()
        return outputs + extra_outputs(dict.fromkeys((*self.extra_outputs, *amplitude)), k, z)

    @property
    def _tensor_lmax(self) -> int:
        return min(int(self._extra("max_l_tensor", TENSOR_LMAX)), self.camb_lmax)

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
        if self.spectra:
            yield from impossible_spectra(arrays, outputs, point["r"])
        yield from impossible_distances(arrays, outputs["hubble"].axes[0].values)
        for name in ("YHe", "Y_p", "DH"):
            if arrays[name] >= 1:
                yield f"its {name} is not below 1"
        if arrays["zrei"] < 0:
            yield "its zrei is negative"

    def cost(self) -> float:
        finer = self.accuracy_boost**2 * self.l_accuracy_boost**0.6 * self._further_boosts
        matter = 0.1 * max(self._kmax - 2.5, 0) * (1 + self._extra("k_per_logint", 0) / 10)
        if not self.spectra:
            return (0.5 + matter) * finer if self.growth else 0.1
        lmax = (self.camb_lmax + self._extra("lens_output_margin", 200) - 200) / _LMAX_FACTOR
        lmax = max(lmax, self._extra("max_l", 0))
        lensing = max(self.lens_potential_accuracy, self._extra("max_eta_k", 0) / 18_000)
        size = (lmax / 3000 + lensing / 4) / 2 * self.l_sample_boost**0.7
        return ((10 if self.tensors else 5) * max(size, 0.1) + matter) * finer

    def memory(self) -> int:
        matter = 2 * max(self._kmax - 25, 0) * (1 + self._extra("k_per_logint", 0) / 50)
        if not self.spectra:
            return round(400 + matter)
        lmax = max(self.lmax, self._extra("lmax", 0)) + self._extra("lens_output_margin", 200) - 200
        lmax = max(lmax, self._extra("max_l", 0))
        size = self.accuracy_boost**2 * min(self.l_sample_boost, 10) * lmax / 3000
        return round(300 + matter + 400 * size * self._further_boosts)

    @property
    def _further_boosts(self) -> float:
        """About how many times as much work the boosts in `extra_args` make."""
        boosts = [self._extra(name, 1) for name in self.extra_args if name.endswith("oost")]
        return max(math.prod(boosts), 1) ** 0.5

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
        arguments |= self._switches()
        if self.tensors:
            lmax = self._tensor_lmax
            arguments |= {} if self.inflation_consistency else {"nt": 0.0}
            arguments |= {"pivot_tensor": self.pivot_tensor, "WantTensors": True}
            arguments |= {"max_l_tensor": lmax, "max_eta_k_tensor": 2.0 * lmax}
        if self.neutrino_hierarchy != "degenerate":
            arguments["neutrino_hierarchy"] = self.neutrino_hierarchy
        arguments |= self.extra_args | ({"mnu": None} if "omnuh2_active" in self.also else {})
        if not self.growth:  # CAMB computes the transfer function if it is given any of these.
            arguments = {k: v for k, v in arguments.items() if k != "kmax" or k in self.extra_args}
        takes = tuple(name for name in self.takes if name != "sigma8")  # CAMB has no such keyword.
        arguments = camb_options.with_parameters(arguments, takes, values)
        for name, camb_name, convert in _CONVERTED:
            if name in arguments:
                arguments[camb_name] = convert(arguments.pop(name))
        return arguments

    def _switches(self) -> dict[str, Any]:
        """CAMB's keywords for what to compute, where that isn't its default."""
        lensing = self.spectra and self.lensing == "nonlinear"
        kinds = {(False, False): "none", (False, True): "pk", (True, False): "lens"}
        switches: dict[str, Any] = {}
        if self.matter or not lensing or not self.lens_potential_accuracy:
            switches["NonLinear"] = f"NonLinear_{kinds.get((lensing, self.matter), 'both')}"
        if not self.spectra:
            return switches | {"WantCls": False, "Want_CMB": False}
        return switches | ({"DoLensing": False} if self.lensing == "none" else {})
