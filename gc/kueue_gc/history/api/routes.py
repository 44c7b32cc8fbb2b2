"""This takes each request through the steps that the package's docstring lists."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

import msgspec
import structlog
from aiohttp import web

from kueue_gc.api.client import Client
from kueue_gc.config.history import is_postgresql
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.api.access import Question
from kueue_gc.history.api.front_proxy import FrontProxy
from kueue_gc.history.api.objects import API_VERSION, DISCOVERY, RECORD_KIND, USAGE_KIND, Shape
from kueue_gc.history.api.protocol import RECORDS, USAGES
from kueue_gc.history.api.queries import answer
from kueue_gc.history.api.status import StatusError, unavailable
from kueue_gc.history.api.turns import Turns

log = structlog.get_logger()

_ROOT = f"/apis/{API_VERSION}"
# A namespace must be a plain name, because the store would take anything else for a glob.
_QUERY_PATH = re.compile(
    rf"{re.escape(_ROOT)}(?:/namespaces/([a-z0-9][-a-z0-9]{{0,62}}))?/({RECORDS.plural}|{USAGES.plural})(?:/([^/]+))?"
)
_RESOURCES = {RECORDS.plural: (RECORDS, RECORD_KIND), USAGES.plural: (USAGES, USAGE_KIND)}
_LONGEST_SEND = 15.0  # An asker gets this many seconds to take an answer, which is held in memory until then.
_LONG_LOG = 32 << 20  # This is twice the size to which a writer trims SQLite's write-ahead log.


class Routes:
    """`server.py` replaces `settings` and `front_proxy` on the event loop as they change."""

    def __init__(self, client: Client, settings: Settings | None) -> None:
        self._client, self.settings = client, settings
        self.front_proxy: FrontProxy | None = None
        self._turns = Turns(self._log_is_long)

    async def handle(self, verified_by: str, request: web.BaseRequest) -> web.StreamResponse:
        """`verified_by` is the authority against which this connection's client certificate was checked."""
        try:
            return await self._route(verified_by, request)
        except ConfigError as error:
            refusal = StatusError(HTTPStatus.BAD_REQUEST, str(error))
        except StatusError as error:
            refusal = error
        except Exception:
            log.exception("http_request_failed", path=request.path)
            refusal = StatusError(HTTPStatus.INTERNAL_SERVER_ERROR, "kueue-gc failed; its log has the cause")
        response = _json(msgspec.json.encode(refusal.document()), refusal.code)
        if refusal.details and "retryAfterSeconds" in refusal.details:
            response.headers["Retry-After"] = str(refusal.details["retryAfterSeconds"])
        if refusal.code is HTTPStatus.UNAUTHORIZED:
            response.force_close()
        return response

    async def _route(self, verified_by: str, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/healthz":
            return web.Response(text="ok\n")
        if (front_proxy := self.front_proxy) is None:
            raise unavailable("kueue-gc has not yet learnt how to recognise the API server")
        if request.path == "/readyz":
            return web.Response(text="ok\n")
        front_proxy.check_peer(verified_by, _common_names(request))
        if request.method != "GET" or request.query.get("watch", "false") not in ("false", "0"):
            raise StatusError(HTTPStatus.METHOD_NOT_ALLOWED, "history can only be read, with get and list")
        if request.path.rstrip("/") == _ROOT:
            return _json(msgspec.json.encode(DISCOVERY | {"timeZone": self.settings and self.settings.time_zone}))
        if not (match := _QUERY_PATH.fullmatch(request.path)):
            raise StatusError(HTTPStatus.NOT_FOUND, "there is no such path; ask for workloadrecords or workloadusages")
        if not all(text.isprintable() for text in (request.path, *request.query.values())):
            raise ConfigError("the name and the parameters must be plain text")
        resource, kind = _RESOURCES[match[2]]
        question = Question(front_proxy.user(request.headers.items()), resource, match[1] or "", match[3] or "")
        shape = Shape(kind, "as=Table" in request.headers.get("Accept", "").partition(",")[0], dict(request.query))
        async with self._turns.of_tenant(question.user.name, question.namespace) as tenant:
            query = partial(answer, self._client, self.settings, question, shape)
            return await _send(request, _json(await self._turns.in_thread(query, tenant, is_long=resource == USAGES)))

    def _log_is_long(self) -> bool:
        with suppress(ConfigError, OSError, RuntimeError):
            if self.settings and not is_postgresql(url := self.settings.history.read_url()):
                return Path(f"{url}-wal").expanduser().stat().st_size > _LONG_LOG
        return False


def _common_names(request: web.BaseRequest) -> list[str] | None:
    """Python gives the peer's certificate only if the handshake verified it."""
    if not (certificate := request.get_extra_info("peercert")):
        return None
    return [value for part in certificate.get("subject", ()) for name, value in part if name == "commonName"]


def _json(body: bytes, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


async def _send(request: web.BaseRequest, response: web.Response) -> web.Response:
    try:
        async with asyncio.timeout(_LONGEST_SEND):
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response
