"""This makes the server's side of TLS: its own certificate, and the check of the API server's."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kueue_gc.config.settings import ServeSettings
from kueue_gc.core.errors import ConfigError, OperationError


def read_certificate(settings: ServeSettings) -> bytes | None:
    """Gives the configured certificate and its key as PEM, or None if there is none."""
    if not (settings.cert_file and settings.key_file):
        return None
    try:
        return b"\n".join(Path(each).read_bytes() for each in (settings.cert_file, settings.key_file))
    except OSError as error:
        raise ConfigError(f"serve: cannot read {error.filename}: {error.strerror}") from None


def make_certificate() -> bytes:
    """Gives a self-signed certificate and its key as PEM. An APIService can use it only by skipping the check."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=kueue-gc")
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + timedelta(days=3650)
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.sign(key, hashes.SHA256()).public_bytes(pem) + private


def server_context(certificate: bytes, client_authority: str) -> ssl.SSLContext:
    """A client may come without a certificate, as the probes do. One that it shows must be from this authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # Unlike the default context, this trusts no CA of the machine's.
    context.num_tickets = 0  # The API server resumes no session, so tickets would only make a handshake slower.
    try:
        with tempfile.NamedTemporaryFile() as file:  # Python loads a key only from a file.
            file.write(certificate)
            file.flush()
            context.load_cert_chain(file.name, password="")
    except ssl.SSLError:
        raise ConfigError("serve.certFile and serve.keyFile are not a PEM certificate and its key") from None
    except OSError as error:
        raise OperationError(f"cannot write the certificate to a temporary file: {error.strerror}") from None
    if client_authority:
        try:
            context.load_verify_locations(cadata=client_authority)
        except (ssl.SSLError, TypeError):
            raise ConfigError("the cluster's requestheader-client-ca-file is not a PEM certificate") from None
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Kubernetes, the CA need not be a root.
    return context
