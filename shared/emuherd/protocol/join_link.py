"""The link that an owner sends to a volunteer: an address, an invitation and a certificate pin."""

import hashlib
import ipaddress
import re
import ssl
from dataclasses import dataclass

from emuherd.errors import InputError

# Secrets are in the URL's fragment, which a browser that opens the link doesn't send.
_LINK = re.compile(
    r"(?P<scheme>https?)://(?P<host>[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):(?P<port>\d{1,5})"
    r"/join#(?:open|invitation=(?P<invitation>[0-9a-f]{32}))(?:,sha256=(?P<sha256>[0-9a-f]{64}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class Address:
    """Where a coordinator listens, and whether it uses HTTPS."""

    host: str
    port: int
    encrypted: bool

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.encrypted else 'http'}://{host}:{self.port}"


@dataclass(frozen=True)
class JoinLink:
    """The parts of a join link.

    Attributes
    ----------
    invitation
        The secret that admits the volunteer, or None if anybody may join.
    fingerprint
        The SHA-256 of the coordinator's certificate, or None if a public authority signed it.
    """

    address: Address
    invitation: str | None
    fingerprint: str | None

    def __str__(self) -> str:
        admission = f"invitation={self.invitation}" if self.invitation else "open"
        pin = f",sha256={self.fingerprint}" if self.fingerprint else ""
        return f"{self.address}/join#{admission}{pin}"

    @classmethod
    def parse(cls, text: str) -> "JoinLink":
        """Read a link, even one that a mail program has wrapped, bracketed or ended with a stop."""
        match = _LINK.fullmatch("".join(text[:2000].split()).strip("<>\"'."))
        if not match or not 0 < int(match["port"]) < 65536:
            raise InputError("That is not a whole join link; copy all of it, or ask for it again.")
        address = Address(match["host"].strip("[]"), int(match["port"]), match["scheme"] == "https")
        if not address.encrypted and not is_loopback(address.host):
            raise InputError(
                "That link is unencrypted and leads off this machine; ask the owner for one made "
                "after 'emuherd serve --public'."
            )
        return cls(address, match["invitation"], match["sha256"])


def is_loopback(host: str) -> bool:
    """Whether a host name or IP address means this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def fingerprint(certificate: str) -> str:
    """The SHA-256 of one PEM certificate, as browsers show it."""
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()
