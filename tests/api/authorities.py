"""Certificates in the shapes that clusters have, most of which Python 3.13's strict mode refuses."""

import ipaddress
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Certificate:
    """Self-signed without an `issuer`. Like an older EKS cluster's, it has no key identifiers and no key usage."""

    def __init__(self, folder, name, issuer=None, *, hosts=(), is_ca=False, days=1):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, now = issuer or self, datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(self.name)
            .issuer_name(issuer.name)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        )
        if hosts:
            names = [x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        self.pem = builder.sign(issuer.key, hashes.SHA256()).public_bytes(_PEM).decode()
        self.key_pem = self.private_pem(serialization.NoEncryption())
        self.file, self.key_file = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
        (folder / f"{name}.crt").write_text(self.pem)
        (folder / f"{name}.key").write_text(self.key_pem)

    def private_pem(self, encryption):
        return self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption).decode()


def data(text):
    return b64encode(text.encode()).decode()
