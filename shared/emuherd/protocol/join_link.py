"""The link that an owner sends to a volunteer: where to join, by what right, and whom to trust."""

import hashlib
import ipaddress
import re
import ssl
from dataclasses import dataclass

from emuherd.errors import InputError

# Secrets ride in the fragment, which a browser that opens the link keeps to itself.
_LINK = re.compile(
    r"(?P<scheme>https?)://(?P<host>[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):(?P<port>\d{1,5})"
    r"/join#(?:open|invitation=(?P<invitation>[0-9a-f]{32}))(?:,sha256=(?P<sha256>[0-9a-f]{64}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    encrypted: bool

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.encrypted else 'http'}://{host}:{self.port}"


@dataclass(frozen=True)
class JoinLink:
    address: Address
    #: None where joining is open to all.
    invitation: str | None
    #: Of the coordinator's certificate, unless a public authority signed that.
    fingerprint: str | None

    def __str__(self) -> str:
        right = f"invitation={self.invitation}" if self.invitation else "open"
        pin = f",sha256={self.fingerprint}" if self.fingerprint else ""
        return f"{self.address}/join#{right}{pin}"

    @classmethod
    def parse(cls, text: str) -> "JoinLink":
        """Mail programs wrap a link over lines, and put brackets or a full stop around it."""
        found = _LINK.fullmatch("".join(text[:2000].split()).strip("<>\"'."))
        if not found or not 0 < int(found["port"]) < 65536:
            raise InputError("That is not a whole join link; copy all of it, or ask for it again.")
        address = Address(found["host"].strip("[]"), int(found["port"]), found["scheme"] == "https")
        if not address.encrypted and not is_loopback(address.host):
            raise InputError(
                "That link is unencrypted and leads off this machine; ask the owner for one made "
                "after 'emuherd serve --public'."
            )
        return cls(address, found["invitation"], found["sha256"])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def fingerprint(certificate: str) -> str:
    """The SHA-256 of one PEM certificate, as browsers show it."""
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()
