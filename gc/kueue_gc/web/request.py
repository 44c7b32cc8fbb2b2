"""This module sends one request to a server other than the API server, with a deadline and no retry or redirect."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from kueue_gc.config.values import check_url
from kueue_gc.web.addresses import Address
from kueue_gc.web.connection import NotSentError
from kueue_gc.web.response import Response
from kueue_gc.web.tls import tls_context, tls_failure
from kueue_gc.web.transport import FAILURES, Endpoint


class WebError(Exception):
    """A request failed. The text never holds the URL or a header, since either may be a secret."""


@contextmanager
def request(
    url: str,
    timeout: float,
    headers: Mapping[str, str],
    body: bytes | None = None,
    ca_file: str | None = None,
    proxy: str | Address | None = None,
    verify: bool = True,
) -> Iterator[tuple[Response, Iterator[bytes]]]:
    """Sends a GET, or a POST if there is a body. Yields the answer, whatever its status, and its body in chunks."""
    method = "GET" if body is None else "POST"
    try:
        server, through = Address.parse(url), Address.parse(proxy) if isinstance(proxy, str) else proxy
        with (
            closing(Endpoint(server, tls_context(ca_file, verify), through)) as endpoint,
            endpoint.request(method, server.path, headers.items(), body, timeout) as response,
        ):
            yield response, response.chunks()
    except (*FAILURES, ValueError) as error:
        raise WebError(_cause(error, timeout)) from None


def read_secret(path: str, setting: str) -> str:
    """Reads a secret from its file. Call it for each use, because a mounted Secret or token is replaced in place."""
    try:
        secret = Path(path).expanduser().read_bytes().decode("utf-8-sig", "replace").strip()
    except (OSError, ValueError) as error:
        # The message leaves out the path, in case the secret itself was put where its file's name belongs.
        raise WebError(f"cannot read {setting}: {getattr(error, 'strerror', 'it is not a path')}") from None
    if not (secret.isascii() and secret.isprintable() and secret):
        raise WebError(f"{setting} must hold one line of plain text")
    return secret


def read_secret_url(path: str, setting: str) -> str:
    url = read_secret(path, setting)
    try:
        check_url(url)
    except ValueError as error:
        raise WebError(f"what {setting} holds {error}") from None
    return url


def _cause(error: Exception, timeout: float) -> str:
    """Says why a request failed in our own words, since a library's message may quote the URL or the answer."""
    if isinstance(error, NotSentError):
        return f"cannot connect: {error}"
    if isinstance(error, TimeoutError):
        return f"no full answer in {timeout:g}s"
    if isinstance(error, ssl.SSLError):
        return tls_failure(error)
    return f"the request failed ({type(error).__name__})"
