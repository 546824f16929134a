"""Anybody may make any number of volunteers in an open campaign, so they count as one."""

import sqlite3
from contextlib import closing

import pytest

from emuherd.protocol.messages import JoinRequest
from emuherd_coordinator.ledger.crowd import confirmations, volunteers
from emuherd_coordinator.ledger.crowd.volunteers import NotAdmittedError
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import NO_CHECKS, Crowd, Luck, all_done, query
from tests.coordinator.training.checks.test_lone_results import with_a_record
from tests.stored import unpack

KEY = "ab" * 32


def join(folder, *, open_joining, invitation=None, key=None):
    request = JoinRequest(invitation=invitation, key=key, name=None, team=None, host_name="laptop")
    with folder.ledger.writing() as db:
        return volunteers.admit(db, request, 0, open_joining=open_joining).volunteer.id


def lone_tasks(crowd):
    with crowd.folder.ledger.reading() as db:
        return confirmations.lone_tasks(db)


def test_a_key_is_no_invitation_and_an_invitation_no_key(tmp_path):
    folder = Crowd(tmp_path).folder
    stranger = join(folder, open_joining=True, key=KEY)
    assert join(folder, open_joining=True, key=KEY) == stranger
    for secrets in ({"invitation": KEY}, {"key": KEY}, {"invitation": KEY, "key": KEY}, {}):
        with pytest.raises(NotAdmittedError):
            join(folder, open_joining=False, **secrets)
    with folder.ledger.writing() as db:
        guest, secret = volunteers.invite(db, None, 0, trusted=True)
    assert join(folder, open_joining=True, key=secret) not in (guest, stranger)
    assert join(folder, open_joining=True) != join(folder, open_joining=True)


def test_the_owners_note_makes_nobody_a_stranger(tmp_path):
    crowd = Crowd(tmp_path, Luck(0.999))
    pair = crowd.join(), crowd.join()
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE volunteers SET note = 'joined openly'")
    crowd.finish(*pair)
    assert not lone_tasks(crowd)


def test_those_who_joined_an_earlier_release_openly_are_still_known(tmp_path):
    path = unpack("0.4.0", "toy", tmp_path)
    with closing(sqlite3.connect(path / "ledger.sqlite")) as db, db:
        db.execute("INSERT INTO volunteers (id, note) VALUES (8, 'joined openly'), (9, 'a friend')")
    Folder(path)
    assert query(path, "SELECT id FROM volunteers WHERE key NOT NULL") == [(8,)]


@pytest.mark.parametrize("helper", ["invited", "trusted", "the coordinator"])
def test_two_homes_cannot_confirm_each_others_forgeries(tmp_path, helper):
    """They bias a whole tier alike, by less than the tolerance, and are first to offer replicas."""
    crowd, *homes = with_a_record(tmp_path, (8, 30), join=Crowd.join_openly)
    bias = dict.fromkeys(homes, 9e-5)
    crowd.finish(*homes, biases=bias)
    other = None if helper == "the coordinator" else crowd.join(trusted=helper == "trusted")
    helped = []

    def work():
        for home in homes:
            crowd.work(home, bias=9e-5)
        helped.append(crowd.work(other) if other else 0)
        crowd.check()

    assert crowd.train(work).summary.models == 30
    assert all_done(tmp_path)
    assert not other or helped[0] >= 10
    in_use = "SELECT result_id FROM tasks JOIN results ON results.id = result_id WHERE host_id"
    forged = f"tier = 2 AND result_id IN ({in_use} IN {tuple(homes)})"
    backed = f"id IN (SELECT task_id FROM results WHERE host_id = {other or 0})"
    assert crowd.count("tasks", f"{forged} AND NOT {backed}") == 0


def test_without_spot_checks_strangers_still_finish_a_campaign(tmp_path):
    rules = NO_CHECKS + "trust_after = 3"
    crowd, first, second = with_a_record(tmp_path, (8, 14), rules, join=Crowd.join_openly)
    crowd.work(first)
    assert crowd.train(lambda: crowd.work(second) + crowd.work(first)).summary.models == 14
    assert all_done(tmp_path)
