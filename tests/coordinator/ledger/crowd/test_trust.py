import random

import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger.crowd import trust
from emuherd_coordinator.ledger.crowd.verdicts import Replica, judge
from emuherd_coordinator.ledger.crowd.volunteers import NotAdmittedError
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.results.intake import Receipt
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.training.checks.screening import Screening
from emuherd_coordinator.training.train import TooFewResultsError
from tests.campaigns import ABLE, NO_CHECKS, Crowd, Luck, all_done, query, unwatched
from tests.cheats import Cheats

NO_REPLICAS = "[replication]\nquorum = 1\nspot_checks = 0\n"


def test_a_trusted_host_needs_no_replica_and_its_link_works_once(tmp_path):
    crowd = Crowd(tmp_path)
    host = crowd.join(trusted=True)
    assert (crowd.work(host), crowd.check()) == (20, 0)
    assert all_done(tmp_path)
    with pytest.raises(NotAdmittedError, match="works once"):
        crowd.join(sibling=host)


def test_a_lone_volunteer_cannot_confirm_themselves_and_is_told_so(tmp_path):
    crowd = Crowd(tmp_path, extra=NO_CHECKS)
    host = crowd.join()
    crowd.finish(host, crowd.join(sibling=host))
    assert crowd.count("results") == crowd.count("results", "standing = 'pending'") == 10
    assert crowd.host(host).credit == 0
    assert "10 'toy' tasks wait for a second volunteer" in crowd.status().waiting[0]


def test_unlike_processors_agree_within_the_tolerance(tmp_path):
    crowd = Crowd(tmp_path)
    first, second = crowd.join(), crowd.join()
    crowd.finish(first, second, biases={second: 3e-5})
    assert all_done(tmp_path)
    assert crowd.count("disputes") == crowd.count("hosts", "strikes") == 0


def test_without_spot_checks_a_third_volunteer_ends_a_dispute(tmp_path):
    crowd = Crowd(tmp_path, extra=NO_CHECKS)
    cheat, honest = crowd.join(), crowd.join()
    crowd.finish(cheat, honest, biases={cheat: 1e-3})
    assert (crowd.count("disputes"), crowd.count("tasks", "state = 'done'")) == (10, 0)
    crowd.finish(honest, crowd.join())
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0
    assert (crowd.host(cheat).credit, crowd.host(honest).strikes) == (0, 0)
    assert crowd.host(cheat).strikes


def test_replication_falls_as_a_record_grows(tmp_path):
    crowd = Crowd(tmp_path, tiers=(100, 400), holdout=False)
    hosts, runs = [crowd.join() for _ in range(3)], []
    for tier in (1, 2):
        crowd.submit(tier)
        for _ in range(40):
            for host in hosts:
                for each in crowd.assignments(host):
                    crowd.deliver(host, each)
            crowd.check()
        assert all_done(tmp_path)
        runs.append(crowd.count("results"))
    assert (runs[1] - runs[0]) / 600 < 1.2 < runs[0] / 200


def test_a_caught_host_loses_what_rested_on_its_word_with_all_built_on_it(tmp_path, monkeypatch):
    crowd = Crowd(tmp_path, Luck(0), tiers=(12, 24, 25), holdout=False, extra=NO_CHECKS)
    cheat, honest, third = crowd.join(), crowd.join(), crowd.join()
    crowd.finish(cheat, honest)
    train_emulator(crowd.folder, unwatched)
    earned = crowd.host(cheat).credit
    crowd.submit(2)
    crowd.work(cheat, bias=0.01)
    with monkeypatch.context() as unscreened:  # As if the fit had let them stand alone.
        unscreened.setattr(Screening, "order_checks", lambda *_: None)
        train_emulator(crowd.folder, unwatched, adopt=True)
    assert crowd.wrong_results_in_use() == 24
    assert emuherd.load(tmp_path).provenance["models"] == 24

    crowd.rng.number = 0.999  # This one is replicated.
    crowd.submit(3)
    crowd.work(cheat, bias=0.01)
    crowd.finish(honest, third)
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0
    assert crowd.host(cheat).credit == pytest.approx(earned)
    assert query(tmp_path, "SELECT marked FROM emulators") == [(0,), (1,)]
    assert crowd.status().emulator.version == emuherd.load(tmp_path).provenance["version"] == 1
    assert crowd.host(honest).strikes == crowd.host(third).strikes == 0


@pytest.mark.parametrize("seed", range(5))
def test_one_person_with_two_names_cannot_confirm_a_forgery(tmp_path, seed):
    crowd = Crowd(tmp_path, random.Random(seed), tiers=(30,))
    names = [crowd.join(), crowd.join()]
    crowd.finish(*names, biases=dict.fromkeys(names, 0.01))
    assert all(crowd.host(each).strikes for each in names)
    assert crowd.wrong_results_in_use() == 0
    crowd.finish(crowd.join(), crowd.join())
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0


def test_a_lone_forgery_that_luck_let_through_is_caught_as_an_outlier(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999), tiers=(30,))
    names = [crowd.join(), crowd.join()]
    ((target,),) = query(
        tmp_path, "SELECT json_extract(parameters, '$.a') FROM points WHERE id = 20"
    )
    for _ in range(40):
        for host in names:
            for each in crowd.assignments(host):
                crowd.deliver(host, each, bias=0.02 * (each.parameters["a"] == target))
        crowd.check()
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 2

    with pytest.raises(TooFewResultsError):  # All else rested on those two.
        train_emulator(crowd.folder, unwatched)
    assert [crowd.host(each).strikes for each in names] == [1, 1]
    crowd.finish(crowd.join(trusted=True))
    train_emulator(crowd.folder, unwatched)
    predicted = emuherd.load(tmp_path)["curve"]({"a": target, "b": 0.5})
    np.testing.assert_allclose(predicted, toy_jobs.curve(target, 0.5), rtol=1e-3)


def test_a_forgers_majority_does_not_outvote_an_honest_host(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999))
    honest, *league = crowd.join(), crowd.join(), crowd.join()
    crowd.work(honest)
    for host in league:
        crowd.work(host, bias=0.01)
    assert crowd.count("tasks", "state = 'done'") == 0
    crowd.finish(honest)
    assert (crowd.host(honest).strikes, crowd.wrong_results_in_use()) == (0, 0)


def test_strangers_alone_cannot_fail_a_task(tmp_path):
    crowd = Crowd(tmp_path)
    for _ in range(6):
        crowd.work(crowd.join(), failure="it says so")
    assert crowd.count("tasks", "state = 'failed'") == 0
    assert crowd.check() == 10


def test_a_ban_withdraws_at_once_and_voids_work_on_the_withdrawn_inputs(tmp_path):
    crowd = Crowd(tmp_path, extra=NO_REPLICAS)
    banned, other = crowd.join(kinds={"toy": 1}), crowd.join()
    crowd.work(banned, bias=0.5)
    built_on_it = crowd.assignments(other)
    crowd.deliver(other, built_on_it[0])
    assert "Withdrew 11 results" in access.ban(crowd.folder, str(banned), crowd.now)
    assert crowd.deliver(other, built_on_it[1]) == Receipt.NOT_NEEDED
    assert crowd.host(other).credit == crowd.host(banned).credit == 0
    assert crowd.assignments(banned) == []
    with pytest.raises(NotAdmittedError, match="revoked"):
        crowd.join(sibling=banned)
    crowd.finish(other)
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0


@pytest.mark.parametrize("tie", ["accomplice", "sibling"])
def test_catching_one_host_brings_its_associates_forgeries_down(tmp_path, tie):
    crowd = Crowd(tmp_path, Luck(0.6), tiers=(30, 60), holdout=False)
    first, accomplice = crowd.join(), crowd.join()
    forger = accomplice if tie == "accomplice" else crowd.join(sibling=first)
    crowd.finish(forger, first if tie == "accomplice" else accomplice)
    crowd.submit(2)
    crowd.work(forger, bias=0.01)
    assert crowd.wrong_results_in_use() == 60

    access.ban(crowd.folder, str(first), crowd.now)
    crowd.check()
    assert crowd.host(forger).strikes
    assert crowd.wrong_results_in_use() == 0


def test_accomplices_earn_no_trust_until_a_trusted_host_has_agreed(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.6), tiers=(60,))
    names = [crowd.join(), crowd.join()]
    for _ in range(20):
        for host in names:
            for each in crowd.assignments(host):
                crowd.deliver(host, each, bias=0.01)
    assert crowd.count("records", "streak > 10") == 4
    assert crowd.count("results", "alone") == 0


def test_a_result_that_no_trusted_host_can_reproduce_is_withdrawn(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999))
    host = crowd.join(kinds={"toy": 1})
    crowd.deliver(host, crowd.assignments(host)[0])
    while lease := crowd.scheduler.lease_here(ABLE, [Wants.TRUSTED]):
        crowd.deliver(1, lease.assignments[0], failure="it crashed")
    assert query(tmp_path, "SELECT withdrawn_for FROM results") == [("it could not be confirmed",)]


def test_training_in_a_pause_checks_its_outliers_and_keeps_every_honest_point(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999), tiers=(24,))
    crowd.finish(crowd.join(), crowd.join())
    checked = crowd.count("results", "host_id = 1")
    steering.pause(crowd.folder, paused=True)
    assert train_emulator(crowd.folder, unwatched).summary.models == 24
    assert crowd.count("results", "host_id = 1") > checked
    assert all_done(tmp_path)


def test_a_host_that_was_ever_caught_never_stands_alone_or_with_its_like():
    def replica(number, struck):
        return Replica(
            number, number, number, trusted=False, alone=True, doubted=False, struck=struck
        )

    def valid(*struck):
        replicas = [replica(*each) for each in enumerate(struck)]
        return len(judge(replicas, set(), Replication(), spot_check=False).valid)

    assert [valid(False), valid(True), valid(True, True), valid(True, False)] == [1, 0, 0, 2]


@pytest.mark.parametrize("rules", ["", NO_CHECKS, "[replication]\nquorum = 1\n"])
def test_hosts_that_all_have_a_strike_still_finish_and_can_be_pardoned(tmp_path, rules):
    crowd = Crowd(tmp_path, extra=rules)
    pair = crowd.join(), crowd.join()
    with crowd.folder.ledger.writing() as db:
        for host in pair:
            trust.strike(db, host)
    crowd.finish(*pair)
    assert all_done(tmp_path)
    assert "no strikes" in access.lift_ban(crowd.folder, str(pair[0]), crowd.now)
    assert [crowd.host(each).strikes for each in pair] == [0, 1]


@pytest.mark.parametrize("seed", [0, 1])
def test_every_steady_forger_in_an_open_crowd_is_caught_and_no_forgery_stays(tmp_path, seed):
    found = Cheats(tmp_path, seed, 1500).run()
    assert found.forgers >= 3
    assert found.sent["rejoiner"] >= 3
    assert found.sent["lone"] == 1
    assert found.sent["two homes"] >= 3
    assert set(+found.before_training) <= {"lone", "rejoiner", "two homes"}
    assert found.before_training["rejoiner"] < 3  # It may not have left yet.
    assert (found.uncaught, found.unconfirmed, found.wrong_in_use, found.honest_struck) == (0,) * 4
    assert found.runs_a_task < 1.3


@pytest.mark.parametrize("openly", [False, True])
def test_strikes_follow_a_volunteer_who_leaves_and_joins_again(tmp_path, openly):
    crowd = Crowd(tmp_path, Luck(0), alone=True)

    def rejoin(host):
        return crowd.join_openly("ab" * 32) if openly else crowd.join(sibling=host)

    host = rejoin(None)
    for strikes in range(3):
        assert crowd.host(host).strikes == strikes
        crowd.deliver(host, crowd.assignments(host)[0], bias=0.01)
        crowd.check()
        if strikes < 2:
            crowd.scheduler.record_leaving(host)
            host = rejoin(host)
    assert crowd.host(host).state == "banned"
    with pytest.raises(NotAdmittedError, match="revoked"):
        rejoin(host)
    assert crowd.host(crowd.join_openly("cd" * 32)).strikes == 0


def test_a_strike_ends_the_standing_alone_of_all_the_volunteers_hosts(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.6), tiers=(12, 40, 41), holdout=False, alone=True)
    first, honest = crowd.join(), crowd.join()
    crowd.finish(first, honest)
    crowd.submit(2)
    for each in crowd.assignments(first):  # Forgeries, hidden behind honest results.
        crowd.deliver(first, each, bias=0.01)
    crowd.work(first)
    assert crowd.wrong_results_in_use()

    crowd.submit(3)
    crowd.work(crowd.join(sibling=first), bias=0.01)
    crowd.finish(honest, crowd.join())
    assert all_done(tmp_path)
    assert crowd.wrong_results_in_use() == 0
