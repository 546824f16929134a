"""The CAMB job: linear matter spectra and the background, in Mira-Titan's conventions."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from emuherd.arrays import Arrays, Values
from emuherd.jobs import axes
from emuherd.jobs.boltzmann import camb_options
from emuherd.jobs.boltzmann.camb_options import BACKGROUND_RTOL, LINEAR_RTOL
from emuherd.jobs.boltzmann.distances import impossible_distances
from emuherd.jobs.kind import JobKind
from emuherd.jobs.outputs import Output, TrainingHints
from emuherd.observables import Axis
from emuherd.physics.constants import STANDARD_NNU
from emuherd.physics.names import MATTER_PARAMETERS
from emuherd.schema import Interval, Number

#: Analyses integrate the spectrum from here to `kmax`, in 1/Mpc.
LOWEST_K = 2e-4
_HIGHEST_Z = 50

_BASELINES = {"wide_pk_cb": "linear_pk_cb/1", "fsigma8": "fsigma8/2"}
_CAMB_NAMES = {"omega_b": "ombh2", "omega_nu": "omnuh2_active", "ns": "ns", "w0": "w", "wa": "wa"}


class CambJob(JobKind):
    """The kind `camb`. Its spectra cover `k` and `z`, and CAMB goes on to `kmax`, in 1/Mpc."""

    revision = 1
    parameters = MATTER_PARAMETERS
    optional: ClassVar[Mapping[str, str | None]] = dict.fromkeys(
        ("nnu", "YHe", "TCMB", "nrun", "nrunrun", "omk", "cs2")
    )
    meanings: ClassVar[Mapping[str, str]] = {
        **camb_options.MEANINGS,
        "omega_m": "Ωm h²",
        "omega_b": "Ωb h²",
        "omega_nu": "Ων h²",
    }
    packages = ("camb",)
    constraints: ClassVar[Mapping[str, str]] = {
        "cold_dark_matter": "omega_m - omega_b - omega_nu > 0",
        "no_early_dark_energy_era": "w0 + wa <= 0",
        "baryons": "omega_b > 0",
        "neutrino_density": "omega_nu >= 0",
        "amplitude": "sigma8 > 0",
        "expansion": "h > 0",
        "h_is_H0_over_100": "h < 5",
    }

    k: Interval = (0.001, 10.0)
    z: Interval = (0.0, 2.02)
    kmax: Annotated[Number, Field(ge=5, le=100)] = 15.0
    accuracy_boost: Annotated[Number, Field(ge=1, le=3)] = 1.0
    l_accuracy_boost: Annotated[Number, Field(ge=1, le=3)] = 1.0

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.k[0] < LOWEST_K or self.k[1] > self.kmax or self.k[1] < 1.1 * self.k[0]:
            raise ValueError(f"k must lie from {LOWEST_K} to kmax = {self.kmax}, and span 10%")
        if self.z[0] < 0 or self.z[1] > _HIGHEST_Z or self.z[1] < self.z[0] + 0.1:
            raise ValueError(f"z must span at least 0.1, from 0 up to {_HIGHEST_Z}")
        return self

    def requirements(self) -> Mapping[str, str]:
        # Only a fluid has a sound speed, and its w can't cross -1.
        fluid = {"fluid_today": "w0 >= -1", "fluid_early": "w0 + wa >= -1"}
        constraints = {**self.constraints, **camb_options.constraints_on(self.also)}
        return constraints | fluid if "cs2" in self.also else constraints

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        k, z = axes.wavenumbers(*self.k), axes.redshifts(*self.z)
        wide = axes.wavenumbers(LOWEST_K, self.kmax)
        cold = "Linear power spectrum of cold dark matter and baryons"
        rows: list[tuple[str, str, str, tuple[Axis, ...], float]] = [
            ("linear_pk", "Linear power spectrum of all matter", "Mpc^3", (k, z), LINEAR_RTOL),
            ("linear_pk_cb", cold, "Mpc^3", (k, z), LINEAR_RTOL),
            ("wide_pk_cb", f"{cold}, over all of CAMB's k", "Mpc^3", (wide, z), LINEAR_RTOL),
            ("fsigma8", "Growth rate times sigma8", "", (z,), LINEAR_RTOL),
            ("As", "Primordial amplitude at k = 0.05/Mpc", "", (), LINEAR_RTOL),
            ("rdrag", "Sound horizon at the drag epoch", "Mpc", (), 10 * BACKGROUND_RTOL),
            ("hubble", "Expansion rate", "km/s/Mpc", (z,), BACKGROUND_RTOL),
            ("comoving_distance", "Comoving distance", "Mpc", (z,), BACKGROUND_RTOL),
            (
                "angular_diameter_distance",
                "Angular diameter distance",
                "Mpc",
                (z,),
                BACKGROUND_RTOL,
            ),
            ("luminosity_distance", "Luminosity distance", "Mpc", (z,), BACKGROUND_RTOL),
        ]
        return [
            Output(
                name=name,
                description=description,
                unit=unit,
                axes=grid,
                positive=not name.endswith("distance"),
                tolerance=tolerance,
                training=TrainingHints(baseline=_BASELINES.get(name, f"{name}/1")),
            )
            for name, description, unit, grid, tolerance in rows
        ]

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        return impossible_distances(arrays, outputs["hubble"].axes[0].values)

    def cost(self) -> float:
        return 1.5 * self.kmax / 15 * self.accuracy_boost**3 * self.l_accuracy_boost

    def memory(self) -> int:
        return 400

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return {"camb_settings": self.camb_arguments(fixed)}

    def camb_arguments(self, values: Mapping[str, float]) -> dict[str, Any]:
        """Return keywords for `camb.set_params`: the settings, and what these values determine."""
        arguments: dict[str, Any] = {
            "omk": 0.0,
            "TCMB": 2.7255,
            "nnu": STANDARD_NNU,
            "mnu": None,
            "num_massive_neutrinos": 3,  # CAMB makes them massless at zero density.
            "neutrino_hierarchy": "degenerate",
            "dark_energy_model": "fluid" if "cs2" in self.also else "ppf",
            "pivot_scalar": 0.05,
            "kmax": self.kmax,
            "WantCls": False,
            "AccuracyBoost": self.accuracy_boost,
            "lAccuracyBoost": self.l_accuracy_boost,
        }
        arguments |= {_CAMB_NAMES[name]: values[name] for name in _CAMB_NAMES if name in values}
        if "h" in values:
            arguments["H0"] = 100 * values["h"]
        if values.keys() >= {"omega_m", "omega_b", "omega_nu"}:
            arguments["omch2"] = values["omega_m"] - values["omega_b"] - values["omega_nu"]
        return camb_options.with_parameters(arguments, self.also, values)
