"""Which task starts where. A walk takes 200 MB of the host, and CUDA 500 MB more."""

from hypothesis import given
from hypothesis import strategies as st

from emuherd.jobs.job import Job
from emuherd.protocol.work import Assignment, GpuOffer, Limits
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.placement import Placement, Task
from tests.campaigns import ABLE

TOY = Job(kind="toy", revision=1, settings={})


def task(device="cpu", gpu_megabytes=1000, **state):
    walk = Job(kind="toy_walk", revision=1, settings={"gpu_megabytes": gpu_megabytes}, needs=(TOY,))
    assignment = Assignment(
        attempt=1,
        job=walk if gpu_megabytes else TOY,
        parameters={},
        inputs=("0" * 64,) if gpu_megabytes else (),
        limits=Limits(seconds=1, megabytes=200),
    )
    return Task("lease", assignment, device=device, **state)


def host(waiting, gpus=(1000,), running=(), **abilities):
    offers = [GpuOffer(name="Toy", megabytes=size, overhead_megabytes=500) for size in gpus]
    cards = [Card(str(number), offer) for number, offer in enumerate(offers)]
    able = ABLE.model_copy(update={"gpus": tuple(offers), **abilities})
    return Placement(able, cards, list(running), list(waiting))


def start_all(placement):
    """Let the cores ask before the GPUs, until nothing more starts."""
    for card in [None, *placement.cards] * len(placement.waiting):
        if started := placement.startable(card and card.id):
            placement.waiting.remove(started)
            placement.place(started, card)
            placement.running.append(started)
    return placement


TASKS = st.lists(
    st.builds(task, st.sampled_from(["cpu", "cuda"]), st.sampled_from([None, 1000, 3000])),
    max_size=8,
)
GPUS = st.lists(st.sampled_from([900, 1000, 3000]), max_size=3)


@given(TASKS, TASKS, GPUS, st.integers(1, 8), st.integers(200, 3000), st.integers(1, 4))
def test_no_limit_is_passed_even_once_the_gpus_are_withdrawn(first, later, gpus, cores, mb, disk):
    limits = {"cores": cores, "megabytes": mb, "disk_megabytes": disk}
    before = start_all(host(first, gpus, **limits))
    staying = [task for task in before.running if not task.card]
    after = start_all(host([*before.waiting, *later], (), staying, **limits))
    for placement, tasks in (before, first), (after, later):
        running = placement.running
        cards = [task.card for task in running if task.card]
        assert running or not tasks
        assert sum(task.threads for task in running) <= cores
        assert 200 * len(running) + 500 * len(cards) <= mb
        assert sum(task.assignment.job.is_simulation for task in running) <= disk
        assert len({card.id for card in cards}) == len(cards)
        for task in running:
            assert (
                not task.card or task.assignment.job.spec.gpu_megabytes <= task.card.offer.megabytes
            )


def test_a_gpu_takes_its_own_tasks_first_and_a_core_the_rest():
    for_core, for_gpu = task(), task("cuda")
    placement = start_all(host([for_core, for_gpu], cores=2))
    assert (placement.waiting, for_core.card, for_gpu.card.id) == ([], None, "0")


def test_a_small_gpu_leaves_the_large_one_what_only_that_fits():
    small, large = task("cuda"), task("cuda", 3000)
    start_all(host([small, large], gpus=(3000, 1000), cores=2))
    assert (small.card.id, large.card.id) == ("1", "0")


def test_a_task_that_fails_on_two_gpus_is_left_to_a_core():
    once, twice = task("cuda", gpu_failures=1), task("cuda", gpu_failures=2)
    placement = start_all(host([twice, once], gpus=(1000, 1000), cores=3))
    assert (placement.waiting, twice.card, once.card.id) == ([], None, "0")


def test_a_simulation_goes_back_to_a_gpu_that_has_recovered():
    displaced, other = task("cuda"), task()
    assert host([], running=[displaced, other], cores=2).task_to_move() is displaced
    assert host([], gpus=(900,), running=[displaced], cores=2).task_to_move() is None
    assert host([], running=[other], cores=2).task_to_move() is None


def test_a_gpu_without_a_core_takes_over_the_latest_simulation():
    earlier, latest = task(), task()
    assert host([task("cuda")], running=[earlier, latest], cores=2).task_to_move() is latest
    assert host([task("cuda")], running=[earlier, latest], cores=3).task_to_move() is None
