"""The web server around a small application, with clients that are slow, silent or too many."""

import hashlib
import socket
import threading
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import urllib3
from flask import Flask, Response, request

from emuherd.protocol.join_link import Address
from emuherd.protocol.messages import API
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import Outcome
from emuherd_coordinator.server.certificates import generated_certificate
from emuherd_coordinator.server.exposure import Listener
from emuherd_coordinator.server.http import exchange, listening, resources
from emuherd_worker.volunteer import uploader
from emuherd_worker.volunteer.client import BusyError, Client, tls_context
from emuherd_worker.volunteer.outbox import Outbox
from tests.programs import free_port


class Served:
    def __init__(self, folder, stack):
        self.port, self.stack, self.gate = free_port(), stack, threading.Event()
        self.certificate = generated_certificate(folder, "localhost")
        self.context = tls_context(self.certificate.leaf)
        web = Listener("127.0.0.1", self.certificate)
        stack.enter_context(listening.listening(self.app(), web, self.port, folder))
        stack.callback(self.gate.set)

    def app(self):
        app = Flask(__name__)
        app.add_url_rule("/", "page", lambda: request.headers.get("X-Forwarded-For", "page"))
        app.add_url_rule("/large", "large", lambda: bytes(30 * 10**6))

        app.add_url_rule("/broken", "broken", lambda: (bytes(1 // n) for n in (1, 0)))
        app.add_url_rule(
            f"{API}/leases/a/inputs/<digest>", "input", lambda digest: bytes(2 * 10**6)
        )

        @app.put(f"{API}/<path:rest>")
        def upload(rest):
            if request.environ.get(exchange.BODY_UNREAD):
                return Response(status=100)
            if rest == "held":
                self.gate.wait(60)
            return hashlib.sha256(request.get_data()).hexdigest()

        return app

    def request(self, method, path, body=None, **options):
        with urllib3.PoolManager(ssl_context=self.context, retries=False, timeout=60) as pool:
            return pool.request(method, f"https://localhost:{self.port}{path}", body, **options)

    def silent(self):
        return self.stack.enter_context(socket.create_connection(("127.0.0.1", self.port), 30))

    def begin(self, text):
        sender = self.context.wrap_socket(self.silent(), server_hostname="localhost")
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # To arrive in order.
        self.stack.enter_context(sender).sendall(text.encode())
        return sender

    def begin_upload(self, length):
        return self.begin(f"PUT {API}/x HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\nx")


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda: Served(tmp_path, stack)


def test_slow_and_silent_connections_take_no_thread_and_are_served_in_the_end(serve):
    server, before = serve(), threading.active_count()
    for _ in range(100):
        server.silent()
        server.begin("GET / HT")
    slow = [server.begin_upload(50_000) for _ in range(150)]
    assert server.request("GET", "/").data == b"page"
    assert threading.active_count() <= before + 3
    for sender in slow:
        sender.sendall(b"x" * 49_999)
        assert hashlib.sha256(b"x" * 50_000).hexdigest().encode() in sender.recv(1000)


def test_when_connections_run_out_the_longest_quiet_one_makes_room(serve, monkeypatch):
    monkeypatch.setattr(listening, "_room_for_connections", lambda: 3)
    server = serve()
    first, *others = (server.begin("GET / HTTP/1.1\r\n") for _ in range(3))
    assert server.request("GET", "/").data == b"page"
    assert first.recv(10) == b""
    for sender in others:
        sender.sendall(b"Host: a\r\n\r\n")
        assert b" 200 " in sender.recv(20)


def test_a_body_or_a_reader_that_stalls_is_hung_up_on(serve, monkeypatch):
    monkeypatch.setattr(exchange, "_STALLED_SECONDS", 0.5)
    server = serve()
    reader = server.begin("GET /large HTTP/1.1\r\nHost: a\r\n\r\n")
    assert b" 200 " in reader.recv(20)
    for _ in range(3):
        assert server.begin_upload(100).recv(10) == b""
    assert len(reader.makefile("rb").read()) < 30 * 10**6


@pytest.mark.parametrize("size", [0, 16_000, 16_001, 2 * 16_384, 1_999_999, 5_000_000])
@pytest.mark.parametrize("memory", [1000, 10**8])
def test_a_body_arrives_whole_through_memory_or_the_disk(serve, monkeypatch, size, memory):
    monkeypatch.setattr(resources, "_MAX_BODY_MEMORY", memory)
    body = hashlib.shake_128().digest(size)
    reply = serve().request("PUT", f"{API}/x", body)
    assert reply.data.decode() == hashlib.sha256(body).hexdigest()


def test_bodies_keep_within_their_memory_and_give_it_back(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_MAX_BODY_MEMORY", 2500)
    shared = resources.Resources(10, tmp_path)
    bodies = [resources.Body(shared) for _ in range(5)]
    for body in bodies:
        body.append(bytes(1000))
    assert shared.body_memory == 2000
    for body in bodies:
        assert body.rewound().read() == bytes(1000)
        body.close()
    assert shared.body_memory == 0


def test_past_its_capacity_it_asks_a_worker_to_wait_and_still_shows_pages(
    serve, tmp_path, monkeypatch
):
    server, outbox = serve(), Outbox(tmp_path / "outbox")
    for attempt in (1, 2):
        payload = bytes(500_000)
        outbox.put(Upload.of("0" * 32, attempt, Outcome(seconds=1, elapsed=1), payload), payload)
    client = Client(Address("localhost", server.port, True), server.certificate.leaf, "0" * 32)
    held = [server.begin(f"PUT {API}/held HTTP/1.1\r\nHost: a\r\n\r\n") for _ in range(32)]
    assert server.request("GET", "/").data == b"page"
    assert server.request("PUT", f"{API}/x").status == 503
    with_body = f"PUT {API}/held HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx"
    held += [server.begin(with_body) for _ in range(32)]
    assert server.request("GET", "/").data == b"page"
    with pytest.raises(BusyError) as busy:
        uploader.deliver_all(outbox, client)
    assert 5 <= busy.value.seconds <= 30
    assert len(outbox) == 2
    lengths, environ = [], exchange._environ
    monkeypatch.setattr(
        exchange,
        "_environ",
        lambda *given: lengths.append(given[1]["Content-Length"]) or environ(*given),
    )
    with pytest.raises(BusyError):
        uploader.deliver_all(outbox, client)
    assert lengths == ["0"]
    monkeypatch.undo()
    server.gate.set()
    assert {sender.recv(12) for sender in held} == {b"HTTP/1.1 200"}
    assert server.request("PUT", f"{API}/x").status == 200


def test_uploads_whose_bodies_come_late_cant_queue_without_end(serve):
    server = serve()
    head = f"PUT {API}/held HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n"
    senders = [server.begin(head) for _ in range(135)]
    assert server.request("GET", "/").data == b"page"
    for sender in senders:
        sender.sendall(b"x")
    assert server.request("GET", "/").data == b"page"
    server.gate.set()
    assert Counter(sender.recv(12)[-3:] for sender in senders) == {b"200": 128, b"503": 7}


def test_unread_replies_have_a_budget_and_a_worker_waits_for_its_input(serve, monkeypatch):
    monkeypatch.setattr(resources, "_MAX_REPLY_MEMORY", 10**7)
    server, waits, payload = serve(), [], bytes(2 * 10**6)
    reader = server.begin("GET /large HTTP/1.1\r\nHost: a\r\n\r\n")
    assert b" 200 " in reader.recv(20)
    assert server.request("GET", "/").data == b"page"
    clock = SimpleNamespace(sleep=lambda seconds: (waits.append(seconds), reader.close()))
    monkeypatch.setattr("emuherd_worker.volunteer.client.time", clock)
    client = Client(Address("localhost", server.port, True), server.certificate.leaf)
    assert client.fetch_input("a", hashlib.sha256(payload).hexdigest(), len(payload)) == payload
    assert waits


def test_a_reply_that_fails_half_way_is_answered_all_the_same(serve):
    assert serve().request("GET", "/broken").status == 500


def test_a_body_of_no_stated_length_and_a_header_in_disguise_get_nowhere(serve):
    server = serve()
    assert b" 411 " in server.begin("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n").recv(20)
    assert server.request("GET", "/", headers={"X_Forwarded_For": "1.2.3.4"}).data == b"page"
