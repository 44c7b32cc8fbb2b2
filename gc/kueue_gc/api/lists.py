"""Lists are read in pages and decoded item by item, so that no more than one page is ever held as JSON."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ApiError, TooLargeError
from kueue_gc.api.handler import Handler
from kueue_gc.api.query import Query, R
from kueue_gc.api.resources import Resource
from kueue_gc.api.wire import Required, Wire

_FIRST_PAGE = 100
_LARGEST_PAGE = 500
_PAGE_BYTES = 4 << 20  # Pages of large objects shrink to about this size.
_MOST_PAGE_BYTES = 16 << 20
_RESTARTS = 2


class Source(Protocol):
    """An inventory gets its objects from a source, which either lists them each time or watches them."""

    def read(self, query: Query[R]) -> Mapping[str, R]:
        """Returns every object that matches, by UID. Raises ClusterError rather than return only some."""


class _ListMetadata(Wire):
    resource_version: Required
    more: str | None = msgspec.field(default=None, name="continue")
    remaining_item_count: int | None = None


class _Page(msgspec.Struct):
    """Both fields are required: an answer that merely lacks items must not read as "there are none"."""

    metadata: _ListMetadata
    items: list[msgspec.Raw] | None


# This is called after each page with the resource, the count so far, and the total if that is known.
OnPage = Callable[[Resource, int, int | None], None]
# The handler is called inside this, which raises if the list's result is no longer wanted.
Guard = Callable[[], AbstractContextManager[None]]


@dataclass
class Lists:
    client: Client
    on_page: OnPage = lambda resource, count, total: None
    handler: Handler = field(default_factory=Handler)

    def hand_to(self, handler: Handler) -> None:
        self.handler = handler

    def read(self, query: Query[R]) -> Mapping[str, R]:
        return self.snapshot(query)[0]

    def snapshot(self, query: Query[R], guard: Guard = nullcontext) -> tuple[dict[str, R], str]:
        """Returns the objects, and the resource version from which a watch carries on."""
        for _ in range(_RESTARTS):
            try:
                return self._pages(query, guard)
            except ApiError as error:
                # The snapshot expired between two pages. Carrying on from a newer one could skip objects.
                if not error.is_expired:
                    raise
        return self._pages(query, guard)

    def _pages(self, query: Query[R], guard: Guard) -> tuple[dict[str, R], str]:
        records: dict[str, R] = {}
        limit, more = _FIRST_PAGE, ""
        with guard():
            self.handler.list_began(query)
        while True:
            request = query.request("list", limit=str(limit), **{"continue": more})
            try:
                page = self.client.read(request, _Page, _MOST_PAGE_BYTES if limit > 1 else None)
            except TooLargeError:
                limit = max(1, limit // 10)
                continue
            items, metadata = page.items or [], page.metadata
            decoded = [query.record(raw) for raw in items]
            records.update((record.uid, record) for record in decoded)
            self.handler.wait_for_room()
            with guard():
                _hand_over(query, items, decoded, self.handler)
            left = metadata.remaining_item_count if metadata.more else 0
            self.on_page(query.resource, len(records), None if left is None else len(records) + left)
            if not metadata.more:
                with guard():
                    self.handler.list_ended(query)
                return records, metadata.resource_version
            if items:
                limit = max(1, min(_LARGEST_PAGE, _PAGE_BYTES * len(items) // sum(map(len, items))))
            more = metadata.more
            del page, items  # They are views that would keep the page's bytes in memory.

    def current_version(self, query: Query[R]) -> str:
        """Returns the version at which a list would begin now."""
        return self.peek(query)[0]

    def peek(self, query: Query[R]) -> tuple[str, int]:
        """Returns the current version, and the number of objects before selectors. It reads only one's metadata."""
        request = replace(query, labels="", fields="", metadata_only=True).request("list", limit="1")
        page = self.client.without_retries().read(request, _Page)
        return page.metadata.resource_version, len(page.items or ()) + (page.metadata.remaining_item_count or 0)

    def read_cached(self, query: Query[R], version: str) -> Mapping[str, R]:
        """Lists from the API server's cache, which waits until it has reached this version. Tells no handler.

        It asks for one page with no limit, because older servers send a list with a limit to etcd.
        """
        request = query.request("list", resourceVersion=version, resourceVersionMatch="NotOlderThan")
        records = map(query.record, self.client.read(request, _Page, _MOST_PAGE_BYTES).items or ())
        return {record.uid: record for record in records}


def _hand_over(query: Query[R], items: list[msgspec.Raw], records: list[R], handler: Handler) -> None:
    for raw, record in zip(items, records, strict=True):
        handler.saw(query, raw, record.uid)


def get_record(client: Client, query: Query[R], name: str) -> R | None:
    """Reads one object by name. Returns None only if the API server itself says that there is no such object."""
    target = query.resource.at(query.namespace, name)
    try:
        raw = client.read(Request("get", target, headers=query.headers("get")), msgspec.Raw)
    except ApiError as error:
        if error.says_gone(name):
            return None
        raise
    return query.record(raw)
