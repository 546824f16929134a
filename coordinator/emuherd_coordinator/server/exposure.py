"""Who can reach a server, and how: on this machine only, directly, or through a reverse proxy."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from emuherd.errors import InputError
from emuherd.protocol.join_link import Address, is_loopback
from emuherd_coordinator.server import certificates
from emuherd_coordinator.server.certificates import Certificate
from emuherd_coordinator.storage.folder import server_folder

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Listener:
    """The interface on which a program listens, and its certificate if it encrypts."""

    interface: str = _LOOPBACK
    certificate: Certificate | None = None


@dataclass(frozen=True)
class Exposure:
    """How the web server and the private Redis listen, and how volunteers find them.

    Attributes
    ----------
    fingerprint
        What join links pin: the certificate that volunteers see, unless an authority signed it.
    proxy
        The address of the reverse proxy, if there is one.
    """

    host: str = _LOOPBACK
    web: Listener = Listener()
    redis: Listener = Listener()
    fingerprint: str | None = None
    proxy: Address | None = None

    @property
    def public(self) -> bool:
        """Whether other machines can reach it."""
        return self.redis.certificate is not None

    def address(self, port: int) -> Address:
        """The address that links give, for a web server that listens on this port."""
        return self.proxy or Address(self.host, port, encrypted=self.public)


def exposure(
    campaign: Path,
    *,
    public: str | None,
    proxy: str | None,
    listen: str | None,
    certificate: Path | None,
    key: Path | None,
) -> Exposure:
    """Work out the exposure from the options of `serve`, and refuse those that don't fit."""
    if proxy:
        if public or key:
            raise InputError("--proxy takes the place of --public, and the proxy keeps its key.")
        address = _proxy_address(proxy)
        generated = certificates.generated_certificate(server_folder(campaign), address.host)
        redis = Listener(_interface(address.host, listen), generated)
        pin = certificates.read_chain(certificate, address.host)[1] if certificate else None
        return Exposure(address.host, Listener(), redis, pin, address)
    if (certificate or key) and not (public and certificate):
        raise InputError("Your own certificate needs --public, --certificate and --key together.")
    if not public:
        if listen:
            raise InputError("--listen needs --public, which turns encryption on.")
        return Exposure()
    if certificate:
        shown = certificates.owners_certificate(certificate, key or certificate, public)
    else:
        shown = certificates.generated_certificate(server_folder(campaign), public)
    listener = Listener(_interface(public, listen), shown)
    return Exposure(public, listener, listener, shown.fingerprint)


def _interface(host: str, listen: str | None) -> str:
    if is_loopback(host):
        return listen or (_LOOPBACK if host == "localhost" else host)
    return listen or ("::" if ":" in host else "0.0.0.0")


def _proxy_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        if parts.scheme == "https" and parts.hostname and not parts.path.strip("/"):
            return Address(parts.hostname, parts.port or 443, encrypted=True)
    except ValueError:
        pass
    raise InputError(
        f"--proxy takes the proxy's encrypted address with no path, such as "
        f"https://titan.example.org, not '{url}'."
    )
