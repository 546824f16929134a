import pytest

from emuherd.protocol.messages import Heartbeat, QueueAddress
from emuherd_coordinator.ledger.crowd.hosts import SILENCE
from emuherd_coordinator.server.heartbeats import HeartbeatCounter, answer_heartbeat
from tests.campaigns import ABLE, Crowd


def test_each_host_has_its_own_120_heartbeats_a_minute():
    counter = HeartbeatCounter()
    assert [counter.allows(1, 60 + beat / 10) for beat in range(121)] == [True] * 120 + [False]
    assert counter.allows(2, 119)
    assert counter.allows(1, 120)


@pytest.mark.parametrize(("hosts", "seconds"), [(1, 10), (400, 10), (600, 15), (100_000, 19)])
def test_a_large_crowd_is_asked_for_fewer_heartbeats(hosts, seconds):
    counter = HeartbeatCounter()
    for host in range(hosts):
        counter.allows(host, 0)
    counter.allows(0, 60)
    assert counter.pause() == seconds
    assert 3 * seconds < SILENCE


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
