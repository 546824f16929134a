import pytest

from emuherd.protocol.messages import Heartbeat, QueueAddress
from emuherd_coordinator.ledger.crowd.hosts import last_online
from emuherd_coordinator.server.heartbeats import (
    HeartbeatCounter,
    allowed_silence,
    answer_heartbeat,
)
from tests.campaigns import ABLE, Crowd, count


def test_each_host_has_its_own_120_heartbeats_a_minute():
    counter = HeartbeatCounter()
    assert [counter.allows(1, 60 + beat / 10) for beat in range(121)] == [True] * 120 + [False]
    assert counter.allows(2, 119)
    assert counter.allows(1, 120)


@pytest.mark.parametrize(("hosts", "seconds"), [(1, 10), (600, 30), (5000, 250), (20_000, 300)])
def test_a_large_crowd_is_asked_for_fewer_heartbeats(hosts, seconds):
    counter = HeartbeatCounter()
    for host in range(hosts):
        counter.allows(host, 0)
    counter.allows(0, 60)
    assert counter.pause() == seconds
    counter.allows(0, 5000)
    assert counter.pause() == 10


def test_a_host_keeps_its_lease_through_the_pauses_that_it_was_asked_for(tmp_path):
    crowd = Crowd(tmp_path)
    host, silence = crowd.join(), allowed_silence(250)
    crowd.scheduler.record_heartbeat(host, ABLE, (), silence=silence)
    for offer in crowd.scheduler.offer_leases():
        crowd.scheduler.claim(*offer)
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE leases SET deadline = deadline + 5000")
    held = []
    for _ in range(40):
        crowd.now += 25
        crowd.scheduler.sweep()
        held.append(count(tmp_path, "leases", "state = 'claimed'") > 0)
    assert held == [True] * 30 + [False] * 10


def test_a_host_that_vanishes_from_a_large_crowd_is_offered_work_only_once(tmp_path):
    crowd = Crowd(tmp_path, tiers=(400,))
    host, offers = crowd.join(), []
    crowd.wait(100)
    crowd.scheduler.record_heartbeat(host, ABLE, (), silence=allowed_silence(250))
    for _ in range(160):
        offers += crowd.scheduler.offer_leases()
        crowd.now += 5
        crowd.scheduler.sweep()
    assert len(offers) == 2


def test_a_restarted_server_knows_its_crowds_size_until_the_hosts_have_had_time(tmp_path):
    crowd = Crowd(tmp_path)
    gone, here = crowd.join(), crowd.join()
    for host in (gone, here):
        crowd.scheduler.record_heartbeat(host, ABLE, ())
        crowd.now += 1000
    with crowd.folder.ledger.reading() as db:
        assert last_online(db) == [here]
    counter = HeartbeatCounter(range(5000), 0)
    counter.allows(0, 100)
    assert counter.pause() == 250
    counter.allows(0, 400)
    assert counter.pause() == 10


def test_only_a_large_crowd_is_asked_to_gather_its_results(tmp_path):
    crowd, counter, asked = Crowd(tmp_path), HeartbeatCounter(), []
    host, queue = crowd.join(), QueueAddress(host=None, port=1, encrypted=True)
    with crowd.folder.ledger.reading() as db:
        for other in range(101):
            counter.allows(other, 0)
            reply = answer_heartbeat(
                db, host, Heartbeat(abilities=ABLE, held=()), queue, counter, 0
            )
            asked.append(reply.gather)
    assert asked == [False] * 100 + [True]
