import pytest

from emuherd_coordinator.admin import steering
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views.leaderboards import leaders
from emuherd_coordinator.results.intake import Receipt, UnknownAttemptError
from emuherd_coordinator.scheduling import matching, offers
from tests.campaigns import ABLE, NO_CHECKS, Crowd, all_done, query


@pytest.fixture
def crowd(tmp_path):
    return Crowd(tmp_path, tiers=(40, 80), holdout=False, extra=NO_CHECKS)


def test_lower_tiers_go_first_and_inputs_before_what_needs_them(crowd):
    crowd.submit(2)
    host = crowd.join(trusted=True)
    first = crowd.assignments(host)
    assert {each.job.kind for each in first} == {"toy"}
    assert crowd.count("tasks", "state = 'running' AND tier = 2") == 0
    for each in first:
        crowd.deliver(host, each)
    assert crowd.assignments(host)[0].job.kind == "toy_total"


def test_speed_is_learned_and_sizes_leases_and_deadlines(tmp_path):
    crowd = Crowd(tmp_path, tiers=(600,), holdout=False)
    sizes = {}
    for elapsed in (0.25, 4):
        host = crowd.join(trusted=True, kinds={"toy": 1})
        for each in crowd.assignments(host):
            crowd.deliver(host, each, elapsed=elapsed)
        assert crowd.host(host).speed == pytest.approx(1 / elapsed, rel=0.01)
        sizes[elapsed] = len(crowd.claim(host)[0].assignments)
    assert sizes == {0.25: 50, 4: 4}
    assert all(
        d - at > 10 * s
        for d, at, s in query(tmp_path, "SELECT deadline, offered_at, seconds FROM leases")
    )


@pytest.mark.parametrize(
    ("abilities", "reason"),
    [
        ({"megabytes": 100}, "offers 100 MB of memory, and the job needs 200"),
        ({"kinds": {}}, "doesn't run jobs of the kind 'toy'"),
        ({"kinds": {"toy": 2}}, "has revision 2"),
        ({"disk_megabytes": 0}, "no disk space"),
    ],
)
def test_work_that_no_host_can_take_is_shown_with_the_reason(crowd, abilities, reason):
    assert "none is online" in crowd.status().waiting[0]
    assert crowd.assignments(crowd.join(**abilities)) == []
    (sentence,) = crowd.status().waiting
    assert sentence.startswith("40 'toy' tasks wait for a host")
    assert reason in sentence


def test_another_version_of_a_pinned_package_gets_no_work(crowd):
    with crowd.folder.ledger.reading() as db:
        job = pinned_jobs(db)["toy"].model_copy(update={"packages": {"camb": "2.0.5"}})
    assert matching.refusal(job, ABLE.model_copy(update={"packages": {"camb": "2.0.5"}})) is None
    assert "pip install camb==2.0.5" in matching.refusal(
        job, ABLE.model_copy(update={"packages": {"camb": "2.1"}})
    )


def test_memory_limits_how_many_leases_a_host_holds(crowd):
    assert len(crowd.claim(crowd.join(cores=8, megabytes=450))) == 2 * 2


def test_a_silent_hosts_tasks_go_to_others_within_two_minutes_and_its_late_work_counts(crowd):
    silent, other = crowd.join(trusted=True), crowd.join(trusted=True)
    needed, overtaken, *_ = crowd.assignments(silent)
    crowd.wait(115)
    assert crowd.count("tasks", "state = 'running' OR failures") == 0
    assert crowd.deliver(silent, needed) == Receipt.TAKEN
    crowd.finish(other)
    assert crowd.deliver(silent, overtaken) == Receipt.NOT_NEEDED
    assert crowd.deliver(silent, needed) == Receipt.REPEATED
    assert (crowd.count("results"), crowd.host(silent).credit) == (80, 1)


def test_a_long_task_stays_with_a_silent_host_until_its_deadline(tmp_path):
    crowd = Crowd(tmp_path, job="stated_cost = 700")
    crowd.assignments(crowd.join())
    crowd.wait(600)
    assert crowd.count("attempts", "state = 'open'") == 2
    crowd.wait(14_000)
    assert crowd.count("attempts", "state = 'open'") == 0


def test_the_coordinators_own_absence_is_not_held_against_hosts(crowd):
    host = crowd.join()
    held = len(crowd.assignments(host))
    crowd.now += 200
    crowd.wait(10)
    crowd.wait(60, heard=[host])
    assert crowd.count("attempts", "state = 'open'") == held


def test_a_lease_that_a_restarted_host_no_longer_holds_is_taken_back(crowd):
    host = crowd.join()
    kept, _ = crowd.claim(host)
    crowd.now += 10
    crowd.scheduler.record_heartbeat(host, ABLE, {kept.id})
    assert crowd.count("attempts", "state = 'open'") == len(kept.assignments)


def test_a_tiers_last_stragglers_are_duplicated(crowd):
    slow, fast = crowd.join(trusted=True), crowd.join(trusted=True)
    stuck = crowd.assignments(slow)
    crowd.work(fast)
    crowd.wait(15, heard=[slow, fast])
    assert crowd.work(fast) == 0  # The first may be finished, and waiting for the last.
    crowd.wait(60, heard=[slow, fast])
    crowd.work(fast)
    assert all_done(crowd.path)
    assert crowd.count("attempts", "state = 'void'") == len(stuck)


def test_a_failing_host_rests_ever_longer_and_recovers(crowd):
    host, rests = crowd.join(cores=3), []
    *failing, good = (lease.assignments for lease in crowd.claim(host))
    good = good[0]
    for lease in failing:
        for each in lease:  # One lease is one mishap.
            crowd.deliver(host, each, failure="it broke")
        rests.append(crowd.host(host).resting_until - crowd.now)
    assert rests == [0, 5, 10, 20, 40]
    crowd.scheduler.take_back(host)
    assert crowd.assignments(host) == []
    crowd.deliver(host, good)
    assert crowd.assignments(host)


def test_the_daily_quota(crowd):
    host = crowd.join()
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE hosts SET quota = 7")
    assert crowd.work(host) == 7
    crowd.now += 86_400
    assert crowd.work(host) == 7


def test_only_its_own_host_claims_a_lease_or_answers_it_and_once(crowd):
    owner, thief = crowd.join(), crowd.join()
    crowd.scheduler.record_heartbeat(owner, ABLE, ())
    (_, lease), _ = crowd.scheduler.offer_leases()
    assert crowd.scheduler.claim(thief, lease) is None
    claimed = crowd.scheduler.claim(owner, lease)
    assert crowd.scheduler.claim(owner, lease) is None
    with pytest.raises(UnknownAttemptError):
        crowd.deliver(thief, claimed.assignments[0])


def test_a_full_round_of_offers_says_that_hosts_still_wait(crowd, monkeypatch):
    monkeypatch.setattr(offers, "_MAX_TASKS_PER_ROUND", 1)
    for _ in range(2):
        crowd.scheduler.record_heartbeat(crowd.join(), ABLE, ())
    rounds = [(len(crowd.scheduler.offer_leases()), crowd.scheduler.is_behind) for _ in range(5)]
    assert rounds == [(1, True)] * 4 + [(0, False)]


def test_a_paused_campaign_takes_results_in_and_hands_nothing_out(crowd):
    host = crowd.join(trusted=True)
    held = crowd.assignments(host)
    steering.pause(crowd.folder, paused=True)
    assert {crowd.deliver(host, each) for each in held} == {Receipt.TAKEN}
    assert crowd.assignments(host) == []
    steering.pause(crowd.folder, paused=False)
    assert crowd.assignments(host)


def test_credit_is_the_tasks_cost_whatever_the_claim_and_halves_in_a_week(crowd):
    first = crowd.join(trusted=True, name="Ada", team="Blue")
    second = crowd.join(trusted=True, team="blue")
    early = crowd.assignments(first)
    for each in early:
        crowd.deliver(first, each, elapsed=1e6)
    crowd.finish(second)
    with crowd.folder.ledger.reading() as db:
        volunteers, teams = (leaders(db, board, crowd.now, 10) for board in ("volunteers", "teams"))
    assert {each.name: each.credit for each in volunteers}["Ada"] == len(early)
    assert [(each.hosts, round(each.credit, 6)) for each in teams] == [(2, 44)]
    recent = crowd.host(first).recent_credit
    crowd.now += 7 * 86_400
    assert crowd.host(first).recent_credit == pytest.approx(recent / 2)


def test_a_host_that_keeps_dropping_its_leases_is_rested(crowd):
    dropper = crowd.join(cores=16)
    for _ in range(2):
        assert crowd.claim(dropper)
        crowd.now += 10
        crowd.scheduler.record_heartbeat(dropper, ABLE, ())
    assert crowd.claim(dropper) == []


def test_tasks_known_to_fail_are_not_held_against_a_host(crowd):
    first, second = crowd.join(trusted=True), crowd.join(trusted=True)
    for each in crowd.assignments(first):
        crowd.deliver(first, each, failure="a bad corner")
    for each in crowd.assignments(second):
        crowd.deliver(second, each, failure="a bad corner")
    assert query(crowd.path, "SELECT mishaps FROM hosts WHERE id > 1") == [(2,), (0,)]


def test_a_spare_leases_deadline_allows_for_the_work_ahead_of_it(tmp_path):
    crowd = Crowd(tmp_path, job="stated_cost = 1000")
    crowd.claim(crowd.join())
    first, spare = (
        row[0] for row in query(tmp_path, "SELECT deadline - offered_at FROM leases ORDER BY 1")
    )
    assert spare - first == pytest.approx(10_000, rel=0.01)


def test_a_clock_that_ran_ahead_holds_nothing_up(tmp_path):
    crowd = Crowd(tmp_path)
    silent, failing, other = (crowd.join(trusted=True) for _ in range(3))
    crowd.now += 10**6
    crowd.wait(40)
    assert crowd.assignments(silent)
    with crowd.folder.ledger.writing() as db:
        for _ in range(2):
            hosts.note_failed_lease(db, failing, crowd.now)
    assert crowd.host(failing).resting_until > crowd.now
    crowd.now -= 10**6
    crowd.wait(120)
    assert crowd.host(failing).resting_until < crowd.now + 10
    crowd.finish(other)
    assert not crowd.count("tasks", "state != 'done'")


def test_a_large_crowd_gets_longer_leases(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "_MAX_LEASES_PER_SECOND", 0.05)  # A crowd is then two cores.
    crowd = Crowd(tmp_path, tiers=(600,), holdout=False, alone=True, job="stated_cost = 4.5")
    hosts = [crowd.join(trusted=True, cores=cores) for cores in (1, 2, 5)]
    assert [len(crowd.claim(each)[0].assignments) for each in hosts] == [4, 8, 21]
