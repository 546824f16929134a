"""Check a sky's cosmological parameters, and compute its linear spectra."""

from pydantic import Field

from emuherd.arrays import Values
from emuherd.errors import ParameterError
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd.physics.names import MATTER_PARAMETERS, unknown_parameter
from emuherd_worker.jobs import Input, camb
from emuherd_worker.jobs.sky import linear_spectra
from emuherd_worker.lightcone.linear_spectra import LinearSpectra
from emuherd_worker.nbody.arguments import Cosmology, as_input_error

#: Higher densities are surely Omega, without its h^2.
_LARGEST = {"omega_m": 0.25, "omega_b": 0.04}


class _Universe(Cosmology):
    omega_m: float = Field(ge=0.05)
    omega_b: float = Field(ge=0.005)
    sigma8: float = Field(gt=0, le=2)
    h: float = Field(ge=0.3, le=1.2)
    ns: float = Field(ge=0.5, le=1.5)
    w0: float = Field(-1.0, ge=-3, lt=0)
    wa: float = Field(0.0, ge=-5)
    omega_nu: float = Field(0.0, ge=0, le=0.02)


def checked_cosmology(cosmo: Values) -> dict[str, float]:
    """Return Mira-Titan's eight parameters. `w0`, `wa` and `omega_nu` default to LCDM's."""
    for name in cosmo:
        if name not in MATTER_PARAMETERS:
            raise ParameterError(unknown_parameter(name, MATTER_PARAMETERS))
    needed = [name for name in MATTER_PARAMETERS if _Universe.model_fields[name].is_required()]
    if missing := [name for name in needed if name not in cosmo]:
        raise ParameterError(f"No value for {', '.join(missing)}; give all of {', '.join(needed)}.")
    with as_input_error("This universe can't be simulated"):
        values = _Universe.model_validate(dict(cosmo)).model_dump()
    for name, largest in _LARGEST.items():
        if values[name] > largest:
            capital = name.capitalize()
            raise ParameterError(
                f"{name} = {values[name]:g} looks like {capital}; give {capital} h^2."
            )
    if values["omega_m"] <= values["omega_b"] + values["omega_nu"]:
        raise ParameterError("omega_m includes omega_b and omega_nu; raise it above their sum.")
    return {name: values[name] for name in MATTER_PARAMETERS}


def run_camb(cosmo: Values, kmax: float, highest_z: float) -> LinearSpectra:
    """Compute the linear spectra as a campaign's job `camb` does."""
    job = CambJob(k=(0.001, 5.0), z=(0.0, highest_z), kmax=max(5.0, kmax))
    arrays = camb.run(job, cosmo, {})
    return linear_spectra({each.name: Input(each, arrays[each.name]) for each in job.outputs({})})
