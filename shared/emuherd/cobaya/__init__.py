"""Emulators in Cobaya: a theory that stands in for `camb`, and two likelihoods."""

from emuherd.extras import require_extra

require_extra("cobaya", "cobaya")

from emuherd.cobaya.likelihoods import EmulatedLikelihood, PlanckLowEll  # noqa: E402
from emuherd.cobaya.theory import EmulatorTheory  # noqa: E402

__all__ = ["EmulatedLikelihood", "EmulatorTheory", "PlanckLowEll"]
