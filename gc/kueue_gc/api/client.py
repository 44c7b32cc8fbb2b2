"""The client sends requests to the API server, each with a timeout. It retries only where the caller asks it to."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

import msgspec

from kueue_gc.api.clock import ServerClock
from kueue_gc.api.errors import ApiError, ClusterError, StoppedError, TooLargeError, UnreachableError
from kueue_gc.api.http import USER_AGENT, Response, WebError
from kueue_gc.api.resources import Target
from kueue_gc.api.wire import decode_json

if TYPE_CHECKING:  # Importing it loads the `kubernetes` package, which a command without a cluster does not need.
    from kueue_gc.api.credentials import Credentials

T = TypeVar("T")

ATTEMPTS = 4
_FIRST_BACKOFF = 0.25
LONGEST_RETRY_AFTER = 60.0  # If the server asks for a longer wait, we give up rather than come back early.


class Request(msgspec.Struct, frozen=True):
    verb: str  # The verb that RBAC checks, such as `list`.
    target: Target
    query: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}  # To replace a default header, spell its name as `Client._headers` does.
    method: str = "GET"
    body: object = None  # It is sent as JSON.
    last_check: Callable[[], None] = lambda: None  # This runs after any login, and raises to prevent the request.
    connect_timeout: float = math.inf  # This applies if it is shorter than the request's timeout.

    def __str__(self) -> str:
        return f"{self.verb} {self.target.description}"


def retry_delay(error: ClusterError, attempt: int, previous: ClusterError | None = None) -> float | None:
    """Returns the seconds to wait after a failed attempt, or None to give up. The first attempt is number 1."""
    if error.is_unauthorized:
        # A 401 gets one more attempt, with credentials read afresh, unless that has just been tried.
        return 0.0 if attempt == 1 or (previous and not previous.is_unauthorized) else None
    if not error.is_transient or attempt >= ATTEMPTS or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return None
    return max(error.retry_after or 0, _FIRST_BACKOFF * 2.0 ** (attempt - 1) * random.uniform(1, 1.5))


@dataclass(frozen=True)
class Client:
    credentials: "Credentials"
    timeout: float
    stop: threading.Event = field(default_factory=threading.Event)
    on_request: Callable[[Request, float, int], None] = lambda request, seconds, status: None
    retries: bool = True
    clock: ServerClock = field(default_factory=ServerClock)

    def without_retries(self) -> "Client":
        """Returns a client for evidence that must be fresh, whose caller has to start over after any wait."""
        return replace(self, retries=False)

    def get(self, target: Target, shape: type[T]) -> T:
        return self.read(Request("get", target), shape)

    def read(self, request: Request, shape: type[T], most_bytes: int | None = None) -> T:
        attempt, previous = 0, None
        while True:
            attempt += 1
            try:
                return self.send(request, shape, most_bytes)
            except ApiError as error:
                delay = retry_delay(error, attempt, previous) if self.retries else None
                if delay is None:
                    raise
                previous = error
            self.stop.wait(delay)

    def send(self, request: Request, shape: type[T], most_bytes: int | None = None) -> T:
        """Makes one attempt, and decodes the answer."""
        started, status = time.monotonic(), 0
        body = bytearray()
        try:
            with self.open(request, self.timeout) as response:
                for chunk in response:
                    body += chunk
                    if most_bytes and len(body) > most_bytes:
                        raise TooLargeError(f"cannot {request}: the answer is over {most_bytes} bytes")
            status = 200
            return decode_json(body, shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise ApiError(
                f"cannot {request}: the answer from {self.credentials.server} is not what an API server sends"
            ) from None
        except ApiError as error:
            status = error.status
            raise
        finally:
            self.on_request(request, time.monotonic() - started, status)

    @contextmanager
    def open(self, request: Request, timeout: float, body_timeout: float | None = None) -> Iterator[Response]:
        """Yields a successful answer with its body unread, and raises ApiError for any other.

        `timeout` applies to connecting and to each read. The body must end that long after the headers, or else
        `body_timeout` after them. Reading a response that was aborted raises StoppedError.
        """
        transport, identity = self.credentials.current()  # A login can take minutes, so the checks come after it.
        path = self.credentials.path_prefix + request.target.path
        if request.query:
            path += f"?{urlencode(request.query)}"
        headers = (*self._headers(request).items(), *identity)
        connect_timeout = min(request.connect_timeout, timeout)
        if self.stop.is_set():
            raise StoppedError("stopping")
        request.last_check()
        response = None
        try:
            raw = transport.send(request.method, path, headers, request.body, connect_timeout, timeout)
            response = Response(raw, body_timeout or timeout)
            if not 200 <= response.status < 300:
                raise self._refusal(request, response)
            self.clock.observe(response.headers.get("date"))
            yield response
        except WebError as error:
            if response and response.was_aborted:
                raise StoppedError(f"the request to {request} was ended") from None
            # The other connections are likely as dead as this one, and each would cost a request to find out.
            transport.drop_idle_connections()
            if error.may_be_certificate:
                self.credentials.doubt_certificates()
            raise self._failure(request, error) from None
        finally:
            if response:
                response.close()

    def _headers(self, request: Request) -> dict[str, str]:
        headers = {**USER_AGENT, "Accept": "application/json"}
        if self.credentials.compression:
            headers["Accept-Encoding"] = "gzip"
        if request.body is not None:
            # If the name is in lower case, the `kubernetes` package sends JSON without first trying four patterns.
            headers["content-type"] = "application/json"
        headers.update(request.headers)
        return headers

    def _failure(self, request: Request, error: WebError) -> ApiError:
        server = self.credentials.server
        if not error.may_have_arrived:
            return UnreachableError(
                f"cannot reach the API server {server}: {error}; check the kubeconfig's context and the network"
            )
        if error.timed_out:
            return ApiError(f"cannot {request}: {error} from {server} (api.timeout)")
        return ApiError(f"cannot {request}: the connection to {server} broke: {error}")

    def _refusal(self, request: Request, response: Response) -> ApiError:
        server, code = self.credentials.server, response.status
        try:
            status = msgspec.json.decode(response.short_body(), type=ApiStatus)
        except (msgspec.DecodeError, UnicodeDecodeError):
            status = ApiStatus()
        if status.kind != "Status":
            status = ApiStatus()
        error = ApiError(
            f"cannot {request}: {server} answered {code}: {status.message[:500] or response.reason}",
            code,
            status.message,
            status.details.name if status.details else None,
            response.retry_after,
        )
        if code == 401:
            self.credentials.expire()
            error.text = f"cannot {request}: {server} refused the credentials (401); log in again"
        elif code == 403 and not error.from_webhook:
            error.text += f"; grant `{request.verb}` on it (`kueue-gc doctor` lists what is missing)"
        return error


class _Details(msgspec.Struct):
    name: str | None = None


class ApiStatus(msgspec.Struct):
    kind: str = ""
    code: int = 0
    message: str = ""
    details: _Details | None = None
