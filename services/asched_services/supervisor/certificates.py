"""TLS for a server that other machines reach: an authority that lasts, and a certificate made at each start."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from asched_services.logins import AUTHORITY_FILE, SECRETS, write_private

_AUTHORITY_KEY_FILE = f"{SECRETS}/ca.key"
_SERVER_FILE = f"{SECRETS}/server.pem"
_AUTHORITY = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "asched authority")])
_SERVER = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "asched")])
_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(days=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    key_cert_sign=True,
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)
_PEM = serialization.Encoding.PEM


def certify(data: Path, hosts: Iterable[str]) -> Path:
    """Returns the file with the server's key, and its certificate for these names and addresses."""
    if not (data / AUTHORITY_FILE).exists():
        _make_authority(data)
    signer = serialization.load_pem_private_key((data / _AUTHORITY_KEY_FILE).read_bytes(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _unsigned(_SERVER, key)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(hosts))), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    write_private(data / _SERVER_FILE, certificate.public_bytes(_PEM) + _pem(key))
    return data / _SERVER_FILE


def _make_authority(data: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _unsigned(_AUTHORITY, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    write_private(data / _AUTHORITY_KEY_FILE, _pem(key))
    write_private(data / AUTHORITY_FILE, certificate.public_bytes(_PEM))


def _unsigned(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        _AUTHORITY, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + _LIFETIME
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
