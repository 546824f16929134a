"""What each job kind takes and gives. The functions that do the work are in emuherd_worker.jobs."""

from emuherd.jobs.kind import JobKind, SimulationKind
from emuherd.jobs.outputs import Output
from emuherd.observables import Axis

__all__ = ["Axis", "JobKind", "Output", "SimulationKind"]
