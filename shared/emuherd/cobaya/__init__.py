"""Emulators in Cobaya: a theory that stands in for `camb`, and two likelihoods."""

from importlib.util import find_spec

from emuherd.errors import EmuherdError

if find_spec("cobaya") is None:
    raise EmuherdError("This needs Cobaya and GetDist; install them with 'pip install cobaya'.")

from emuherd.cobaya.likelihoods import EmulatedLikelihood, PlanckLowEll
from emuherd.cobaya.theory import EmulatorTheory

__all__ = ["EmulatedLikelihood", "EmulatorTheory", "PlanckLowEll"]
