"""The backlog is the bounded queue in which events wait until they are committed."""

import sys
import threading
import time
from collections import deque
from itertools import islice

from kueue_gc.history.recording.events import CoverageLost, DeleteFinished, Event, OwnersListed, WorkloadsListed

CAPACITY = 20_000  # This many events take about 20 MB.
_ROOM_FOR_LISTS = 1_000  # A list may fill only this much, which leaves the rest to watches, as they cannot wait.
_LONGEST_WAIT_FOR_ROOM = 5.0  # seconds


class Backlog:
    """Any thread may add to it. One thread at a time reads the oldest events, and removes them once they are saved."""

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

    def wait_for_room(self) -> None:
        """Slows a list to the pace of the store, since a list can be longer than any backlog."""
        with self._changed:
            has_room = self._changed.wait_for(
                lambda: self._stalled or len(self._waiting) < min(_ROOM_FOR_LISTS, self._capacity),
                _LONGEST_WAIT_FOR_ROOM,
            )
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

    def oldest(self, mark: int, most: int = sys.maxsize) -> list[Event]:
        """Returns the oldest events that were added before the mark and are still waiting."""
        with self._changed:
            return [event for _, event in islice(self._waiting, max(0, min(most, mark - self._committed)))]

    def for_next_recorder(self) -> "Backlog":
        """Returns a copy without the ends of lists and of coverage, which were true only under the old settings."""
        copy, outdated = Backlog(self._capacity), WorkloadsListed | OwnersListed | CoverageLost
        with self._changed:
            copy._waiting.extend(each for each in self._waiting if not isinstance(each[1], outdated))
        return copy

    def remove_committed(self, count: int) -> None:
        with self._changed:
            for _ in range(count):
                self._waiting.popleft()
            self._committed += count
            self._stalled = False
            self._changed.notify_all()

    @property
    def age(self) -> float:
        """The oldest event has waited this many seconds."""
        with self._changed:
            return time.monotonic() - self._waiting[0][0] if self._waiting else 0.0
