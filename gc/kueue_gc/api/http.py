"""What every HTTP request shares: TLS, the reading of an answer, and the words for a failure.

`request` is for servers other than the API server. No request is retried or redirected: a DELETE sent again would have
had no fresh look at its owner, and a redirect would take a token to whoever the answer names.
"""

import logging
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException

import urllib3
from urllib3 import exceptions
from urllib3.contrib.socks import SOCKSProxyManager

from kueue_gc import __version__
from kueue_gc.api.addresses import Address, proxy_from_environment

USER_AGENT = {"User-Agent": f"kueue-gc/{__version__}"}
# urllib3 raises these. Their text may quote a URL, a header or an answer, so pass each through `failure`.
LIBRARY_ERRORS = (exceptions.HTTPError, HTTPException, OSError, ValueError)
_CHUNK_BYTES = 1 << 18
_SHORT_BODY_BYTES = 1 << 20

logging.getLogger("urllib3").propagate = False  # It logs URLs, and Slack's is a secret.


@dataclass(eq=False)
class WebError(Exception):
    """A request failed. The text never holds the URL or a header, since either may be a secret."""

    text: str
    may_have_arrived: bool = True
    timed_out: bool = False
    may_be_certificate: bool = False  # A certificate that was rotated, at either end, could have caused it.

    def __str__(self) -> str:
        return self.text


class Response:
    """Iterate over it for the body, as it arrives. That raises WebError if the body is cut short or takes too long."""

    def __init__(self, raw: urllib3.BaseHTTPResponse, timeout: float) -> None:
        self.status, self.reason, self.headers = raw.status, raw.reason, raw.headers
        # The body's time starts now. Connecting may have spent a whole timeout on one of a name's addresses.
        self._raw, self._timeout, self._started = raw, timeout, time.monotonic()
        self.was_aborted = False

    def __iter__(self) -> Iterator[bytes]:
        is_packed = "content-encoding" in self.headers  # A plain body needs no decoder, nor a last read to empty it.
        try:
            while (chunk := self._raw.read1(_CHUNK_BYTES, decode_content=is_packed)) and not self.was_aborted:
                yield chunk
                if not is_packed and self._raw.length_remaining == 0:
                    break
                # The library's timeout starts afresh with each read, so a body that trickles would outlast it.
                if time.monotonic() - self._started > self._timeout and not self._raw.closed:
                    raise TimeoutError
        except LIBRARY_ERRORS as error:
            raise failure(error, self._timeout) from None
        if self.was_aborted:
            raise WebError("it was aborted")

    def short_body(self) -> bytes:
        """Reads a body that should be small, such as a refusal. Of a huge one, it reads only the beginning."""
        if self.status < 200:
            return b""  # The real answer is yet to come. Reading would free the connection, for another to get that.
        body = bytearray()
        for chunk in self:
            body += chunk
            if len(body) > _SHORT_BODY_BYTES:
                break
        return bytes(body)

    @property
    def retry_after(self) -> float | None:
        try:
            return urllib3.Retry().parse_retry_after(self.headers.get("retry-after", ""))
        except (exceptions.InvalidHeader, ValueError, OverflowError):
            return None

    def abort(self) -> None:
        """Makes the thread that is reading the body raise. Any thread may call this, at any time."""
        self.was_aborted = True
        # This fails if the body has ended, and behind an HTTPS proxy, where the reader raises at the next chunk.
        with suppress(OSError, RuntimeError, ValueError):
            self._raw.shutdown()

    def close(self) -> None:
        """Closes the connection too, unless the body was read to its end and the pool has it back."""
        self._raw.close()


@contextmanager
def request(
    url: str,
    timeout: float,
    headers: Mapping[str, str],
    body: bytes | None = None,
    *,
    ca_file: str | None = None,
    verify: bool = True,
    use_proxy: bool = True,
) -> Iterator[Response]:
    """Sends a GET, or a POST if there is a body. Yields the answer, whatever its status, or raises WebError."""
    try:
        server = Address.parse(url, "its address")
        proxy = proxy_from_environment(server) if use_proxy else None
    except ValueError as error:
        raise WebError(str(error), may_have_arrived=False) from None
    try:
        raw = _pool_manager(server, proxy, tls_context(ca_file, verify)).request(
            "GET" if body is None else "POST",
            server.origin + server.path,
            body=body,
            headers={**USER_AGENT, **headers},
            timeout=timeout,
            retries=False,
            preload_content=False,
        )
    except LIBRARY_ERRORS as error:
        raise failure(error, timeout, proxy) from None
    with closing(Response(raw, timeout)) as response:
        yield response


def _pool_manager(server: Address, proxy: Address | None, tls: ssl.SSLContext) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(ssl_context=tls)
    if proxy.is_socks:
        return SOCKSProxyManager(proxy.as_proxy_url(), ssl_context=tls)
    headers = proxy.proxy_headers(server)
    return urllib3.ProxyManager(proxy.as_proxy_url(), proxy_headers=headers, proxy_ssl_context=tls, ssl_context=tls)


def tls_context(ca_file: str | None = None, verify: bool = True) -> ssl.SSLContext:
    """Checks certificates as Go does, against the CA file or else the system's authorities. Raises OSError."""
    # From Python 3.13 on, the default context is strict, and refuses the certificates of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA file may hold only an intermediate.
    context.hostname_checks_common_name = False
    context.sslsocket_class = _TlsSocket
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(exceptions.InsecureRequestWarning)  # The user asked for this.
    elif ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    return context


class _HandshakeError(OSError):
    pass


class _TlsSocket(ssl.SSLSocket):
    """Marks a failed handshake, which urllib3 reports like a lost answer. A delete cannot have arrived after one."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError as error:
            raise _HandshakeError(_describe(error)) from None


def failure(error: BaseException, timeout: float, proxy: Address | None = None) -> WebError:
    """Says why a request failed in our own words, and whether the server may have got it all the same."""
    # This does not show that nothing was sent: urllib3 also blames the proxy for an answer that was lost.
    blames_proxy = isinstance(error, exceptions.ProxyError)
    while inner := next((each for each in error.args if isinstance(each, Exception)), None):
        error = inner
    in_handshake = isinstance(error, _HandshakeError | ssl.SSLCertVerificationError)
    if in_handshake:
        cause = _describe(error)
    elif refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
        cause = f"it answered {refusal[1]}" + (", and wants a valid user and password" if refusal[1] == "407" else "")
        blames_proxy = True
    elif isinstance(error, exceptions.ConnectTimeoutError):  # Every other failure to connect is a subclass of this.
        cause, blames_proxy = _describe(error.__context__ or error), True
    elif proxy and isinstance(error, exceptions.ReadTimeoutError) and error.url == proxy.as_proxy_url():
        cause, blames_proxy = "timed out", True  # The proxy never opened the tunnel.
    elif isinstance(error, exceptions.ReadTimeoutError | TimeoutError):
        return WebError(f"no full answer in {timeout:g}s", timed_out=True)
    else:
        # Under TLS 1.3, a server refuses our certificate after the handshake, and may just reset the connection.
        cause = _describe(error) if isinstance(error, ssl.SSLError) else f"the request failed ({type(error).__name__})"
        return WebError(cause, may_be_certificate=isinstance(error, ssl.SSLError | ConnectionError))
    if proxy and blames_proxy:
        cause = f"the proxy {proxy.host_and_port} did not pass the request on: {cause}"
    return WebError(cause, may_have_arrived=False, may_be_certificate=in_handshake)


def _describe(error: BaseException) -> str:
    """Describes an error of TLS or of connecting. Neither knows anything of the request, so its text is safe."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message.rstrip('.')}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'reason', None) or error.strerror or 'no reason given'}"
    return "timed out" if isinstance(error, TimeoutError) else getattr(error, "strerror", None) or str(error)
