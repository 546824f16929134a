"""The CAMB job for the CMB: spectra, transfer function and background, in Planck's parameters."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from emuherd.acoustic import HIGHEST_H, LOWEST_H, PARAMETERS
from emuherd.jobs import axes
from emuherd.jobs.kind import JobKind, Output
from emuherd.observables import Axis
from emuherd.schema import Interval, Number

SPECTRA = ("tt", "ee", "bb", "te")  # In the order of CAMB's columns.
#: CAMB goes this much past `lmax`, so that spectra still overlap once their peaks are lined up.
_REACH = 1 + 1 / 15
_TENSOR_LMAX = 1500

#: CAMB's step control lets rounding differences between machines grow this far.
_PERTURBATIONS = 1e-3
_LENSING = 3e-3
_BACKGROUND = 1e-5
#: In a curved model, its integrals at single low multipoles differ by over 1% between builds.
_LOW_MULTIPOLES = (0, 200, 0.05)

#: Under CAMB's and Cobaya's names: a description and a unit.
DERIVED = {
    "H0": ("Expansion rate today", "km/s/Mpc"),
    "omegam": ("Matter's share of the critical density, with the massive neutrino", ""),
    "omega_de": ("Dark energy's share of the critical density", ""),
    "sigma8": ("Rms linear contrast of all matter today, in spheres of radius 8/h Mpc", ""),
    "age": ("Age of the universe", "Gyr"),
    "zrei": ("Redshift of half reionisation", ""),
    "YHe": ("Helium's share of the baryons' mass", ""),
    "Y_p": ("Helium's share of the nucleons", ""),
    "DH": ("Deuterium atoms for each of hydrogen", ""),
    "rdrag": ("Sound horizon at the drag epoch", "Mpc"),
    "zdrag": ("Redshift of the drag epoch", ""),
    "rstar": ("Sound horizon at last scattering", "Mpc"),
    "zstar": ("Redshift of last scattering", ""),
    "thetastar": ("100 times the angle of the sound horizon at last scattering", ""),
    "DAstar": ("Comoving angular diameter distance to last scattering", "Gpc"),
    "zeq": ("Redshift of equal matter and radiation", ""),
    "keq": ("Wavenumber that enters the horizon at equality", "1/Mpc"),
}

#: These have a baseline of their own name. The rest only gain extra inputs.
_MODELLED = (
    *("transfer", "hubble", "comoving_distance", "angular_diameter_distance"),
    *("luminosity_distance", "H0", "omegam", "omega_de", "sigma8", "fsigma8", "zrei"),
)

_Boost = Annotated[Number, Field(ge=1, le=3)]


class CmbJob(JobKind):
    revision = 1
    parameters = PARAMETERS
    meanings: ClassVar[Mapping[str, str]] = {"logA": "ln 1e10 As", "mnu": "eV"}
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

    lmax: Annotated[int, Field(strict=True, ge=300, le=5000)] = 3000
    tensors: Annotated[bool, Field(strict=True)] = False
    k: Interval = (0.001, 2.0)
    z: Interval = (0.0, 5.0)
    accuracy_boost: _Boost = 1.0
    l_accuracy_boost: _Boost = 1.0
    l_sample_boost: _Boost = 1.0
    lens_potential_accuracy: Annotated[Number, Field(ge=1, le=16)] = Field(
        default_factory=lambda given: max(4.0, (_REACH * given.get("lmax", 0) - 1500) / 500)
    )  # CAMB's own default.

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if self.k[0] < 5e-4 or self.k[1] > 20 or self.k[1] < 1.1 * self.k[0]:
            raise ValueError("k must lie from 0.0005 to 20, and span 10%")
        if self.z[0] < 0 or self.z[1] > 10 or self.z[1] < self.z[0] + 0.1:
            raise ValueError("z must span at least 0.1, from 0 up to 10")
        return self

    @property
    def reach(self) -> int:
        return round(_REACH * self.lmax)

    def requirements(self) -> Mapping[str, str]:
        return {**({} if self.tensors else {"r_needs_tensors_true": "r <= 0"}), **self.constraints}

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        k, z = axes.wavenumbers(*self.k), axes.redshifts(*self.z)
        transfer = "Contrast of all matter today over k^2, for unit primordial curvature"
        rows: list[tuple[str, str, str, tuple[Any, ...], float]] = [
            ("transfer", transfer, "Mpc^2", (k,), _PERTURBATIONS),
            ("fsigma8", "Growth rate times sigma8", "", (z,), _PERTURBATIONS),
            ("hubble", "Expansion rate", "km/s/Mpc", (z,), _BACKGROUND),
            ("comoving_distance", "Radial comoving distance", "Mpc", (z,), _BACKGROUND),
            ("angular_diameter_distance", "Angular diameter distance", "Mpc", (z,), _BACKGROUND),
            ("luminosity_distance", "Luminosity distance", "Mpc", (z,), _BACKGROUND),
            *((name, *about, (), _PERTURBATIONS) for name, about in DERIVED.items()),
        ]
        return self._spectra() + [
            Output(
                name=name,
                description=description,
                unit=unit,
                axes=grid,
                positive=not name.endswith(("distance", "omega_de", "zrei")),
                measure="absolute" if name == "omega_de" else "relative",
                tolerance=tolerance,
                baseline=f"cmb_{name}/1" if name in _MODELLED else "cmb_inputs/1",
            )
            for name, description, unit, grid, tolerance in rows
        ]

    def _spectra(self) -> list[Output]:
        every, spaced = axes.every_multipole(self.lmax), axes.multipoles(self.reach)
        short = axes.multipoles(min(_TENSOR_LMAX, self.reach))

        def output(name: str, description: str, ell: Axis, **rest: Any) -> Output:
            usual = {
                "unit": "uK^2",
                "positive": name[:2] != "te",
                "tolerance": _LENSING if name[:2] in ("bb", "pp") else _PERTURBATIONS,
                "rough": _LOW_MULTIPOLES,
            }
            return Output(name=name, description=description, axes=(ell,), **usual | rest)

        potential = "Lensing potential, [L (L + 1)]^2 C / 2 pi"
        outputs = [output("pp", potential, every, unit="", baseline="cmb_lensing/1")]
        for name in SPECTRA:
            what = f"{name.upper()} spectrum, ell (ell + 1) C / 2 pi"
            scalar, tensor = f"{name}_scalar", f"{name}_tensor"
            lensed = "cmb_b_modes/1" if name == "bb" else "cmb_peaks/1"
            outputs += [
                output(
                    name,
                    f"Lensed {what}",
                    every,
                    measure="cosmic",
                    baseline=lensed,
                    autos=("tt", "ee") if name == "te" else (),
                    parts=((scalar, None), (tensor, "r"))[: 1 + self.tensors],
                ),
                output(scalar, f"Lensed scalar {what}", spaced, baseline=lensed),
            ]
            if name != "bb":
                unlensed = f"Unlensed scalar {what}"
                outputs += [output(f"{name}_unlensed", unlensed, spaced, baseline="cmb_peaks/1")]
            if self.tensors:
                about = {"positive": False, "baseline": "cmb_tensors/1", "spiky_from": 50}
                outputs += [output(tensor, f"Tensor {what}, at r = 1", short, **about)]
        return outputs

    def cost(self) -> float:
        boosts = self.accuracy_boost**2 * self.l_accuracy_boost**0.6 * self.l_sample_boost**0.7
        size = (self.lmax / 3000 + self.lens_potential_accuracy / 4) / 2
        return (10 if self.tensors else 5) * size * boosts

    def memory(self) -> int:
        return round(300 + 400 * self.accuracy_boost**2 * self.l_sample_boost * self.lmax / 3000)

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return {"camb_settings": self.camb_arguments(fixed)}

    def camb_arguments(self, values: Mapping[str, float]) -> dict[str, Any]:
        """Keywords for `camb.set_params`: the settings, and whatever these values determine."""
        arguments: dict[str, Any] = {
            "lmax": self.reach,
            "lens_potential_accuracy": self.lens_potential_accuracy,
            "AccuracyBoost": self.accuracy_boost,
            "lAccuracyBoost": self.l_accuracy_boost,
            "lSampleBoost": self.l_sample_boost,
            "kmax": 1.25 * self.k[1],
            "TCMB": 2.7255,
            "nnu": 3.044,
            "num_massive_neutrinos": 1,
            "theta_H0_range": [100 * LOWEST_H, 100 * HIGHEST_H],
            "pivot_scalar": 0.05,
            "dark_energy_model": "fluid",
            "halofit_version": "mead2020",
            "bbn_predictor": "PRIMAT_Yp_DH_ErrorMC_2024.dat",
            "reionization_model": "TanhReionization",
            "deltazrei": 0.5,
        }
        if self.tensors:
            reach = min(_TENSOR_LMAX, self.reach)
            arguments |= {"nt": 0.0, "pivot_tensor": 0.05, "WantTensors": True}
            arguments |= {"max_l_tensor": reach, "max_eta_k_tensor": 2.0 * reach}
        arguments |= {name: values[name] for name in PARAMETERS if name in values}
        if "logA" in arguments:
            arguments["As"] = 1e-10 * math.exp(arguments.pop("logA"))
        if "theta_MC_100" in arguments:
            arguments["cosmomc_theta"] = arguments.pop("theta_MC_100") / 100
        return arguments
