"""The certificate that a public server shows: the owner's, or one made here and pinned in links."""

import ipaddress
import re
import ssl
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from emuherd.errors import InputError
from emuherd.files import write_atomically
from emuherd.protocol.join_link import fingerprint

_HOST_NAME = re.compile(r"(?=.{1,253}$)[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*")


@dataclass(frozen=True)
class Certificate:
    """A server's TLS certificate and key.

    Attributes
    ----------
    leaf
        The server's own certificate, as PEM.
    fingerprint
        What join links pin. None if a public authority vouches, so renewal needs no new links.
    """

    chain_file: Path
    key_file: Path
    leaf: str
    fingerprint: str | None


def generated_certificate(folder: Path, host: str) -> Certificate:
    """Make a self-signed certificate, or reuse this host name's, as volunteers have pinned it."""
    name = _subject(host)
    path = folder / f"certificate-{host.replace(':', '-')}.pem"
    if not path.exists():
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "emuherd campaign")])
        identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        # Trust rests on the pin, so no date, and no volunteer's wrong clock, should end it.
        certificate = (
            x509.CertificateBuilder(issuer, issuer, key.public_key(), x509.random_serial_number())
            .not_valid_before(datetime(1970, 1, 2, tzinfo=UTC))
            .not_valid_after(datetime(2199, 1, 1, tzinfo=UTC))
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(identifier, critical=False)
            .sign(key, hashes.SHA256())
        )
        private = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        write_atomically(
            path, certificate.public_bytes(serialization.Encoding.PEM) + private, 0o600
        )
    return owners_certificate(path, path, host)


def owners_certificate(chain_file: Path, key_file: Path, host: str) -> Certificate:
    """Read a certificate, and check that it is valid now for this host name and key."""
    leaf, pin = read_chain(chain_file, host)
    try:
        key_file.stat()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain_file, key_file, password="")
    except ssl.SSLError:
        raise InputError(
            f"{chain_file} and {key_file} are not a PEM certificate and its unencrypted key."
        ) from None
    return Certificate(chain_file.resolve(), key_file.resolve(), leaf, pin)


def read_chain(chain_file: Path, host: str) -> tuple[str, str | None]:
    """Check a chain for this host name, and return a `Certificate`'s leaf and fingerprint."""
    name = _subject(host)
    try:
        leaf, *issuers = x509.load_pem_x509_certificates(chain_file.read_bytes())
    except ValueError:
        raise InputError(f"{chain_file} is not a PEM certificate.") from None
    if not _names_host(leaf, name):
        raise InputError(f"{chain_file} is not a certificate for {host}; serve under its name.")
    if not leaf.not_valid_before_utc <= datetime.now(UTC) <= leaf.not_valid_after_utc:
        raise InputError(f"{chain_file} has expired or isn't valid yet; renew it.")
    pem = leaf.public_bytes(serialization.Encoding.PEM).decode()
    return pem, None if _publicly_trusted(leaf, issuers, name) else fingerprint(pem)


def _subject(host: str) -> x509.DNSName | x509.IPAddress:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        if _HOST_NAME.fullmatch(host):
            return x509.DNSName(host.lower())
    else:
        if not address.is_unspecified:
            return x509.IPAddress(address)
    raise InputError(
        f"--public takes the name or address that volunteers reach this machine by, not '{host}'."
    )


def _names_host(leaf: x509.Certificate, name: x509.DNSName | x509.IPAddress) -> bool:
    names = {
        str(entry.value).lower()
        for extension in leaf.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for entry in extension.value
    }
    return bool(names & {str(name.value), "*." + str(name.value).partition(".")[2]})


def _publicly_trusted(
    leaf: x509.Certificate, issuers: list[x509.Certificate], name: x509.DNSName | x509.IPAddress
) -> bool:
    with warnings.catch_warnings(action="ignore"):  # Some old roots have irregular serial numbers.
        roots = x509.load_pem_x509_certificates(certifi.contents().encode())
    verifier = (
        verification.PolicyBuilder().store(verification.Store(roots)).build_server_verifier(name)
    )
    try:
        verifier.verify(leaf, issuers)
    except verification.VerificationError:
        return False
    return True
