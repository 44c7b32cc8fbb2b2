"""What there is to record, and the queue in which it waits for the store."""

import threading
import time
from collections import deque
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from msgspec import Struct

from kueue_gc.api.query import Query
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion

CAPACITY = 20_000  # about 20 MB
_ROOM_FOR_LISTS = 1_000
_LONGEST_WAIT_FOR_ROOM = 5.0


@dataclass(eq=False)
class Feed:
    """One list of one query, and the watch that carries on from it."""

    query: Query[Any]
    began_at: float
    listing: bool = True
    listed: set[str] = field(default_factory=set)  # the UIDs so far, of Workloads
    healthy_since: float | None = None
    prompt_from: float = 0.0  # after a slow list, the watch begins with old events


class WorkloadSeen(Struct, frozen=True):
    version: WorkloadVersion
    at: float
    prompt: bool = False  # seen as it happened
    listed: bool = False
    deleted: bool = False


class WorkloadsListed(Struct, frozen=True):
    namespace: str  # blank for all
    uids: Set[str]
    at: float  # when the list began


class OwnerSeen(Struct, frozen=True):
    uid: str
    report: OwnerReport
    feed: Feed
    deleted: bool = False


class OwnersListed(Struct, frozen=True):
    feed: Feed


class DeleteAccepted(Struct, frozen=True):
    """Of a delete that kueue-gc made."""

    uid: str
    reason: str
    at: float
    gone: bool  # no finalizer holds it


News = WorkloadSeen | WorkloadsListed | OwnerSeen | OwnersListed | DeleteAccepted


class Backlog:
    """News stays here until it is committed. Any thread may add to it, and one at a time takes from it."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._waiting: deque[tuple[float, News]] = deque()
        self._changed = threading.Condition()
        self._stalled = False

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, news: News) -> bool:
        """False if it is full. It never waits."""
        with self._changed:
            if len(self._waiting) >= self._capacity:
                return False
            self._waiting.append((time.monotonic(), news))
            return True

    def wait_for_room(self) -> None:
        """For a list, which can be longer than any backlog and so must keep to the pace of a store that works."""
        with self._changed:
            has_room = self._changed.wait_for(
                lambda: self._stalled or len(self._waiting) < min(_ROOM_FOR_LISTS, self._capacity),
                _LONGEST_WAIT_FOR_ROOM,
            )
            self._stalled |= not has_room

    def stall(self) -> None:
        """Nothing is being taken, so nobody should wait for that."""
        with self._changed:
            self._stalled = True
            self._changed.notify_all()

    def oldest(self, count: int) -> list[News]:
        with self._changed:
            return [news for _, news in islice(self._waiting, count)]

    def drop_oldest(self, count: int) -> None:
        with self._changed:
            for _ in range(count):
                self._waiting.popleft()
            self._stalled = False
            self._changed.notify_all()

    @property
    def age(self) -> float:
        with self._changed:
            return time.monotonic() - self._waiting[0][0] if self._waiting else 0.0
