"""What the proxy records of a request, and what a rule can do to one."""

import json
import re
import time
from dataclasses import dataclass, field
from email.message import Message

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    410: "Expired",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    headers: Message = field(repr=False)  # looked up in any case
    body: bytes
    started: float = field(default_factory=time.time)
    ended: float | None = None
    status: int | None = None  # of the answer, even if that was then lost
    response_bytes: int = 0  # of the body as sent, so after gzip; a watch's grow as it flows
    fault: str | None = None  # what was done to it as an open watch

    @property
    def name(self):
        """The last part of the path, which is the object's name if it is about one."""
        return self.path.rpartition("/")[2]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_watch(self):
        return self.query.get("watch", "").lower() in ("1", "true")

    def matches(self, method, path):
        own_method = "WATCH" if self.is_watch else self.method
        return method in (None, own_method) and bool(re.search(path, self.path))


def status_body(code, message, reason=None, details=None):
    """A failure, as the API server words one."""
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason or _REASONS.get(code, ""),
        "message": message,
    } | ({"details": details} if details else {})


class Rule:
    """Made by Proxy.on. Its methods chain, as in .delay(1).answer(503); `hits` holds what it took."""

    def __init__(self, method=None, path="", when=None, times=None, skip=0):
        self._method, self._path, self._when, self._times, self._skip = method, path, when, times, skip
        self.hits = []
        self.callbacks_before, self.callbacks_after = [], []
        self.own_answer = None
        self.hangs = self.cuts_body = self.loses_answer = False

    def before(self, callback):
        """Calls callback(request) before the API server sees the request."""
        self.callbacks_before.append(callback)
        return self

    def after(self, callback):
        """Calls callback(request) once the API server has answered, before the client hears of it."""
        self.callbacks_after.append(callback)
        return self

    def delay(self, seconds):
        return self.before(lambda _: time.sleep(seconds))

    def answer(self, status, body=None, *, headers=None, message="staged by the proxy", **status_fields):
        """Answers in the server's place: a dict as JSON, text as HTML, or else a Status.

        The Status can be given a `message`, a `reason` and `details`.
        """
        if body is None:
            body = status_body(status, message, **status_fields)
        is_json = isinstance(body, dict)
        headers = {"Content-Type": "application/json" if is_json else "text/html", **(headers or {})}
        self.own_answer = status, list(headers.items()), (json.dumps(body) if is_json else body).encode()
        return self

    def hang(self):
        """Neither passes the request on nor answers it, until the client gives up."""
        self.hangs = True
        return self

    def cut_body(self):
        """Sends half of the body, or of a watch's first event, and breaks the connection."""
        self.cuts_body = True
        return self

    def lose_answer(self):
        """Passes the request on, and breaks the connection in place of the answer."""
        self.loses_answer = True
        return self

    def remove(self):
        self._times = 0

    def takes(self, request):
        # A rule that does nothing is still being built by the test's thread.
        acts = self.callbacks_before or self.callbacks_after or self.own_answer
        if not (acts or self.hangs or self.cuts_body or self.loses_answer):
            return False
        if self._times is not None and len(self.hits) >= self._times:
            return False
        if not request.matches(self._method, self._path) or (self._when and not self._when(request)):
            return False
        if self._skip:
            self._skip -= 1
            return False
        self.hits.append(request)
        return True
