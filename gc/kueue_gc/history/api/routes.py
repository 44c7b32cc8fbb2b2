"""Takes each request through the steps that the package's docstring lists."""

import asyncio
import gc
import re
import time
from collections.abc import Awaitable, Callable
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
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.api import openapi, records, usages
from kueue_gc.history.api.access import Question, View, view_for
from kueue_gc.history.api.front_proxy import FrontProxy, Peer
from kueue_gc.history.api.objects import API_VERSION, DISCOVERY, KINDS, Column, Part, Shape, StatusError, unavailable
from kueue_gc.history.api.protocol import RECORDS, USAGES
from kueue_gc.history.api.turns import Turns
from kueue_gc.history.store.backend import NoStoreYet, OlderFormat
from kueue_gc.history.store.reader import StoreReader, read_store

log = structlog.get_logger()

_ROOT = f"/apis/{API_VERSION}"
# A namespace must be a plain name, because the store would take anything else for a glob.
_QUERY_PATH = re.compile(
    rf"{re.escape(_ROOT)}(?:/namespaces/([a-z0-9][-a-z0-9]{{0,62}}))?/({RECORDS.plural}|{USAGES.plural})(?:/([^/]+))?"
)
_LONGEST_QUERY = 25.0  # With the waits for a turn, this stays within the minute that the API server allows.
_LONGEST_SEND = 15.0  # An asker gets this many seconds to take a part of an answer, which is in memory until then.
_SLICE = 32 << 10  # For as long as it is open, a TLS connection keeps a buffer of the largest write that it was given.
_LONG_LOG = 32 << 20  # This is twice the size to which a writer trims SQLite's write-ahead log.


class Routes:
    """`server.py` replaces `settings` and `front_proxy` on the event loop as they change."""

    def __init__(self, client: Client, settings: Settings | None) -> None:
        self._client, self.settings = client, settings
        self.front_proxy: FrontProxy | None = None
        self._turns = Turns(self._log_is_long)
        self._openapi = openapi.documents()

    def is_api_server(self, peer: Peer) -> bool:
        return self.front_proxy is not None and self.front_proxy.is_api_server(peer)

    async def handle(self, peer: Peer, request: web.BaseRequest, is_last: bool) -> web.StreamResponse:
        """`is_last` says that the connection closes afterwards. An answer that is sent from here must announce that."""
        try:
            return await self._route(peer, request, is_last)
        except ConfigError as error:
            return status_response(StatusError(HTTPStatus.BAD_REQUEST, str(error)))
        except StatusError as error:
            return status_response(error)
        except Exception:
            log.exception("http_request_failed", path=request.path)
            message = "kueue-gc failed; its log has the cause"
            return status_response(StatusError(HTTPStatus.INTERNAL_SERVER_ERROR, message))

    async def _route(self, peer: Peer, request: web.BaseRequest, is_last: bool) -> web.StreamResponse:
        if request.path == "/healthz":
            return web.Response(text="ok\n")
        if (front_proxy := self.front_proxy) is None:
            raise unavailable("kueue-gc has not yet learnt how to recognise the API server")
        if request.path == "/readyz":
            return web.Response(text="ok\n")
        if not front_proxy.is_api_server(peer):
            raise StatusError(HTTPStatus.UNAUTHORIZED, "only the Kubernetes API server may ask here; use kubectl")
        if request.method != "GET" or request.query.get("watch", "false").lower() not in ("false", "0"):
            raise StatusError(HTTPStatus.METHOD_NOT_ALLOWED, "history can only be read, with get and list")
        if request.path.rstrip("/") == _ROOT:
            # Kubernetes' clients pass over the zone. The commands read dates in it.
            return _json(msgspec.json.encode(DISCOVERY | {"timeZone": self.settings and self.settings.time_zone}))
        if document := self._openapi.get(request.path):
            return _json(document)
        if not (match := _QUERY_PATH.fullmatch(request.path)):
            raise StatusError(HTTPStatus.NOT_FOUND, "there is no such path; ask for workloadrecords or workloadusages")
        if not all(text.isprintable() for text in (request.path, *request.query.values())):
            raise ConfigError("the name and the parameters must be plain text")
        resource = RECORDS if match[2] == RECORDS.plural else USAGES
        question = Question(front_proxy.user(request.headers.items()), resource, match[1] or "", match[3] or "")
        as_table = "as=Table" in request.headers.get("Accept", "").partition(",")[0]
        shape = Shape(KINDS[resource.plural], as_table, dict(request.query))
        return await self._query(request, question, shape, is_last)

    async def _query(
        self, request: web.BaseRequest, question: Question, shape: Shape, is_last: bool
    ) -> web.StreamResponse:
        async with self._turns.of_tenant(question.user.name, question.namespace):
            settings = self.settings  # Every part of the answer comes from the same store.

            async def next_part(read: Callable[[StoreReader], Part]) -> Part:
                assert settings
                return await self._turns.in_thread(partial(_from_store, settings, read))

            first, is_sum = partial(_first_part, self._client, settings, question, shape), question.resource == USAGES
            return await _send(request, await self._turns.in_thread(first, is_sum), next_part, is_last)

    def _log_is_long(self) -> bool:
        with suppress(ConfigError, OSError, RuntimeError):
            if self.settings and not is_postgresql(url := self.settings.history.read_url()):
                return Path(f"{url}-wal").expanduser().stat().st_size > _LONG_LOG
        return False


def _first_part(client: Client, settings: Settings | None, question: Question, shape: Shape) -> Part:
    """Checks the asker's access, and then reads the store. `settings` is None while the config is refused."""
    view = view_for(client, question, (settings.cluster_name or "") if settings else "")
    if settings is None:
        raise unavailable("the config of kueue-gc was refused")
    if view is not None:
        return _from_store(settings, partial(_read, view, question, shape, settings.time_zone))
    if question.name:
        raise (records.no_such_record if question.resource == RECORDS else usages.no_such_usage)(question.name)
    return Part(shape.many([], [Column("Name", "The name")]))


def _read(view: View, question: Question, shape: Shape, time_zone: str, reader: StoreReader) -> Part:
    if question.resource == RECORDS and question.name:
        return Part(records.get_record(reader, view, question.name, shape))
    if question.resource == RECORDS:
        return records.list_records(reader, view, shape)
    if question.name:
        return Part(usages.get_usage(reader, view, question.name, shape, time_zone))
    return Part(usages.list_usages(reader, view, shape, time_zone))


def _from_store(settings: Settings, read: Callable[[StoreReader], Part]) -> Part:
    """Reads within the time limit. Of a failure, the asker learns only what they can do."""
    try:
        url = settings.history.read_url()
    except ConfigError as error:
        log.warning("serve_failed", error=str(error))
        raise unavailable("history is off, or the address of its store cannot be read") from None
    started = time.monotonic()
    try:
        with read_store(lambda: url, time.time(), _LONGEST_QUERY) as reader:
            return read(reader)
    except NoStoreYet:
        raise unavailable("nothing has been recorded yet") from None
    except OlderFormat as error:
        log.warning("serve_failed", error=str(error))
        raise unavailable("the store of history has an older format, until the daemon has migrated it") from None
    except OperationError as error:
        log.warning("serve_failed", error=str(error))
        if time.monotonic() - started < _LONGEST_QUERY:
            raise unavailable("the store of history cannot be read") from None
    # The error's traceback is in a cycle, and holds all that the query had added up. That can be tens of megabytes.
    gc.collect()
    message = f"the store did not answer within {_LONGEST_QUERY:g}s; ask for a shorter period, or try again later"
    raise StatusError(HTTPStatus.SERVICE_UNAVAILABLE, message)


async def _send(
    request: web.BaseRequest,
    part: Part,
    next_part: Callable[[Callable[[StoreReader], Part]], Awaitable[Part]],
    is_last: bool,
) -> web.StreamResponse:
    """Once an answer has begun, a failure cuts the connection. Both its HTTP and its JSON are then unfinished."""
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = None if part.rest else len(part.body)
    if is_last:
        response.force_close()
    try:
        await response.prepare(request)
        while True:
            async with asyncio.timeout(_LONGEST_SEND):
                for start in range(0, len(part.body), _SLICE):
                    await response.write(part.body[start : start + _SLICE])
            if not part.rest:
                return response
            part = await next_part(part.rest)
    except (TimeoutError, ConnectionError):
        pass  # The asker is too slow, or has gone.
    except StatusError as error:
        log.warning("serve_failed", error=f"a list was cut off: {error}")
    except Exception:
        log.exception("http_request_failed", path=request.path)
    if request.transport and not request.transport.is_closing():
        request.transport.abort()
    return response


def status_response(refusal: StatusError) -> web.Response:
    response = _json(msgspec.json.encode(refusal.document()), refusal.code)
    if refusal.details and "retryAfterSeconds" in refusal.details:
        response.headers["Retry-After"] = str(refusal.details["retryAfterSeconds"])
    return response


def _json(body: bytes, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")
