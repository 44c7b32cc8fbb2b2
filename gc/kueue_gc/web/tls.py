"""This module checks certificates as Go does, on every version of Python."""

import ssl


def tls_context(ca_file: str | None = None, verify: bool = True) -> ssl.SSLContext:
    """Builds a context that trusts the CA file, or the system's authorities if there is none. Raises OSError."""
    # From Python 3.13 on, ssl.create_default_context is strict, and refuses the certificates of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA file may hold only an intermediate.
    context.hostname_checks_common_name = False
    context.set_alpn_protocols(["http/1.1"])
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    return context


def tls_failure(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message.rstrip('.')}"
    return f"TLS failed: {getattr(error, 'reason', None) or error.strerror or 'no reason given'}"
