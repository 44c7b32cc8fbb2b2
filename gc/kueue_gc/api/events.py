"""This module turns one watch request into a stream of events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from kueue_gc.api.client import ApiStatus, Client
from kueue_gc.api.errors import ApiError
from kueue_gc.api.query import Query
from kueue_gc.api.wire import Wire, decode_json


class WatchEvent(NamedTuple):
    type: str  # The type is ADDED, MODIFIED, DELETED or BOOKMARK.
    uid: str
    version: str
    raw: msgspec.Raw


class _Versioned(Wire):
    resource_version: str
    uid: str = ""


class _Subject(Wire):
    metadata: _Versioned


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


def longest_silence(span: int) -> float:
    """Returns how long a watch may be silent, if the server was asked to end it after `span` seconds."""
    return span * 1.1 + 2


@contextmanager
def open_watch(
    client: Client, query: Query[Any], version: str, span: int
) -> Iterator[tuple[Iterator[WatchEvent], Callable[[], None]]]:
    """Yields the events, and a function with which any thread can end the request."""
    request = query.request(
        "watch", watch="true", allowWatchBookmarks="true", resourceVersion=version, timeoutSeconds=str(span)
    )
    # A busy server queues a watch, and counts its span only from when it lets it in.
    silence = longest_silence(span)
    with client.open(request, max(client.timeout, silence), silence) as response:
        yield (_event(query, line) for line in _lines(response)), response.abort


def _event(query: Query[Any], text: bytes) -> WatchEvent:
    try:
        line = decode_json(text, _Line)
        if line.type == "ERROR":
            status = msgspec.json.decode(line.object, type=ApiStatus)
            raise ApiError(f"cannot watch {query.resource}: {status.message}", status.code, status.message)
        metadata = decode_json(bytes(line.object), _Subject).metadata
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ApiError(f"cannot watch {query.resource}: an event is malformed") from None
    return WatchEvent(line.type, metadata.uid, metadata.resource_version, line.object)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
    if rest:
        yield rest
