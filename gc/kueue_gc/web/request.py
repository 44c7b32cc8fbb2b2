"""One HTTP request to something other than the API server, with a deadline, no retry and no redirect."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, InsecureRequestWarning, NewConnectionError, ProxyError, SSLError

from kueue_gc.config.values import check_url
from kueue_gc.web.transport import USER_AGENT, chunks_until


class WebError(Exception):
    """Its text never holds the URL or a header, since either may be a secret."""


@contextmanager
def request(
    url: str,
    timeout: float,
    headers: Mapping[str, str],
    body: bytes | None = None,
    ca_file: str | None = None,
    proxy: str | None = None,
    verify: bool = True,
) -> Iterator[tuple[urllib3.BaseHTTPResponse, Iterator[bytes]]]:
    """A GET, or with a body a POST. Gives the answer, whatever its status, and its body as it arrives."""
    deadline = time.monotonic() + timeout
    try:
        with _pool(ca_file, proxy, verify) as pool:
            response = pool.urlopen(
                "GET" if body is None else "POST",
                url,
                body=body,
                headers={"User-Agent": USER_AGENT, **headers},
                timeout=urllib3.Timeout(total=timeout),
                retries=False,
                redirect=False,  # it would take a token, or a message, to whoever the answer names
                preload_content=False,
            )
            with response:
                yield response, chunks_until(deadline, response)
    except (HTTPError, HTTPException, OSError, ValueError) as error:
        raise WebError(_cause(error, timeout)) from None


def read_secret(path: str, setting: str) -> str:
    """Read for each use, because a mounted Secret or token is replaced in place."""
    try:
        secret = Path(path).expanduser().read_bytes().decode("utf-8-sig", "replace").strip()
    except (OSError, ValueError) as error:
        # Without the path, in case the secret itself was put where its file's name belongs.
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


def _pool(ca_file: str | None, proxy: str | None, verify: bool) -> urllib3.PoolManager:
    certificate = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if not verify:
        urllib3.disable_warnings(InsecureRequestWarning)  # `doctor` says it once, and better
    if not proxy:
        return urllib3.PoolManager(ca_certs=ca_file, cert_reqs=certificate)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = unquote(urlsplit(proxy).netloc.rpartition("@")[0])
    headers = urllib3.make_headers(proxy_basic_auth=login or None)
    return urllib3.ProxyManager(proxy, proxy_headers=headers, ca_certs=ca_file, cert_reqs=certificate)


def _cause(error: Exception, timeout: float) -> str:
    """The library's own messages quote the URL."""
    if isinstance(error, ProxyError):
        return "the HTTP proxy did not pass the request on"
    if isinstance(error, NewConnectionError):
        return f"cannot connect: {getattr(error.__cause__, 'strerror', None) or 'no route'}"
    if isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
        return f"no full answer in {timeout:g}s"
    if isinstance(error, SSLError):
        inner = error.args[0] if error.args else None
        if isinstance(inner, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted: {inner.verify_message}"
        return f"TLS failed: {getattr(inner, 'reason', None) or getattr(inner, 'strerror', None) or 'no reason given'}"
    return f"the request failed ({type(error).__name__})"
