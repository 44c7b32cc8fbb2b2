"""This asks the history API for records and usage, with the user's own rights."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from msgspec import Raw, Struct, ValidationError, field

from kueue_gc.api.access import is_allowed
from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import Resource, Target
from kueue_gc.api.wire import decode_json
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.selectors import is_glob
from kueue_gc.history.api import protocol
from kueue_gc.history.api.protocol import GROUP, RECORDS, USAGES, VERSION, WholeRecord, WholeUsage
from kueue_gc.history.query import RecordQuery, StoredRecord
from kueue_gc.history.usage.request import UsageRequest
from kueue_gc.history.usage.result import Usage

T = TypeVar("T")

_DISCOVERY = Target(f"/apis/{GROUP}/{VERSION}", "the history API")
_LONGEST_QUERY = 60.0  # A query may wait for its turn, so it gets this many seconds, as from the API server itself.
_TOO_MANY_REQUESTS = 429
_ATTEMPTS = 10


class NotServedError(ConfigError):
    """The cluster does not have the history API."""

    def __init__(self, server: str) -> None:
        super().__init__(
            f"history is off here, and {server} does not serve it; an admin can turn on the chart's "
            "historyApi.enabled, or you can set history.url to a file's path or a postgresql:// URL"
        )


class _PageMetadata(Struct):
    token: str = field(default="", name="continue")


class _Page(Struct):
    metadata: _PageMetadata
    items: list[WholeRecord]


class _Discovery(Struct, rename="camel"):
    time_zone: str | None = None  # There is none while the server's config is refused.


class HistoryClient:
    def __init__(self, client: Client) -> None:
        """Raises NotServedError unless the cluster has the API. RBAC would otherwise hide that behind a 403."""
        self._client = replace(client, timeout=max(client.timeout, _LONGEST_QUERY))
        try:
            zone = client.get(_DISCOVERY, _Discovery).time_zone
        except ApiError as error:
            if error.is_not_found:
                raise NotServedError(client.credentials.server) from None
            if error.status >= 500:
                raise OperationError("the history API is down; an admin can see why with `kueue-gc doctor`") from None
            raise
        self.time_zone = protocol.parse_zone({}, zone) if zone else None

    def newest(self, query: RecordQuery, most: int | None) -> Iterator[StoredRecord]:
        page = most or protocol.LONGEST_PAGE
        lists = [self._list(namespace, query, page) for namespace in self._namespaces("list", RECORDS, query)]
        return heapq.merge(*lists, key=lambda record: -record.record.created_at)

    def usage(self, request: UsageRequest, for_page: bool) -> Usage:
        namespace, *more = self._namespaces("get", USAGES, request.query)
        if more:
            raise ConfigError("--namespace: without the right to the whole cluster's usage, ask for one at a time")
        target = USAGES.at(namespace, protocol.GIVEN_PERIOD)
        return self._read(Request("get", target, protocol.usage_parameters(request, for_page)), WholeUsage).result

    def _namespaces(self, verb: str, resource: Resource, query: RecordQuery) -> list[str]:
        """Gives the namespaces to ask in. For someone who may ask cluster-wide, -n only filters that request."""
        if is_allowed(self._client, verb, resource):
            return [""]
        if any(map(is_glob, query.namespaces)):
            raise ConfigError("--namespace: a glob needs the right to the whole cluster's history; name your namespace")
        return list(dict.fromkeys(query.namespaces)) or [self._client.credentials.namespace or "default"]

    def _list(self, namespace: str, query: RecordQuery, page: int) -> Iterator[StoredRecord]:
        parameters = protocol.query_parameters(query) | {"limit": str(page)}
        while True:
            answer = self._read(Request("list", RECORDS.at(namespace), parameters), _Page)
            yield from (StoredRecord(each.cluster, each.life, each.known_until) for each in answer.items)
            if not answer.metadata.token:
                return
            parameters |= {"continue": answer.metadata.token}

    def _read(self, request: Request, shape: type[T], attempts: int = _ATTEMPTS) -> T:
        """Only a query that was told to wait is sent again, since any other failure would just be repeated."""
        try:
            return decode_json(bytes(self._client.send(request, Raw)), shape)
        except ValidationError:
            raise OperationError(
                "the history API's answer is that of another release of kueue-gc; use the cluster's release, or kubectl"
            ) from None
        except ApiError as error:
            if error.status == _TOO_MANY_REQUESTS and attempts > 1:
                self._client.stop.wait(min(error.retry_after or 1, 5))
                return self._read(request, shape, attempts - 1)
            if error.is_forbidden:
                fix = (
                    "give your own namespace with -n, or ask an admin for the role `view` or Kueue's `batch-user` there"
                )
                raise OperationError(f"you may not {request}; {fix}") from None
            if error.status == 400 and error.message:
                raise ConfigError(error.message) from None
            raise
