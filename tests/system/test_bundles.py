"""A lease's results sent together, to a real server."""

import pytest

from emuherd.protocol.messages import API
from emuherd.protocol.uploads import MAX_BUNDLE_BYTES, Upload, pack
from emuherd.protocol.work import Outcome
from emuherd_worker.volunteer import uploader
from emuherd_worker.volunteer.client import UnreachableError
from emuherd_worker.volunteer.outbox import Outbox
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, toy_campaign, toy_payload
from tests.hosts import HandHost
from tests.programs import Programs, wait_until

pytestmark = pytest.mark.needs("redis")
OUTCOME = Outcome(seconds=1, elapsed=1)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Each result is a ninth of the largest bundle."""
    with Programs(tmp_path_factory.mktemp("bundles")) as programs:
        folder = toy_campaign(
            programs.folder / "campaign", (600,), "ballast = 27_000", NO_AUTOMATIC_TRAINING
        )
        programs.emuherd("submit", folder)
        yield programs, programs.serve(folder, "--check-cores", 0)


@pytest.fixture
def host(shared, request):
    programs, server = shared
    return HandHost(server, programs.invite(server.folder, "--trusted"), request.node.name[-40:])


def finished(lease, bias=0.0):
    payloads = {each.attempt: toy_payload(each, None, bias) for each in lease.assignments}
    return [(Upload.of(lease.id, n, OUTCOME, each), each) for n, each in payloads.items()]


def send(host, lease, bundle, tail=b""):
    content = b"".join(pack(*each) for each in bundle) + tail
    return host.request("PUT", f"{API}/leases/{lease.id}/bundle", content)


def attempts(host, state):
    return count(
        host.folder, "attempts", f"host_id = {host.credentials.host} AND state = '{state}'"
    )


def filled(folder, uploads):
    outbox = Outbox(folder)
    for each in uploads:
        outbox.put(*each)
    return outbox


def test_a_bundle_counts_once_and_may_hold_a_failure(host):
    first, second, (third, _) = finished(lease := host.lease())[:3]
    failure = Outcome(seconds=1, elapsed=1, failure="it broke")
    assert send(host, lease, []).json() == {"receipts": []}
    assert send(host, lease, [first]).json() == {"receipts": ["taken"]}
    bundle = [first, (Upload.of(lease.id, third.attempt, failure, b""), b""), second]
    assert send(host, lease, bundle).json() == {"receipts": ["repeated", "taken", "taken"]}
    assert (attempts(host, "delivered"), attempts(host, "failed")) == (2, 1)
    assert host.beat().credit == 2


def test_a_bundle_that_ends_badly_leaves_no_file_without_its_result(host):
    good, other = finished(lease := host.lease()), finished(lease, bias=0.5)
    strange = Upload.of("0" * 32, good[9][0].attempt, OUTCOME, good[9][1]), good[9][1]
    tails = [
        pack(*other[0]),
        pack(*strange),
        pack(*finished(lease, bias=float("nan"))[9]),
        pack(*good[9])[:-1],
        pack(good[9][0], other[9][1]),
        (10**15).to_bytes(8),
    ]
    assert [
        send(host, lease, [each], tail).status for each, tail in zip(good, tails, strict=False)
    ] == [422] * 6
    assert attempts(host, "delivered") == 6
    assert len(list(host.folder.glob("results/*"))) == count(host.folder, "results")
    too_long = {"Content-Length": str(MAX_BUNDLE_BYTES + 1)}
    assert host.request("PUT", f"{API}/leases/{lease.id}/bundle", b"", **too_long).status == 413


def test_a_host_cant_answer_anothers_lease(host, shared):
    programs, server = shared
    thief = HandHost(server, programs.invite(server.folder, "--trusted"), "thief")
    lease = host.lease()
    assert send(thief, lease, finished(lease)[:2]).status == 422
    assert attempts(host, "delivered") == 0


def test_an_outbox_goes_in_bundles_that_fit(host, tmp_path, monkeypatch):
    outbox = filled(tmp_path, finished(host.lease())[:12])
    monkeypatch.delattr(type(host.client), "deliver")
    uploader.deliver_all(outbox, host.client)
    assert (len(outbox), attempts(host, "delivered")) == (0, 12)


def test_one_bad_result_costs_its_bundle_nothing(host, tmp_path):
    uploads = finished(lease := host.lease())[:8]
    uploads[1] = finished(lease, bias=float("nan"))[1]
    uploader.deliver_all(outbox := filled(tmp_path, uploads), host.client)
    assert (len(outbox), attempts(host, "delivered")) == (0, 7)


def test_results_wait_for_the_rest_of_their_lease_but_not_for_ever(host, tmp_path, monkeypatch):
    busy, done = host.lease(), host.lease()
    outbox = filled(tmp_path, [finished(busy)[0], finished(done)[0]])
    monkeypatch.setattr(uploader, "_LONGEST_GATHERING", 4)
    uploader.Uploader(outbox, host.client, lambda: {busy.id})
    wait_until(lambda: done.id not in outbox.leases(), 10)
    assert outbox.leases() == {busy.id}
    wait_until(lambda: attempts(host, "delivered") == 2, 20)


@pytest.mark.parametrize("mishap", ["hung up on", "cut between parcels"])
def test_a_bundle_that_doesnt_get_through_goes_one_by_one(host, tmp_path, monkeypatch, mishap):
    uploads, through = finished(host.lease())[:3], host.client._send

    def on_the_way(method, path, body):
        if path.endswith("bundle") and mishap == "hung up on":
            raise UnreachableError
        return through(method, path, body[: len(pack(*uploads[0]))])

    monkeypatch.setattr(host.client, "_send", on_the_way)
    uploader.deliver_all(outbox := filled(tmp_path, uploads), host.client)
    assert (len(outbox), attempts(host, "delivered")) == (0, 3)
