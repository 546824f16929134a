"""What a ban or a pardon does to the work, and what the owner and the log are told of it."""

import pytest

from emuherd.errors import InputError
from emuherd_coordinator.admin import access
from emuherd_coordinator.ledger.crowd import events
from tests.campaigns import NO_CHECKS, Crowd, Luck, all_done, count
from tests.coordinator.ledger.crowd.test_trust import NO_REPLICAS


@pytest.fixture
def crowd(tmp_path):
    """Hosts 2 and 3 have both computed each of the 10 tasks."""
    crowd = Crowd(tmp_path, Luck(0.999), alone=True, extra=NO_CHECKS)
    crowd.finish(crowd.join(), crowd.join())
    assert all_done(tmp_path)
    return crowd


def test_a_ban_that_withdraws_nothing_says_what_it_reopened(crowd):
    reply = access.ban(crowd.folder, "2", crowd.now)
    assert crowd.count("tasks", "state = 'queued'") == 10
    assert "Reopened 10 finished tasks" in reply
    assert "Withdrew" not in reply
    assert "wait for a third volunteer" in crowd.status().waiting[0]
    assert "banned already" in access.ban(crowd.folder, "2", crowd.now)


def test_banning_all_of_an_invitations_hosts_says_what_it_did(crowd):
    access.ban(crowd.folder, "2", crowd.now)
    reply = access.revoke(crowd.folder, 3, crowd.now, ban_hosts=True)
    assert "1 host banned. Withdrew 20 results" in reply


def test_two_volunteers_go_on_once_a_ban_is_lifted(crowd):
    access.ban(crowd.folder, "2", crowd.now)
    assert "finishes 10 tasks" in access.lift_ban(crowd.folder, "2", crowd.now)
    assert all_done(crowd.path)
    assert crowd.count("records", "host_id = 2 AND (streak OR vouched)") == 0
    crowd.submit(2)
    crowd.finish(2, 3)
    assert all_done(crowd.path)


def test_a_pardon_does_not_speak_for_a_host_that_stays_banned(crowd):
    sibling = crowd.join(sibling=2)
    access.revoke(crowd.folder, 2, crowd.now, ban_hosts=True)
    access.lift_ban(crowd.folder, str(sibling), crowd.now)
    assert crowd.count("tasks", "state = 'done'") == 0


def test_a_pardon_brings_back_nothing_that_was_withdrawn(tmp_path):
    crowd = Crowd(tmp_path, alone=True, extra=NO_REPLICAS)
    crowd.work(crowd.join(), bias=0.5)
    access.ban(crowd.folder, "2", crowd.now)
    access.lift_ban(crowd.folder, "2", crowd.now)
    assert crowd.count("results", "standing != 'withdrawn'") == 0


@pytest.mark.parametrize("which", ["1", "9" * 30, "coordinator", "\udcff"])
def test_only_a_volunteers_host_can_be_banned(crowd, which):
    with pytest.raises(InputError, match="No volunteer's host"):
        access.ban(crowd.folder, which, crowd.now)


def test_strikes_an_automatic_ban_and_their_withdrawals_are_logged_once(tmp_path):
    crowd = Crowd(tmp_path, Luck(0), alone=True)
    cheat = crowd.join()
    for _ in range(3):
        crowd.deliver(cheat, crowd.assignments(cheat)[0], bias=0.01)
        crowd.check()
        crowd.scheduler.take_back()
    assert events.take(crowd.folder.ledger) == [
        "Withdrew a result of host 2: it disagrees with the accepted result (3 times).",
        "Host 2 (private-host) has a strike, for a wrong result (3 times).",
        "Banned host 2 (private-host) at strike 3, and revoked its invitation.",
    ]
    assert events.take(crowd.folder.ledger) == []


def test_without_a_server_the_oldest_events_are_counted_and_dropped(crowd):
    with crowd.folder.ledger.writing() as db:
        for number in range(300):
            events.record(db, f"Event {number}.")
    first, *rest = events.take(crowd.folder.ledger)
    assert first.endswith(f"({300 - len(rest)} times).")
    assert rest == [f"Event {number}." for number in range(300 - len(rest), 300)]
    assert len(rest) <= 200


@pytest.mark.needs("redis")
def test_the_servers_log_names_a_ban_that_a_command_made(programs):
    crowd = Crowd(programs.folder / "campaign", tiers=(3,), holdout=False, extra=NO_REPLICAS)
    crowd.work(crowd.join(kinds={"toy": 1}))
    crowd.work(crowd.join())
    server = programs.serve(crowd.path)
    programs.emuherd("ban", crowd.path, 2)
    server.says("Banned host 2 (private-host) and revoked its invitation. Withdrew 6 results")
    assert "Withdrew a result of host 2: nobody confirms it" in server.output
    assert "Withdrew a result: its input was withdrawn (3 times)." in server.output
    assert count(crowd.path, "results", "standing = 'withdrawn'") == 6
