"""Baselines in Mira-Titan's parameters, for matter spectra, halos, galaxies and distances."""

from functools import partial

from emuherd.baselines.baseline import Baseline
from emuherd.baselines.matter import distances, galaxies, nonlinear, structure
from emuherd.baselines.matter.background import PARAMETERS

_baseline = partial(Baseline, parameters=PARAMETERS)
_spectrum = partial(_baseline, axes=("k", "z"))
_abundance = partial(_baseline, axes=("mass", "z"))
_spheres = partial(partial, structure.sphere_mass_function)
_distance = partial(_baseline, axes=("z",), positive=False)

BASELINES = {
    "linear_pk/1": _spectrum(partial(structure.linear_power, total=True)),
    "linear_pk_cb/1": _spectrum(partial(structure.linear_power, total=False)),
    "nonlinear_pk/1": _spectrum(partial(nonlinear.nonlinear_power, total=True)),
    "nonlinear_pk_cb/1": _spectrum(partial(nonlinear.nonlinear_power, total=False)),
    "mass_function/1": _abundance(structure.mass_function),
    "fof_mass_function/1": _abundance(structure.group_mass_function),
    "so_mass_function/1": _abundance(_spheres(overdensity=200, critical=True)),
    "m200m_mass_function/1": _abundance(_spheres(overdensity=200, critical=False)),
    "m500c_mass_function/1": _abundance(_spheres(overdensity=500, critical=True)),
    "fsigma8/1": _baseline(structure.fsigma8, axes=("z",)),
    "fsigma8/2": _baseline(structure.integrated_fsigma8, axes=("z",)),
    "As/1": _baseline(structure.primordial_amplitude, axes=()),
    "rdrag/1": _baseline(structure.sound_horizon, axes=()),
    "hubble/1": _baseline(distances.hubble, axes=("z",)),
    "angular_diameter_distance/1": _distance(partial(distances.distance, power=-1)),
    "comoving_distance/1": _distance(partial(distances.distance, power=0)),
    "luminosity_distance/1": _distance(partial(distances.distance, power=1)),
    **galaxies.BASELINES,
}
