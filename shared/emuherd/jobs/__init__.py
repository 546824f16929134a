"""Job kinds: what each calculation takes, gives and costs.

A package adds a kind with a subclass of `JobKind` and a function, and imports all that it needs
from here. The functions of emuherd's own kinds are in ``emuherd_worker.jobs``.
"""

from emuherd.jobs.kind import JobKind, SimulationKind
from emuherd.jobs.outputs import CountsOutput, MapOutput, Output, TableOutput, TrainingHints
from emuherd.jobs.replica_rules import ColumnTolerance, Glitches, ReplicaRules
from emuherd.observables import Axis

__all__ = ["Axis", "ColumnTolerance", "CountsOutput", "Glitches", "JobKind", "MapOutput"]
__all__ += ["Output", "ReplicaRules", "SimulationKind", "TableOutput", "TrainingHints"]
