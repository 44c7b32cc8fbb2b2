"""A listener receives each version of each object, where a reader of a cache sees only the latest."""

from typing import Any

import msgspec

from kueue_gc.api.query import Query


class Listener:
    """Receives what lists and watches bring, for every query, before any reader sees it. This base class ignores it.

    It is called on the thread that reads, and for one query never from two threads at once. It must not raise, and
    may wait only during a list. `raw` is a view of a whole page, so copy what is to be kept.
    """

    def list_began(self, query: Query[Any]) -> None:
        """A list has begun. If it fails, `list_ended` is not called, and another list begins later."""

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        """An object was listed, added or changed. `uid` is the cache's own string, so keeping it costs no memory."""

    def list_ended(self, query: Query[Any]) -> None:
        """The list is complete, so an object that was not seen since `list_began` does not exist."""

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        """An object was deleted, or stopped matching the query's selector. `raw` is its last version."""

    def watch_alive(self, query: Query[Any]) -> None:
        """The watch has missed nothing up to now. A quiet one says so when it ends, each minute at most.

        After `watch_broke`, this means that it resumed from its version, and has brought the events in between.
        """

    def watch_broke(self, query: Query[Any]) -> None:
        """The watch has broken, and nothing is known until the next `watch_alive` or `list_ended`."""


class Relay(Listener):
    """Passes everything on to a listener that can be exchanged while the watches run.

    `target` is replaced without a lock. The GIL makes that atomic, so each call goes to the old listener or the new.
    """

    def __init__(self) -> None:
        self.target = Listener()

    def list_began(self, query: Query[Any]) -> None:
        self.target.list_began(query)

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        self.target.saw(query, raw, uid)

    def list_ended(self, query: Query[Any]) -> None:
        self.target.list_ended(query)

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        self.target.deleted(query, raw)

    def watch_alive(self, query: Query[Any]) -> None:
        self.target.watch_alive(query)

    def watch_broke(self, query: Query[Any]) -> None:
        self.target.watch_broke(query)
