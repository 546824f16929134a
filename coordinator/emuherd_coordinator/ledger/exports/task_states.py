"""The state of every task, by its point and job."""

from collections import defaultdict

from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import TaskState


def task_states(db: Db) -> dict[int, dict[str, list[TaskState]]]:
    """For each point's id and each job there, the states of its realisations in order."""
    states: dict[int, dict[str, list[TaskState]]] = defaultdict(dict)
    for point, job, state in db.execute("SELECT point_id, job, state FROM tasks ORDER BY id"):
        states[point].setdefault(job, []).append(TaskState(state))
    return states
