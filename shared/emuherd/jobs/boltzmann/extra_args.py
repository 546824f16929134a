"""The further keywords of `camb.set_params` that the CMB job takes, each within limits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from emuherd.errors import suggest

HIGHEST_LMAX, HIGHEST_K = 12_000, 200
_MOST_MASSES = 5


class Keyword(NamedTuple):
    """One of CAMB's keywords.

    Attributes
    ----------
    default
        CAMB's own. None if it follows from other keywords.
    allowed
        The lowest and the highest number, or every choice.
    finer
        1 if a higher value only adds accuracy, -1 if a lower one does, and 0 if it is physics.
    is_list
        Whether it has a value for each mass of the neutrinos.
    """

    default: Any
    allowed: tuple[Any, ...]
    finer: int = 1
    is_list: bool = False

    def takes(self, value: Any) -> bool:
        """Return whether the value has the right type, and is within the limits."""
        if self.is_list:
            has_room = isinstance(value, list) and 0 < len(value) <= _MOST_MASSES
            return has_room and all(map(self._replace(is_list=False).takes, value))
        kind = type(self.allowed[0])
        if kind in (bool, str):
            return isinstance(value, kind) and value in self.allowed
        return type(value) in (kind, int) and self.allowed[0] <= value <= self.allowed[1]


_FLAG = (False, True)
_BOOSTS = (
    *("TimeStepBoost", "BackgroundTimeStepBoost", "TimeSwitchBoost", "IntTolBoost"),
    *("SourcekAccuracyBoost", "IntkAccuracyBoost", "TransferkBoost", "NonFlatIntAccuracyBoost"),
    *("BessIntBoost", "LensingBoost", "NonlinSourceBoost", "BesselBoost", "LimberBoost"),
    *("SourceLimberBoost", "KmaxBoost", "neutrino_q_boost"),
)
#: These overwrite the neutrinos that CAMB has worked out from mnu and nnu.
NEUTRINO_KEYWORDS = {
    "num_nu_massless": Keyword(None, (0.0, 10.0), 0),
    "num_nu_massive": Keyword(None, (0, _MOST_MASSES), 0),
    "nu_mass_eigenstates": Keyword(None, (0, _MOST_MASSES), 0),
    "nu_mass_numbers": Keyword(None, (0, _MOST_MASSES), 0, is_list=True),
    "nu_mass_fractions": Keyword(None, (0.0, 1.0), 0, is_list=True),
    "nu_mass_degeneracies": Keyword(None, (0.0, 10.0), 0, is_list=True),
    "share_delta_neff": Keyword(False, _FLAG, 0),
}
KEYWORDS = {
    "lmax": Keyword(None, (10, HIGHEST_LMAX)),
    "max_l": Keyword(None, (10, HIGHEST_LMAX + 5000)),
    "lens_output_margin": Keyword(200, (0, 5000)),
    "max_eta_k": Keyword(None, (100.0, 600_000.0)),
    "k_eta_fac": Keyword(2.5, (1.0, 10.0)),
    "lens_k_eta_reference": Keyword(18_000.0, (1000.0, 36_000.0)),
    "min_l_logl_sampling": Keyword(5000, (500, 100_000)),
    "max_l_tensor": Keyword(600, (100, 5000)),
    "max_eta_k_tensor": Keyword(1200.0, (200.0, 20_000.0)),
    "kmax": Keyword(1.2, (0.01, 1.25 * HIGHEST_K)),
    "k_per_logint": Keyword(0, (0, 200)),
    "accurate_massive_neutrino_transfers": Keyword(False, _FLAG),
    "DoLateRadTruncation": Keyword(True, _FLAG, -1),
    "Transfer.high_precision": Keyword(True, _FLAG),
    "Accuracy.AccurateBB": Keyword(False, _FLAG),
    "Accuracy.AccuratePolarization": Keyword(True, _FLAG),
    "Accuracy.AccurateReionization": Keyword(True, _FLAG),
    **{f"Accuracy.{name}": Keyword(1.0, (0.5, 4.0)) for name in _BOOSTS},
    "SourceTerms.limber_phi_lmin": Keyword(100, (10, 1000)),
    "Reion.tau_solve_accuracy_boost": Keyword(1.0, (0.5, 10.0)),
    "Reion.timestep_boost": Keyword(1.0, (0.5, 10.0)),
    "NonLinearModel.Min_kh_nonlinear": Keyword(0.005, (1e-5, 0.1), -1),
    "use_cl_spline_template": Keyword(True, _FLAG, 0),
    "MassiveNuMethod": Keyword("Nu_best", ("Nu_int", "Nu_trunc", "Nu_approx", "Nu_best"), 0),
    "standard_neutrino_neff": Keyword(3.044, (3.0, 3.1), 0),
    "max_zrei": Keyword(50.0, (10.0, 50.0), 0),
    "HMCode_wiggle_max_fnu": Keyword(0.01, (0.0, 1.0), 0),
    "recfast_approx_model": Keyword("cosmorec", ("planck", "cosmorec", "hyrec"), 0),
    "Reion.include_helium_fullreion": Keyword(True, _FLAG, 0),
    "Reion.helium_redshift": Keyword(3.5, (1.0, 6.0), 0),
    "Reion.helium_delta_redshift": Keyword(0.4, (0.1, 2.0), 0),
    "Reion.helium_redshiftstart": Keyword(5.5, (2.0, 10.0), 0),
    **NEUTRINO_KEYWORDS,
}
#: Other spellings that `camb.set_params` takes, and the keywords that they set.
_SPELLINGS = {
    "Transfer.kmax": "kmax",
    "Transfer.k_per_logint": "k_per_logint",
    "Transfer.accurate_massive_neutrinos": "accurate_massive_neutrino_transfers",
    "Reion.max_redshift": "max_zrei",
    "Reion.delta_redshift": "deltazrei",
    **{f"Accuracy.{n}": n for n in ("AccuracyBoost", "lAccuracyBoost", "lSampleBoost")},
}
_CLASSES = {"DarkEnergyPPF": "ppf", "DarkEnergyFluid": "fluid"}
#: These say only what Cobaya's `camb` works out for itself, or what is so anyway.
_WITHOUT_EFFECT: dict[str, tuple[Any, ...] | None] = {
    **dict.fromkeys(("nonlinear", "redshifts", "silent", "Want_cl_2D_array")),
    **dict.fromkeys(("WantCls", "WantScalars", "WantTransfer", "Want_CMB"), (True,)),
    **dict.fromkeys(("Want_CMB_lensing", "WantDerivedParameters"), (True,)),
    **dict.fromkeys(("WantVectors", "Do21cm", "share_delta_neff"), (False,)),
    "recombination_model": ("Recfast",),
    "reionization_model": ("TanhReionization",),
    "initial_power_model": ("InitialPowerLaw",),
    "non_linear_model": ("Halofit",),
    "parameterization": ("tensor_param_rpivot", 2),
}


def plain_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return CAMB's keywords, each in one spelling, and without those that have no effect."""
    plain = {}
    for name, value in keywords.items():
        harmless = _WITHOUT_EFFECT.get(name, ())
        if harmless is not None and not (isinstance(value, str | int) and value in harmless):
            plain[_SPELLINGS.get(name, name)] = value
    if (model := plain.get("dark_energy_model")) in _CLASSES:
        plain["dark_energy_model"] = _CLASSES[model]
    return plain


def lenses_nonlinearly(keywords: Mapping[str, Any]) -> bool:
    """Return whether Cobaya's `camb` lenses by the nonlinear potential, given its `extra_args`."""
    if "NonLinear" in keywords:
        return keywords["NonLinear"] in ("NonLinear_lens", "NonLinear_both", 2, 3)
    accuracy = keywords.get("lens_potential_accuracy")
    return accuracy is None or accuracy >= 1


def checked_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords, or raise a ValueError that names one which the job doesn't take."""
    for name, value in keywords.items():
        if name not in KEYWORDS:
            raise ValueError(f"the job can't set CAMB's '{name[:64]}'; {suggest(name, KEYWORDS)}")
        if not KEYWORDS[name].takes(value):
            allowed = KEYWORDS[name].allowed
            is_choice = isinstance(allowed[0], bool | str)
            words = "one of {}" if is_choice else "from {}"
            words = f"a list of numbers {words}" if KEYWORDS[name].is_list else words
            limits = (", " if is_choice else " to ").join(map(str, allowed))
            raise ValueError(f"{name} must be {words.format(limits)}, and not {str(value)[:64]}")
    return keywords
