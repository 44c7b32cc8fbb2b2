"""An event is one thing that history has to record. It waits in the backlog until it is committed."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Set
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from kueue_gc.api.query import Query
from kueue_gc.history.recording.deletes import Effect
from kueue_gc.history.records.version import OwnerReport, WorkloadVersion

CAPACITY = 20_000  # This many events take about 20 MB.
_ROOM_FOR_LISTS = 500  # A list waits while this many do, which leaves the rest to watches, as they cannot wait.
_LONGEST_WAIT_FOR_ROOM = 5.0  # seconds


class NamespaceFacts(NamedTuple):
    labels: Mapping[str, str]  # Only the labels that are to be recorded are here.
    selected: bool  # The scope's namespaceSelector takes it in, or nobody can tell.


@dataclass(eq=False)
class NamespaceVersion:
    """A Namespace as it was when an event was queued. If it was not known then, its next read fills this in."""

    facts: NamespaceFacts | None = None
    since: float = 0.0  # These facts were first seen then.


@dataclass(frozen=True, eq=False)
class ListRun:
    """Tells one list of a query, and the watch that carries on from it, from the others."""

    query: Query[Any]
    began_at: float


class WorkloadSeen(Struct, frozen=True):
    version: WorkloadVersion
    namespace: NamespaceVersion
    at: float
    seen_live: bool = False  # A healthy watch brought it as it happened, so `at` is the time of the change.
    listed: bool = False  # A list brought it, and `at` is when that list began.
    deleted: bool = False


class WorkloadUnreadable(Struct, frozen=True):
    """History cannot decode the latest version of this Workload, and so no longer knows what it does."""

    uid: str
    at: float
    deleted: bool


class WorkloadsListed(Struct, frozen=True):
    """A list is complete, so a Workload that it lacks is gone."""

    namespace: str  # It is blank for a list of all namespaces.
    uids: Set[str]
    began_at: float


class CoverageLost(Struct, frozen=True):
    """The recorder has stopped following the Workloads in all namespaces but these."""

    still_watched: Set[str] = frozenset()


class NamespaceRelabelled(Struct, frozen=True):
    name: str
    labels: Mapping[str, str]
    at: float


class OwnerSeen(Struct, frozen=True):
    uid: str
    report: OwnerReport
    run: ListRun
    at: float
    deleted: bool = False


class OwnersListed(Struct, frozen=True):
    run: ListRun


class DeleteFinished(Struct, frozen=True):
    """A sweep is done with a Workload for which it opened an intent."""

    uid: str
    attempt: str
    reason: str
    effect: Effect
    at: float
    gone: bool = False  # The sweep knows that the Workload no longer exists.


Event = (
    WorkloadSeen
    | WorkloadUnreadable
    | WorkloadsListed
    | CoverageLost
    | NamespaceRelabelled
    | OwnerSeen
    | OwnersListed
    | DeleteFinished
)


class Backlog:
    """Any thread may add to this bounded queue. One at a time reads the oldest events, and removes them once saved."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._waiting: deque[tuple[float, Event]] = deque()  # Each event has the time at which it was added.
        self._changed = threading.Condition()
        self._stalled = False
        self._committed = 0  # This many events were saved, and have left the queue.

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, event: Event) -> bool:
        """Adds the event without waiting. Returns False, and adds nothing, if the backlog is full.

        DeleteFinished and CoverageLost are added even then, since no list could make up for them. They cannot pile
        up, because no new delete begins while the store fails.
        """
        with self._changed:
            if len(self._waiting) >= self._capacity and not isinstance(event, DeleteFinished | CoverageLost):
                return False
            self._waiting.append((time.monotonic(), event))
            return True

    @property
    def holds_up_lists(self) -> bool:
        return len(self._waiting) >= min(_ROOM_FOR_LISTS, self._capacity)

    def wait_for_room(self) -> None:
        """Slows a list to the pace of the store, since a list can be longer than any backlog."""
        with self._changed:
            has_room = self._changed.wait_for(lambda: self._stalled or not self.holds_up_lists, _LONGEST_WAIT_FOR_ROOM)
            self._stalled |= not has_room

    def stall(self) -> None:
        """Stops lists from waiting for room, because the store is taking nothing. The next commit undoes this."""
        with self._changed:
            self._stalled = True
            self._changed.notify_all()

    def mark(self) -> int:
        """Returns the number of events that were ever added, which stands for the present end of the queue."""
        with self._changed:
            return self._committed + len(self._waiting)

    def next_batch(self, mark: int, most: int) -> list[Event]:
        """Returns the oldest events from before the mark.

        A Namespace's new labels come in a batch of their own, so that they apply after the events before them and
        before those that follow.
        """
        with self._changed:
            oldest = [event for _, event in islice(self._waiting, max(0, min(most, mark - self._committed)))]
        return list(takewhile(lambda event: not isinstance(event, NamespaceRelabelled), oldest)) or oldest[:1]

    def remove_committed(self, count: int) -> None:
        with self._changed:
            for _ in range(count):
                self._waiting.popleft()
            self._committed += count
            self._stalled = False
            self._changed.notify_all()

    def for_next_recorder(self) -> "Backlog":
        """Returns a copy without the ends of lists and of coverage, which were true only under the old settings."""
        copy, outdated = Backlog(self._capacity), WorkloadsListed | OwnersListed | CoverageLost
        with self._changed:
            copy._waiting.extend(each for each in self._waiting if not isinstance(each[1], outdated))
        return copy

    @property
    def age(self) -> float:
        """The oldest event has waited this many seconds."""
        with self._changed:
            return time.monotonic() - self._waiting[0][0] if self._waiting else 0.0
