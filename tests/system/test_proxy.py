"""A campaign behind a real nginx, set up by the file in deploy/."""

import re
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

from emuherd_coordinator.server.certificates import generated_certificate
from emuherd_worker.volunteer.client import tls_context
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, toy_campaign
from tests.programs import Programs, free_port, nginx, wait_until

pytestmark = pytest.mark.needs("redis", "nginx")
SAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"


def start_nginx(programs, certificate, port, upstream):
    folder = programs.folder
    site = re.sub(r"/etc/letsencrypt/\S+pem", str(certificate.chain_file), SAMPLE.read_text())
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8350", f":{upstream}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;\n"
        f"events {{}}\nhttp {{ access_log off; {scratch}\n{site} }}"
    )
    started = programs.start(nginx(), "-e", "stderr", "-c", folder / "nginx.conf")

    def listens():
        assert started.process.poll() is None, started.output
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_until(listens)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("proxy")) as programs:
        folder = toy_campaign(
            programs.folder / "campaign", (4,), "ballast = 90_000", NO_AUTOMATIC_TRAINING
        )
        programs.emuherd("submit", folder)
        certificate, public, port = (
            generated_certificate(programs.folder, "localhost"),
            free_port(),
            free_port(),
        )
        start_nginx(programs, certificate, public, port)
        url = f"https://localhost:{public}"
        options = ["--proxy", url, "--certificate", certificate.chain_file, "--check-cores", 0]

        def visitor(address):
            return urllib3.PoolManager(
                ssl_context=tls_context(certificate.leaf),
                source_address=(address, 0),
                retries=False,
            )

        yield programs, programs.serve(folder, *options, port=port), url, visitor


def test_a_worker_joins_and_works_by_the_proxys_address(proxied):
    programs, server, url, _ = proxied
    link = programs.invite(server.folder, "--trusted")
    assert link.startswith(f"{url}/join#")
    programs.work(programs.join(link, "behind"))
    wait_until(lambda: not count(server.folder, "tasks", "state != 'done'"), 120)
    assert count(server.folder, "results") >= 4


def test_bad_logins_block_only_their_sender_and_the_owner_can_act(proxied):
    _, server, url, visitor = proxied
    stranger, owner = visitor("127.0.0.2"), visitor("127.0.0.1")
    tries = [
        stranger.request("GET", f"{url}/login/0", headers={"X-Forwarded-For": f"10.0.0.{n}"}).status
        for n in range(11)
    ]
    assert tries == [403] * 10 + [429]

    def cookie(reply):
        assert "Secure" in reply.headers["Set-Cookie"]
        return {"Cookie": reply.headers["Set-Cookie"].split(";")[0]}

    assert server.url == url
    page = owner.request(
        "GET", f"{url}/admin/", headers=cookie(owner.request("GET", server.login_link))
    )
    token = re.search(r'name="csrf_token" value="([^"]+)"', page.data.decode())[1]
    headers = cookie(page) | {"Referer": f"{url}/admin/"}
    assert (
        owner.request("POST", f"{url}/logout", fields={"csrf_token": token}, headers=headers).status
        == 302
    )


@pytest.mark.parametrize("url", ["http://localhost", "https://localhost/titan", "https://a:x", "a"])
def test_a_proxy_that_links_couldnt_reach_safely_is_refused(programs, url):
    folder = toy_campaign(programs.folder / "campaign")
    assert "--proxy takes" in programs.emuherd("serve", folder, "--proxy", url, fails=True).stderr
