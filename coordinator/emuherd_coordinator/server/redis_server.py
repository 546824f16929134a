"""The Redis that carries lease ids: a private one that is supervised here, or the owner's own."""

import logging
import os
import secrets
import shutil
import ssl
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import psutil
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from emuherd.errors import EmuherdError, InputError
from emuherd.files import write_atomically
from emuherd.protocol.join_link import is_loopback
from emuherd.protocol.messages import QueueAddress
from emuherd_coordinator.server.certificates import Certificate

_log = logging.getLogger(__name__)

HOW_TO_GET_REDIS = (
    "redis-server is not installed: get it with 'sudo apt install redis-server' "
    "(or 'brew install redis'), or name a Redis with --redis."
)
_RESTART_PAUSE = 1.0
_MAX_FAILED_STARTS = 3


@dataclass(frozen=True)
class RedisAccess:
    """How the coordinator reaches Redis, with all rights, and how volunteers do."""

    host: str
    username: str | None
    password: str | None
    tls: dict[str, Any] | None
    for_volunteers: QueueAddress


def existing_redis(url: str, *, public: bool) -> RedisAccess:
    """Read the URL of the owner's own Redis.

    Volunteers use its host and port too. `?ssl_ca_certs=FILE` names its certificate authority.
    """
    try:
        parts = urlsplit(url)
        encrypted = {"redis": False, "rediss": True}[parts.scheme]
        options = {name: values[-1] for name, values in parse_qs(parts.query).items()}
        authority_file = options.pop("ssl_ca_certs", None)
        address = QueueAddress(
            host=parts.hostname or "",
            port=parts.port or 6379,
            database=int(parts.path.strip("/") or 0),
            encrypted=encrypted,
            authority=_certificates_in(Path(authority_file)) if authority_file else None,
        )
        if options:
            raise ValueError
    except (KeyError, ValueError):
        raise InputError(
            "--redis takes rediss://user:password@host:port, and no option but ssl_ca_certs."
        ) from None
    host = str(address.host)
    if not encrypted and (public or not is_loopback(host)):
        raise InputError("Beyond this machine Redis must be encrypted; give a rediss:// URL.")
    return RedisAccess(
        host,
        unquote(parts.username) if parts.username else None,
        unquote(parts.password) if parts.password else None,
        _tls(address.authority, check_name=True) if encrypted else None,
        address,
    )


def installed_redis() -> str | None:
    """The path of redis-server or valkey-server, if either is installed."""
    return shutil.which("redis-server") or shutil.which("valkey-server")


class PrivateRedis:
    """A Redis process of our own. The ledger can rebuild all it holds, so it is just restarted."""

    def __init__(
        self, program: str, folder: Path, interface: str, port: int, certificate: Certificate | None
    ) -> None:
        self._program = program
        self._folder = folder.resolve()
        self._process: subprocess.Popen[bytes] | None = None
        self._started, self._starts = 0.0, 0
        password = secrets.token_hex()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(interface, interface)
        # The coordinator reaches it by an address that the certificate need not name.
        tls = _tls(certificate.leaf, check_name=False) if certificate else None
        address = QueueAddress(host=None, port=port, encrypted=certificate is not None)
        self.access = RedisAccess(host, "coordinator", password, tls, address)
        self._settings = [
            f"bind {interface}",
            *(_tls_settings(certificate, port) if certificate else [f"port {port}"]),
            "protected-mode no",
            "user default off",
            f"user coordinator on #{sha256(password.encode()).hexdigest()} ~* +@all",
            'save ""',
            "maxmemory 256mb",
            "maxmemory-policy noeviction",
            "proto-max-bulk-len 1mb",
            "client-query-buffer-limit 1mb",
            "tcp-keepalive 60",
            "tcp-backlog 4096",
            "maxclients 100000",  # Redis lowers it to what the limit on open files allows.
            "timeout 30",  # It spares those that wait for a lease, so each host keeps just one.
            "loglevel warning",
        ]

    def keep_running(self) -> None:
        """Start Redis, or start it again if it has ended."""
        if self._process and (
            self._process.poll() is None or time.monotonic() < self._started + _RESTART_PAUSE
        ):
            return
        if self._process:
            _log.warning("Redis ended with status %d, and starts again.", self._process.returncode)
        write_atomically(
            self._folder / "redis.conf", "\n".join([*self._settings, ""]).encode(), 0o600
        )
        with (self._folder / "redis.log").open("wb") as log:
            self._process = subprocess.Popen(
                [self._program, str(self._folder / "redis.conf")],
                cwd=self._folder,
                # From 7.2 on it won't start in a locale that isn't installed, as often over ssh.
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started, self._starts = time.monotonic(), self._starts + 1

    def check_started(self) -> None:
        """Raise an error if Redis has failed to start several times. Once may be bad luck."""
        if (
            self._process
            and self._process.poll() is not None
            and self._starts >= _MAX_FAILED_STARTS
        ):
            raise EmuherdError(f"redis-server wouldn't start: {self._last_log_line()}.")

    def _last_log_line(self) -> str:
        lines = (self._folder / "redis.log").read_text(errors="replace").split("\n")
        return next((line for line in reversed(lines) if line.strip()), "it said nothing")[-200:]

    def stop(self) -> None:
        """End the Redis process."""
        if self._process:
            self._process.kill()
            self._process.wait()


def end_leftover_redis(folder: Path) -> None:
    """End a Redis that a killed server left holding the port. It needs the scheduler's lock.

    That Redis is known by its working folder, which holds even after a backup is restored there.
    """
    for process in psutil.process_iter(["name", "cwd"]):
        named = (process.info["name"] or "").startswith(("redis", "valkey"))
        if named and process.info["cwd"] == str(folder.resolve()):
            with suppress(psutil.Error):
                process.kill()
                for _ in range(100):  # Until its sockets are closed. It may stay a zombie.
                    if process.status() == psutil.STATUS_ZOMBIE:
                        break
                    time.sleep(0.05)
            time.sleep(0.1)


def _certificates_in(path: Path) -> str:
    """Only the certificates in a PEM file: volunteers get this text, and it may hold a key too."""
    certificates = x509.load_pem_x509_certificates(path.read_bytes())
    return "".join(cert.public_bytes(Encoding.PEM).decode() for cert in certificates)


def _tls(authority: str | None, *, check_name: bool) -> dict[str, Any]:
    return {
        "ssl_cert_reqs": ssl.CERT_REQUIRED,
        "ssl_check_hostname": check_name,
        "ssl_ca_data": authority,
        "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],
    }


def _tls_settings(certificate: Certificate, port: int) -> list[str]:
    def quoted(path: Path) -> str:
        return '"' + "".join(f"\\x{byte:02x}" for byte in bytes(path)) + '"'

    return [
        "port 0",
        f"tls-port {port}",
        f"tls-cert-file {quoted(certificate.chain_file)}",
        f"tls-key-file {quoted(certificate.key_file)}",
        "tls-auth-clients no",
    ]
