"""Requests reach the API server through the `kubernetes` package's REST client, which leaves each answer unread.

The package also merges kubeconfig files and finds certificates. Its other parts do not fit:

- Its models build every field of every object, where a decision needs a few.
- Its `watch` hides how each request ended, which is what tells a quiet cluster from a lost connection.
- Its `leaderelection` cannot say at each write whether the Lease still holds, nor keep the brakes' state there.
- Its login waits for a credential plugin for ever, ignores `as`, loses a rotated OIDC refresh token, and checks no
  issuer's certificate without a CA.
- Its choice of proxy and its TLS context differ from kubectl's, as on a port in NO_PROXY or a CA file that has only
  an intermediate.
"""

import ssl
from collections.abc import Mapping, Sequence

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject

from kueue_gc.api.addresses import Address
from kueue_gc.api.http import LIBRARY_ERRORS, failure

Headers = Sequence[tuple[str, str]]  # A name may come more than once.


class Transport:
    """Keeps connections to one server open, for any number of threads. It neither retries nor follows a redirect."""

    def __init__(self, server: Address, tls: ssl.SSLContext, proxy: Address | None, server_name: str = "") -> None:
        self._origin, self._proxy = server.origin, proxy
        configuration = Configuration(
            host=server.origin,
            retries=False,
            verify_ssl=tls.verify_mode != ssl.CERT_NONE,
            tls_server_name=server_name if server.scheme == "https" else None,
            connection_pool_maxsize=0,  # The pool then keeps as many connections as there have been requests at once.
            # The proxy is already chosen. With None, the package would read the environment by rules of its own.
            proxy=proxy.as_proxy_url() if proxy else "",
            no_proxy="",
            proxy_headers=proxy.proxy_headers(server) if proxy and not proxy.is_socks else None,
            proxy_ssl_context=tls,
        )
        configuration.keep_alive = True  # Otherwise a load balancer may silently forget an idle connection.
        self._rest = RESTClientObject(configuration)
        self._pools = self._rest.pool_manager
        self._pools.connection_pool_kw["ssl_context"] = tls
        self.drop_idle_connections()

    def send(
        self, method: str, path: str, headers: Headers, body: object, connect_timeout: float, read_timeout: float
    ) -> urllib3.BaseHTTPResponse:
        """Sends `body` as JSON, and returns once the answer's headers have come. Raises WebError."""
        fields: Mapping[str, str] = dict(headers)
        if len(fields) < len(headers):  # Only this slower mapping can repeat a name.
            fields = urllib3.HTTPHeaderDict(headers)
        url, timeouts = self._origin + path if self._proxy else path, (connect_timeout, read_timeout)
        try:
            answer = self._rest.request(method, url, fields, body, _request_timeout=timeouts)
        except (ApiException, *LIBRARY_ERRORS) as error:
            cause = error.__context__ if isinstance(error, ApiException) else None  # It wraps each error of TLS.
            raise failure(cause or error, read_timeout, self._proxy) from None
        response: urllib3.BaseHTTPResponse = answer.response
        return response

    def drop_idle_connections(self) -> None:
        """Requests that are under way carry on, and later ones connect afresh."""
        self._pools.clear()
        if not self._proxy:  # Looking up the server's one pool for each request would add 8% to a sweep's CPU.
            self._rest.pool_manager = self._pools.connection_from_url(self._origin)
