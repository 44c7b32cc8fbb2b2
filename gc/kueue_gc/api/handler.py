"""A handler receives each version of each object, where a reader of a watch sees only the latest."""

from typing import Any

import msgspec

from kueue_gc.api.query import Query


class Handler:
    """Receives what lists and watches bring, for every query, before any reader sees it. This base class ignores it.

    It is called on the thread that reads, and for one query never from two threads at once. It must not raise, and
    may wait only in `wait_for_room`. `raw` is a view of a whole page, so copy what is to be kept.
    """

    def wants(self, query: Query[Any]) -> bool:
        """Says whether this query's watch should list again whenever it must, without waiting for a reader."""
        return False

    def is_owed_a_list(self, query: Query[Any]) -> bool:
        """Says whether a watch that works should list again all the same."""
        return False

    def list_began(self, query: Query[Any]) -> None:
        """A list has begun. If it fails, `list_ended` is not called, and another list begins later."""

    def wait_for_room(self) -> None:
        """Slows a list down. It is called before each page is handed over."""

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        """An object was listed, added or changed. `uid` is the watch's own string, so keeping it costs no memory."""

    def list_ended(self, query: Query[Any]) -> None:
        """The list is complete, so an object that was not seen since `list_began` does not exist."""

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        """An object was deleted, or stopped matching the query's selector. `raw` is its last version."""

    def watch_resumed(self, query: Query[Any]) -> None:
        """A broken watch has carried on from its version, and has brought all the events in between."""

    def watch_broke(self, query: Query[Any]) -> None:
        """The watch has broken, and nothing is known until the next `watch_resumed` or `list_ended`."""
