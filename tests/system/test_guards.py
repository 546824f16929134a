"""What a volunteer's credentials can and cannot do, against a real server of our own."""

import json
import os
import shutil
import socket
import stat
import sys
from contextlib import ExitStack

import pytest
import redis
import urllib3

from emuherd.protocol.messages import API
from emuherd_worker.volunteer.client import CutOffError, RefusedError, tls_context
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, query, toy_campaign, toy_payload
from tests.hosts import HandHost
from tests.programs import Programs, free_port, is_alive, wait_until

pytestmark = pytest.mark.needs("redis")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("guards")) as programs:
        folder = toy_campaign(
            programs.folder / "campaign", tiers=(2000,), extra=NO_AUTOMATIC_TRAINING
        )
        programs.emuherd("submit", folder)
        yield programs, programs.serve(folder, "--public", "localhost", "--check-cores", 0)


@pytest.fixture
def hosts(shared, request):
    programs, server = shared
    links = programs.invite(server.folder, "--trusted"), programs.invite(server.folder)
    return [HandHost(server, link, f"{n}{request.node.name[-40:]}") for n, link in enumerate(links)]


def test_redis_lets_a_host_pop_its_own_queue_and_nothing_else(hosts):
    mine, other = hosts
    lease = mine.offered()
    connection, queue = mine.redis(), mine.credentials.queue
    popped = [json.loads(connection.brpop([queue], 5)[1])["headers"]["argsrepr"] for _ in range(2)]
    assert f"['{lease}']" in popped
    for command in (
        ["BRPOP", other.credentials.queue, 1],
        ["LPUSH", queue, "x"],
        ["LPUSH", other.credentials.queue, "x"],
        ["SET", queue, "x"],
        ["KEYS", "*"],
        ["PUBLISH", queue, "x"],
        ["ACL", "LIST"],
        ["INFO"],
        ["EVAL", "return 1", 0],
    ):
        with pytest.raises(redis.exceptions.NoPermissionError):
            connection.execute_command(*command)
    with pytest.raises(redis.AuthenticationError):
        mine.redis(username=None, password=None).ping()
    with pytest.raises(redis.ConnectionError):
        mine.redis(ssl=False).ping()


def test_a_host_cannot_touch_anothers_lease_or_reach_the_owners_side(hosts):
    mine, other = hosts
    offered = other.offered()
    with pytest.raises(RefusedError):
        mine.client.claim(offered)
    assignment, own = other.client.claim(offered).assignments[0], mine.lease()
    payload = toy_payload(assignment, None)
    for lease in (offered, own.id):
        assert mine.upload(lease, assignment.attempt, payload).status == 404
    assert other.upload(offered, assignment.attempt, payload).status == 200
    ((digest,),) = query(
        mine.folder, "SELECT digest FROM results WHERE attempt_id = ?", assignment.attempt
    )
    with pytest.raises(RefusedError):
        mine.client.fetch_input(own.id, digest, 10**6)
    with pytest.raises(RefusedError):
        mine.client.fetch_outputs(own.id, digest, assignment.job.outputs)
    for method, path in [
        ("POST", "/admin/pause"),
        ("POST", "/admin/hosts/3/ban"),
        ("GET", "/admin/hosts"),
        ("GET", "/api/v1/hosts"),
    ]:
        assert mine.request(method, path).status in (400, 401)
    assert count(mine.folder, "facts", "key = 'paused'") == 0


def test_bad_and_repeated_uploads_harm_nothing(hosts):
    host = hosts[0]
    lease = host.lease()
    assignment = lease.assignments[0]
    good, attempt = toy_payload(assignment, None), assignment.attempt
    files = len(list(host.folder.glob("results/*")))
    assert host.upload(lease.id, attempt, good + bytes(5000)).status == 413
    assert host.upload(lease.id, attempt, good, sha256="0" * 64).status == 400
    assert host.upload(lease.id, attempt, good, seconds="nan").status == 422
    assert host.upload("0" * 32, attempt, good).status == 404
    for bad in (
        b"",
        good[:-8],
        b"\x80\x04pickle",
        toy_payload(assignment, None, bias=float("nan")),
    ):
        assert host.upload(lease.id, attempt, bad).status == 422
    endless = host.request("POST", f"{API}/heartbeat", b"", **{"Content-Length": str(10**12)})
    assert endless.status == 413
    assert host.request("POST", f"{API}/heartbeat", b"[" * 100_000).status == 422
    assert len(list(host.folder.glob("results/*"))) == files

    forged = toy_payload(assignment, None, bias=1)
    receipts = [
        host.upload(lease.id, attempt, each).json()["receipt"] for each in (good, good, forged)
    ]
    assert receipts == ["taken", "repeated", "repeated"]
    assert query(host.folder, "SELECT credit FROM hosts WHERE id = ?", host.credentials.host) == [
        (1,)
    ]


def begin(host, head):
    """A request whose body never comes."""
    plain = socket.create_connection(("localhost", host.membership.address.port), timeout=10)
    sender = tls_context(host.membership.certificate).wrap_socket(
        plain, server_hostname="localhost"
    )
    sender.sendall(head.encode())
    return sender


def test_a_large_body_that_nobody_wants_is_not_waited_for(hosts):
    for line, status in ((f"POST {API}/leave", b" 401 "), ("GET /healthz", b" 200 ")):
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**9}\r\n\r\n"
        with begin(hosts[0], head) as sender:
            assert status in sender.recv(20)


def test_a_worker_hears_that_its_large_result_is_unknown(hosts):
    assert hosts[0].upload("0" * 32, 10**9, bytes(30 * 10**6)).status == 404


def test_an_upload_that_is_cut_off_is_worth_trying_again(programs):
    folder = toy_campaign(programs.folder / "campaign", extra=NO_AUTOMATIC_TRAINING)
    host = HandHost(server := programs.serve(folder), programs.invite(server.folder), "cut")
    head = f"POST {API}/heartbeat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    with socket.create_connection(("localhost", host.membership.address.port), 10) as sender:
        sender.sendall(f"{head}Authorization: Bearer {host.credentials.token}\r\n\r\n{{".encode())
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(20) == b""  # No refusal, after which a worker would drop its result.


def test_a_host_that_floods_or_dawdles_holds_up_only_itself(hosts):
    rude, other = hosts
    head = f"POST {API}/heartbeat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    head += f"Authorization: Bearer {rude.credentials.token}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(begin(rude, head))
        wait_until(lambda: b"at once" in rude.request("POST", f"{API}/heartbeat", b"{}").data, 10)
        assert b" 429 " in stack.enter_context(begin(rude, head)).recv(20)
    answers = (rude.request("POST", f"{API}/heartbeat", b"{}") for _ in range(241))
    assert any(
        (each.status, b"Too many heartbeats" in each.data) == (429, True) for each in answers
    )
    assert other.beat(cores=0).credit == 0


def test_a_banned_host_is_cut_off_at_once(shared, hosts):
    host = hosts[1]
    lease, connection = host.lease(), host.redis(single_connection_client=True)
    assert connection.ping()
    shared[0].emuherd("ban", host.folder, host.credentials.host)
    assignment = lease.assignments[0]
    assert host.upload(lease.id, assignment.attempt, toy_payload(assignment, None)).status == 401
    with pytest.raises(CutOffError, match="banned"):
        host.beat()

    def refused():
        try:
            return not connection.ping()
        except redis.ConnectionError:
            return True

    assert wait_until(refused, 5)
    assert not count(
        host.folder, "attempts", f"host_id = {host.credentials.host} AND state = 'open'"
    )


def test_joining_needs_a_living_invitation_and_the_right_certificate(shared):
    programs, server = shared
    link, home = programs.invite(server.folder), programs.folder / "refused"
    address, pin = link.split("#")[0], link.split(",")[1]
    other_pin = link[:-1] + ("0" if link[-1] != "0" else "1")
    for bad, message in [
        (f"{address}#open,{pin}", "no such invitation"),
        (other_pin, "not the one in the link"),
        (link.split(",")[0], "didn't prove who it is"),
    ]:
        assert message in programs.worker("join", bad, "--home", home, fails=True).stderr
    joined = programs.join(link, "invited")
    programs.emuherd(
        "revoke", server.folder, query(server.folder, "SELECT max(id) FROM volunteers")[0][0]
    )
    assert "revoked" in programs.worker("join", link, "--home", home, fails=True).stderr

    for secret in (
        joined / "membership.json",
        *server.folder.glob("server/*.pem"),
        server.folder / "server",
    ):
        assert not stat.S_IMODE(secret.stat().st_mode) & 0o077
    token = json.loads((joined / "membership.json").read_text())["credentials"]["token"]
    assert token not in str(query(server.folder, "SELECT * FROM hosts"))


def test_a_silent_caller_holds_up_nobody_and_plain_http_gets_nothing(hosts):
    address = hosts[0].membership.address
    with socket.create_connection((address.host, address.port)):
        client = urllib3.PoolManager(ssl_context=hosts[0]._pool.connection_pool_kw["ssl_context"])
        assert client.request("GET", f"{address}/healthz", timeout=10, retries=False).status == 200
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.request("GET", f"http://{address.host}:{address.port}/healthz", retries=False)


def test_a_killed_servers_redis_is_ended_even_after_a_backup_is_restored(programs):
    folder = toy_campaign(programs.folder / "campaign")
    server, copy = programs.serve(folder), programs.folder / "copy"
    (leftover,) = (each for each in server.process.children() if "redis" in each.name())
    programs.emuherd("backup", folder, copy)
    programs.kill(server)
    shutil.rmtree(folder)
    copy.rename(folder)
    assert is_alive(leftover)
    programs.serve(folder)
    assert not is_alive(leftover)


def test_a_public_server_refuses_an_unencrypted_redis(programs):
    folder = toy_campaign(programs.folder / "campaign")
    options = ["--public", "localhost", "--redis", "redis://127.0.0.1:1"]
    assert "must be encrypted" in programs.emuherd("serve", folder, *options, fails=True).stderr


@pytest.mark.parametrize(("failures", "outcome"), [(2, "Log in once"), (3, "start: no luck")])
def test_redis_gets_three_tries_to_start(programs, tmp_path, failures, outcome):
    (tmp_path / "redis-server").write_text(
        f"#!/bin/sh\necho >> tries\n[ $(wc -l < tries) -le {failures} ] && echo no luck && exit 1\n"
        f'exec {shutil.which("redis-server")} "$@"'
    )
    (tmp_path / "redis-server").chmod(0o755)
    folder, path = toy_campaign(tmp_path / "campaign"), f"{tmp_path}:{os.environ['PATH']}"
    assert programs.start("emuherd", "serve", folder, "--port", free_port(), PATH=path).says(
        outcome
    )


def test_a_redis_that_dies_as_the_server_starts_is_started_again(programs):
    script = """
import psutil
from emuherd_coordinator.cli import main
from emuherd_coordinator.server.broker import Broker

def and_then_die(*arguments):
    reconcile(*arguments)
    Broker.reconcile_users = reconcile
    for redis in psutil.Process().children():
        redis.kill()

reconcile, Broker.reconcile_users = Broker.reconcile_users, and_then_die
main()
"""
    folder = toy_campaign(programs.folder / "campaign")
    server = programs.start(sys.executable, "-c", script, "serve", folder, "--port", free_port())
    assert server.says("Redis is back.")
