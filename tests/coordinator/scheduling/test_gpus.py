"""Scheduling for hosts that report GPUs. A walk costs 500 s of a core, and 1000 MB of a GPU."""

from collections import Counter

import pytest

from emuherd.protocol.work import GpuOffer
from emuherd_coordinator.insight.roster import host_rows
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.states import Wants
from tests.campaigns import ABLE, NO_CHECKS, Crowd, all_done, gpu_walks, query

GPU = GpuOffer(name="Toy 9000", megabytes=1000, overhead_megabytes=500)
SMALL_GPU = GPU.model_copy(update={"megabytes": 999})


class Walkers(Crowd):
    """The walks of tier 1 are ready. Tier 2 brings cheap tasks."""

    able = ABLE.model_copy(update={"kinds": {"toy": 1, "toy_walk": 1}})

    def __init__(self, path, realisations=20):
        extra = NO_CHECKS + gpu_walks(realisations, stated_cost=500)
        super().__init__(path, tiers=(2, 400), holdout=False, alone=True, extra=extra)
        self.work(self.join(trusted=True, kinds={"toy": 1}))

    def offer(self, *heard):
        """One round for all these hosts, and each one's leases."""
        with self.folder.ledger.writing() as db:
            db.execute("UPDATE hosts SET seen_at = NULL")
            for host in heard:
                hosts.note_contact(db, host, self.abilities[host], self.now)
        offers = self.scheduler.offer_leases()
        return [[self.scheduler.claim(*o) for o in offers if o[0] == host] for host in heard]

    def time_gpu(self, host, elapsed=5):
        for lease in self.claim(host):
            for each in lease.assignments:
                self.deliver(host, each, elapsed=elapsed, device=lease.device)

    def rows(self):
        with self.folder.ledger.reading() as db:
            return {row.id: row for row in host_rows(db, self.now)}


@pytest.fixture
def crowd(tmp_path):
    return Walkers(tmp_path)


def tally(leases):
    return Counter((lease.device, lease.assignments[0].job.kind) for lease in leases)


def test_simulations_go_to_gpus_before_a_faster_hosts_cores(tmp_path):
    crowd = Walkers(tmp_path, realisations=2)
    cores, cards = crowd.join(cores=8), crowd.join(cores=8, gpus=(GPU, GPU))
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE hosts SET speed = 5 WHERE id = ?", [cores])
    assert list(map(tally, crowd.offer(cores, cards))) == [{}, {("cuda", "toy_walk"): 4}]


@pytest.mark.parametrize(
    ("abilities", "beside"),
    [
        ({"cores": 4}, {("cpu", "toy_walk"): 6}),
        ({"cores": 1}, {}),
        ({"cores": 8, "megabytes": 1100}, {("cpu", "toy_walk"): 4}),
    ],
)
def test_the_cores_beside_a_gpu_keep_working(crowd, abilities, beside):
    host = crowd.join(gpus=(GPU,), **abilities)
    assert tally(crowd.claim(host)) == {("cuda", "toy_walk"): 2} | beside
    assert crowd.claim(host) == []


def test_a_core_that_no_gpu_needs_does_other_work(tmp_path):
    crowd = Walkers(tmp_path, realisations=1)
    host = crowd.join(trusted=True, gpus=(GPU,))
    crowd.time_gpu(host)
    crowd.submit(2)
    assert tally(crowd.claim(host)) == {("cpu", "toy"): 2}


@pytest.mark.parametrize(
    ("abilities", "reason"),
    [
        ({"gpus": (SMALL_GPU,)}, "999 MB of GPU memory, and the job needs 1000"),
        ({"gpus": (GPU,), "megabytes": 699}, "with CUDA the job needs 700"),
    ],
)
def test_a_job_that_does_not_fit_a_gpu_goes_to_its_hosts_cores(crowd, abilities, reason):
    host = crowd.join(**abilities)
    assert tally(crowd.claim(host)) == {("cpu", "toy_walk"): 2}
    assert reason in crowd.rows()[host].without_gpu[0]


def test_a_paused_hosts_gpu_gets_nothing(crowd):
    working, paused = crowd.join(gpus=(GPU,)), crowd.join(cores=0, gpus=(GPU,))
    assert crowd.offer(working, paused)[1] == []
    assert crowd.status().gpus_online == 1


def test_a_gpus_speed_sizes_its_own_leases_and_no_others(crowd):
    host = crowd.join(trusted=True, cores=1, gpus=(GPU,))
    crowd.time_gpu(host, elapsed=2.4)
    assert crowd.host(host).speed == 1
    assert [len(lease.assignments) for lease in crowd.claim(host)] == [8, 8]
    crowd.submit(2)
    crowd.abilities[host] = crowd.abilities[host].model_copy(update={"cores": 2})
    assert [(each.device, len(each.assignments)) for each in crowd.claim(host)] == [("cpu", 19)] * 2


def test_each_kind_has_a_speed_of_its_own(crowd):
    host = crowd.join(trusted=True)
    crowd.submit(2)
    for _ in range(22):
        for each in crowd.assignments(host):
            crowd.deliver(host, each, elapsed=50 if each.job.is_simulation else 2)
    speeds = {row.kind: row.speed for row in crowd.rows()[host].speeds}
    assert speeds == pytest.approx({"toy": 0.5, "toy_walk": 10}, rel=0.01)


def test_a_run_that_changed_device_teaches_no_speed(crowd):
    host = crowd.join(trusted=True, gpus=(GPU,))
    crowd.deliver(host, crowd.assignments(host)[0], device="mixed")
    assert (crowd.count("results", "device = 'mixed'"), crowd.rows()[host].speeds) == (1, ())


def test_a_gpus_lease_leaves_time_for_the_processor_to_finish_it(crowd):
    host = crowd.join(trusted=True, gpus=(GPU,))
    crowd.time_gpu(host)
    lease = crowd.claim(host)[0]
    sql = "SELECT seconds, deadline - offered_at FROM leases WHERE id = ?"
    ((expected, allowed),) = query(crowd.path, sql, lease.id)
    assert expected < 20
    assert allowed > 10 * 500 * len(lease.assignments)


def test_the_last_simulations_are_kept_for_a_gpu_only_while_it_is_on_time(crowd):
    cards, cores = crowd.join(trusted=True, gpus=(GPU,)), crowd.join(trusted=True)
    crowd.time_gpu(cards)
    assert list(map(len, crowd.offer(cards, cores))) == [2, 0]
    assert crowd.scheduler.lease_here(crowd.able, tuple(Wants)) is None
    crowd.wait(60, heard=[cards])
    assert list(map(len, crowd.offer(cards, cores))) == [0, 2]


def test_cores_take_what_a_gpu_would_not_reach_sooner(crowd):
    cards, cores = crowd.join(trusted=True, gpus=(GPU,)), crowd.join(trusted=True)
    crowd.time_gpu(cards, elapsed=50)
    assert list(map(len, crowd.offer(cards, cores))) == [2, 2]


def test_a_gpus_result_confirms_a_processors_and_a_wrong_one_is_disputed(tmp_path):
    crowd = Walkers(tmp_path, realisations=1)
    cards, cores = crowd.join(gpus=(GPU,)), crowd.join()
    assert crowd.work(cores) == 2
    right, wrong = crowd.assignments(cards)
    crowd.deliver(cards, right, device="cuda")
    crowd.deliver(cards, wrong, device="cuda", bias=0.01)
    sql = "SELECT device FROM results WHERE confirmed ORDER BY id"
    assert (query(tmp_path, sql), crowd.count("disputes")) == ([("cpu",), ("cuda",)], 1)
    crowd.finish(crowd.join(trusted=True))
    assert all_done(tmp_path)


def test_a_gpu_earns_its_record_apart_from_its_hosts_processor(crowd):
    host = crowd.join(gpus=(GPU,))
    with crowd.folder.ledger.writing() as db:
        db.execute(
            "INSERT INTO records (host_id, job, delivered, since_strike, streak, vouched) "
            "VALUES (?, 'walk', 1e6, 1e6, 1e6, 1)",
            [host],
        )
    for device in ("cpu", "cuda", "mixed"):
        crowd.deliver(host, crowd.assignments(host)[0], device=device)
    sql = "SELECT device, alone FROM results WHERE host_id = ? ORDER BY id"
    assert query(crowd.path, sql, host) == [("cpu", 1), ("cuda", 0), ("mixed", 0)]


@pytest.mark.parametrize(
    ("device", "tolerances", "strikes"), [("cuda", 2, 0), ("cuda", 4, 1), ("cpu", 2, 1)]
)
def test_only_a_small_difference_between_devices_is_excused(tmp_path, device, tolerances, strikes):
    crowd = Walkers(tmp_path, realisations=1)
    host = crowd.join(gpus=(GPU,))
    off, right = crowd.assignments(host)
    crowd.deliver(host, off, device=device, bias=tolerances * 1e-9)
    crowd.deliver(host, right, device=device)
    crowd.finish(crowd.join(trusted=True))
    assert crowd.count("results", f"host_id = {host} AND standing = 'withdrawn'") == 1 + strikes
    assert crowd.host(host).strikes == strikes


def test_a_card_that_is_too_small_does_not_idle_the_one_beside_it(crowd):
    host = crowd.join(cores=2, gpus=(SMALL_GPU, GPU))
    assert tally(crowd.claim(host)) == {("cuda", "toy_walk"): 2, ("cpu", "toy_walk"): 2}


@pytest.mark.parametrize(("cards", "leases_for_cores"), [(1, 2), (4, 0)])
def test_each_of_a_hosts_gpus_counts_for_the_last_simulations(crowd, cards, leases_for_cores):
    host = crowd.join(trusted=True, cores=cards, gpus=(GPU,) * cards)
    cores = crowd.join(trusted=True)
    crowd.time_gpu(host, elapsed=50)
    assert len(crowd.offer(host, cores)[1]) == leases_for_cores


def test_this_machines_cores_leave_a_free_gpu_what_it_fits(crowd):
    def lease(gpu, device):
        abilities = crowd.able.model_copy(update={"gpus": (gpu,)})
        return crowd.scheduler.lease_here(abilities, tuple(Wants), device=device)

    assert [lease(GPU, "cpu"), lease(SMALL_GPU, "cuda")] == [None, None]
    assert [lease(GPU, "cuda").device, lease(SMALL_GPU, "cpu").device] == ["cuda", "cpu"]
