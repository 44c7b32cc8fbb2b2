"""For whoever needs each version of each object, and not only the latest."""

from typing import Any

import msgspec

from kueue_gc.api.query import Query


class Listener:
    """Is told what lists and watches bring, for every query, before any reader can see it. This one ignores it all.

    It is called on the thread that reads, and for one query never from two threads at once. It must not raise, and
    may wait only during a list. `raw` is a view of a whole page, so copy what is to be kept.
    """

    def list_began(self, query: Query[Any]) -> None:
        """It may never end, and then another begins."""

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        """An object that was listed, added or changed. `uid` is the string that the watch keeps, and can be shared."""

    def list_ended(self, query: Query[Any]) -> None:
        """What was not seen since `list_began` does not exist."""

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        """Its last version. Under a selector, it may only have stopped matching."""

    def watch_alive(self, query: Query[Any]) -> None:
        """The watch has missed nothing up to now. A quiet one says so when it ends, each minute at most."""

    def watch_broke(self, query: Query[Any]) -> None:
        """Nothing is known until the next `watch_alive` or `list_ended`."""


class Relay(Listener):
    """Passes everything on to a listener that can be exchanged while the watches run."""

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
