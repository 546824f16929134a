"""What differs among real machines: locales, certificate authorities and service managers."""

import os
import re
import shutil
from pathlib import Path

import pytest

from emuherd_coordinator.server.certificates import generated_certificate
from emuherd_worker.volunteer.home import Home
from tests.campaigns import NO_AUTOMATIC_TRAINING, count, toy_campaign
from tests.programs import free_port, wait_until

pytestmark = pytest.mark.needs("redis")


@pytest.fixture
def folder(programs):
    path = toy_campaign(programs.folder / "campaign", extra=NO_AUTOMATIC_TRAINING)
    programs.emuherd("submit", path)
    return path


def test_redis_starts_in_a_locale_that_is_not_installed(programs, folder):
    """Whatever Redis is installed, this one refuses a missing locale as 7.2 and later do."""
    strict = programs.folder / "redis-server"
    strict.write_text(
        '#!/bin/sh\n[ -z "$(locale 2>&1 >/dev/null)" ] || exit 1\n'
        f'exec {shutil.which("redis-server")} "$@"\n'
    )
    strict.chmod(0o755)
    path = f"{programs.folder}{os.pathsep}{os.environ['PATH']}"
    programs.serve(folder, PATH=path, LC_ALL="xx_XX.UTF-8").says("Serving the campaign")


def test_a_pinned_queue_is_not_trusted_on_the_word_of_a_system_authority(programs, folder):
    """Redis's certificate is among the system's authorities, but isn't the pinned one."""
    own = generated_certificate(programs.folder, "localhost")
    (programs.folder / "other").mkdir()
    other, port = generated_certificate(programs.folder / "other", "localhost"), free_port()
    redis = programs.start(
        "redis-server",
        *("--port", 0, "--bind", "127.0.0.1", "--save", "", "--requirepass", "secret"),
        *("--tls-port", port, "--tls-auth-clients", "no", "--loglevel", "verbose"),
        *("--tls-cert-file", own.chain_file, "--tls-key-file", own.key_file),
    )
    redis.says("Ready to accept")
    system = {"SSL_CERT_FILE": str(own.chain_file)}
    url = f"rediss://:secret@localhost:{port}?ssl_ca_certs={other.chain_file}"
    programs.serve(folder, "--redis", url, **system)
    programs.work(programs.join(programs.invite(folder, "--trusted"), "own"), **system)
    wait_until(lambda: "unknown ca" in redis.output or count(folder, "leases", "claimed_at"))
    assert not count(folder, "leases", "claimed_at")


def test_systemd_restarts_a_worker_that_crashed_and_not_one_that_is_banned(programs, folder):
    unit = (Path(__file__).parents[2] / "deploy/emuherd-worker.service").read_text()
    final = int(re.search(r"^RestartPreventExitStatus=(\d+)$", unit, re.MULTILINE)[1])
    programs.serve(folder)
    home = programs.join(programs.invite(folder), "own")
    (home / "celery.py").write_text("raise RuntimeError")
    crashed = programs.work(home, PYTHONPATH=f"{home}{os.pathsep}{os.environ['PYTHONPATH']}")
    assert crashed.process.wait(60) not in (0, final)
    assert "Traceback" in crashed.output

    programs.emuherd("ban", folder, Home(home).membership().credentials.host)
    banned = programs.worker("run", "--home", home, fails=True)
    assert "banned" in banned.stderr
    assert banned.returncode == final
