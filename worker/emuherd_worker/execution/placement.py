"""Which of a host's tasks may start next, on a core or a GPU, within what the volunteer allows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import Abilities, Assignment, Load, device_megabytes
from emuherd_worker.execution.machine import Card

#: A task that has failed so often on GPUs is left to the processor.
_GPU_ATTEMPTS = 2


@dataclass(eq=False)
class Task:
    """An assignment that this host has accepted.

    Attributes
    ----------
    inputs
        The inputs of a simulation that has begun, or None.
    device
        With "cuda" it waits for a GPU, as long as the host has one for it. A free GPU takes these
        first, and then any task that fits.
    card
        The GPU that it is running on.
    threads
        The cores that it was given when it last started.
    slot
        The number of a simulation among those on the processor, which sets its share of the cores.
    moving
        It has been told to leave the processor, for a GPU.
    """

    lease: str
    assignment: Assignment
    inputs: Sequence[bytes] | None = None
    device: DeviceName = "cpu"
    card: Card | None = None
    threads: int = 1
    slot: int | None = None
    gpu_failures: int = 0
    moving: bool = False
    cancelled: bool = False


@dataclass(frozen=True)
class Placement:
    """A host's tasks and devices at one moment.

    Attributes
    ----------
    cards
        The GPUs that are lent and sound.
    running, waiting
        In the order in which they started, and in which they should.
    testing_gpus
        Whether more GPUs may soon be lent.
    """

    abilities: Abilities
    cards: Collection[Card]
    running: Sequence[Task]
    waiting: Sequence[Task]
    testing_gpus: bool = False

    def startable(self, gpu: str | None) -> Task | None:
        """Return the task that this GPU, or else a core, may start now.

        A core leaves room for the tasks that free GPUs are about to start.
        """
        placed = {task: task.card for task in self.running}
        for card, task in self._next_for_free_gpus():
            if task:
                placed[task] = card
                if card.id == gpu:
                    return task if self._has_room_for(placed) else None
        for task in () if gpu else self.waiting:
            if task not in placed and not self._waits_for_gpu(task):
                return task if self._has_room_for(placed | {task: None}) else None
        return None

    def place(self, task: Task, card: Card | None) -> None:
        """Give a task that is about to start its GPU, or its cores."""
        task.card, task.threads = card, self._load(task, card).cores
        task.slot = self._free_slot() if task.assignment.job.is_simulation and not card else None

    def task_to_move(self) -> Task | None:
        """Return a simulation that should leave the processor, and go on on a free GPU.

        Either it is meant for one, or it takes the room that the GPU needs to start anything.
        """
        if any(task.moving for task in self.running):
            return None
        placed = {task: task.card for task in self.running}
        for card, its_next in self._next_for_free_gpus():
            if its_next and self._has_room_for(placed | {its_next: card}):
                placed[its_next] = card
                continue
            movable = [
                task
                for task in reversed(self.running)  # The latest has the least to lose.
                if not task.card and self.fits(task, card) and (its_next or task.device == "cuda")
            ]
            if movable:
                task = min(movable, key=lambda task: task.device != "cuda")
                staying = {other: on for other, on in placed.items() if other not in movable}
                if self._has_room_for(staying | {task: card}):
                    return task
        return None

    def fits(self, task: Task, card: Card) -> bool:
        """Whether this GPU may run the task."""
        fits = self.abilities.fits_gpu(task.assignment.job, card.offer)
        return fits and task.gpu_failures < _GPU_ATTEMPTS

    def _waits_for_gpu(self, task: Task) -> bool:
        if self.testing_gpus:  # Long jobs on all cores would leave a GPU none.
            return device_megabytes(task.assignment.job) is not None
        return task.device == "cuda" and any(self.fits(task, card) for card in self.cards)

    def _next_for_free_gpus(self) -> Iterator[tuple[Card, Task | None]]:
        """Yield each free GPU with its next task. Small ones fit least, so they choose first."""
        busy = {task.card.id for task in self.running if task.card}
        free = [card for card in self.cards if card.id not in busy]
        waiting = sorted(self.waiting, key=lambda task: task.device != "cuda") if free else []
        for card in sorted(free, key=lambda card: card.offer.megabytes):
            if task := next((task for task in waiting if self.fits(task, card)), None):
                waiting.remove(task)
            yield card, task

    def _has_room_for(self, placed: Mapping[Task, Card | None]) -> bool:
        loads = [self._load(task, card) for task, card in placed.items()]
        return len(loads) == 1 or self.abilities.has_room_for(loads)

    def _load(self, task: Task, card: Card | None) -> Load:
        """What a task takes of the host. A long one on the processor leaves GPUs their share."""
        job = task.assignment.job
        needs = task.assignment.limits.megabytes, job.spec.disk()
        if card:
            return Load(1, *needs).with_gpu(card.offer)
        if task in self.running:
            return Load(task.threads, *needs)
        beside_gpus = self.abilities.beside(self.abilities.gpu_loads([job]))
        return Load(beside_gpus.threads_for(job, self._free_slot()), *needs)

    def _free_slot(self) -> int:
        return min(set(range(len(self.running) + 1)) - {task.slot for task in self.running})
