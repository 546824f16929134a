import pytest

from emuherd.protocol.messages import Heartbeat, QueueAddress
from emuherd_coordinator.ledger.crowd.hosts import SILENCE
from emuherd_coordinator.server.heartbeats import HeartbeatCounter, answer_heartbeat
from tests.campaigns import ABLE, Crowd


def test_each_host_has_its_own_120_heartbeats_a_minute():
    pulse = HeartbeatCounter()
    assert [pulse.allows(1, 60 + beat / 10) for beat in range(121)] == [True] * 120 + [False]
    assert pulse.allows(2, 119)
    assert pulse.allows(1, 120)


@pytest.mark.parametrize(("hosts", "seconds"), [(1, 10), (400, 10), (600, 15), (100_000, 19)])
def test_a_large_crowd_is_asked_for_fewer_heartbeats(hosts, seconds):
    pulse = HeartbeatCounter()
    for host in range(hosts):
        pulse.allows(host, 0)
    pulse.allows(0, 60)
    assert pulse.pause() == seconds
    assert 3 * seconds < SILENCE


def test_only_a_large_crowd_is_asked_to_gather_its_results(tmp_path):
    crowd, pulse, asked = Crowd(tmp_path), HeartbeatCounter(), []
    host, queue = crowd.join(), QueueAddress(host=None, port=1, encrypted=True)
    with crowd.folder.ledger.reading() as db:
        for other in range(101):
            pulse.allows(other, 0)
            reply = answer_heartbeat(db, host, Heartbeat(abilities=ABLE, held=()), queue, pulse, 0)
            asked.append(reply.gather)
    assert asked == [False] * 100 + [True]
