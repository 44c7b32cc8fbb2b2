"""The recorder needs two things of a Namespace: the labels to record, and whether the scope's selector takes it in.

They come from the watch of Namespaces. Where there is none, as with only Roles, or while it is broken, each Namespace
that has Workloads is read by name every so often.
"""

import math
import threading
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.lists import get_record
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.policy import Scope
from kueue_gc.core.records import Namespace
from kueue_gc.history.recording.events import Event, NamespaceFacts, NamespaceRelabelled, NamespaceVersion

# Namespaces are read again at about one a second, but each within these limits, in seconds.
_SHORTEST_AGE, _LONGEST_AGE = 2.0, 30.0
_MOST_READS_AT_ONCE = 20
_SERVER_AWAY_FOR = 10.0  # After a read that got no answer, none is tried for this many seconds.

NOT_KNOWN = NamespaceFacts({}, selected=True)  # In doubt, a Workload is recorded.
_NOT_NEEDED = NamespaceVersion(NOT_KNOWN)


@dataclass
class _Entry:
    version: NamespaceVersion = field(default_factory=NamespaceVersion)
    is_watched: Callable[[], bool] = lambda: False
    current_at: float = -math.inf  # It was known to be up to date at this monotonic time.
    has_workloads: bool = False
    was_missed: bool = False  # Some of its Workloads may have been recorded before it could be read.


class Namespaces:
    def __init__(
        self,
        client: Client,
        scope: Scope,
        lock: threading.RLock,
        now: Callable[[], float],
        put: Callable[[Event], None],
        list_again: Callable[[], None],
    ) -> None:
        """`lock` is the event handler's, which keeps a change of labels in order with the events of Workloads."""
        self.label_keys: Set[str] = frozenset()
        self._client, self._scope = client.without_retries(), scope
        self._lock, self._now, self._put, self._list_again = lock, now, put, list_again
        self._monotonic: Callable[[], float] = lambda: client.clock.readings().monotonic
        self._entries: dict[str, _Entry] = {}
        self._server_away_until = -math.inf

    @property
    def are_needed(self) -> bool:
        return bool(self.label_keys or self._scope.namespace_selector.terms)

    def current(self, name: str) -> NamespaceVersion:
        """Answers for an event of a Workload, and never waits."""
        if not self.are_needed:
            return _NOT_NEEDED
        with self._lock:
            entry = self._entries.get(name) or self._entries.setdefault(name, _Entry())
            entry.has_workloads = True
            return entry.version

    def is_awaited(self, name: str) -> bool:
        """Says whether the Namespace has never been read, only because the API server was away."""
        with self._lock:
            return name in self._entries and self._entries[name].version.facts is None

    def handle(self, raw: msgspec.Raw, deleted: bool, is_watched: Callable[[], bool]) -> None:
        with suppress(ClusterError), self._lock:
            namespace = NAMESPACE_QUERY.record(raw)
            if deleted and not self.is_awaited(namespace.name):
                self._entries.pop(namespace.name, None)
            else:
                self._learn(namespace.name, self._facts(namespace)).is_watched = lambda: is_watched() and not deleted

    def read_unknown(self) -> None:
        """Reads those that queued events are waiting for."""
        with self._lock:
            unknown = [name for name, entry in self._entries.items() if entry.version.facts is None]
        for name in filter(self.is_awaited, unknown):  # The watch may bring the rest meanwhile.
            self._read(name)

    def read_unwatched(self) -> None:
        """Reads a few of those that no watch keeps up to date, and forgets those of them that have no Workloads."""
        now, unwatched = self._monotonic(), []
        with self._lock:
            for name, entry in list(self._entries.items()):
                if entry.is_watched():
                    entry.current_at = now
                elif entry.has_workloads:
                    unwatched.append((entry.current_at, name))
                elif now - entry.current_at > _LONGEST_AGE:
                    del self._entries[name]
        max_age = min(max(_SHORTEST_AGE, len(unwatched)), _LONGEST_AGE)
        for current_at, name in sorted(unwatched)[:_MOST_READS_AT_ONCE]:
            if now - current_at >= max_age:
                self._read(name)

    def _read(self, name: str) -> None:
        namespace, is_gone, is_answered = None, False, False
        if self._monotonic() >= self._server_away_until:
            try:
                namespace = get_record(self._client, NAMESPACE_QUERY, name)
                is_answered, is_gone = True, namespace is None
            except ClusterError as error:
                is_answered = error.is_refusal
                self._server_away_until = self._monotonic() + (0 if is_answered else _SERVER_AWAY_FOR)
        with self._lock:
            entry = self._entries.get(name)
            if entry is None or entry.is_watched():  # The watch has brought news meanwhile.
                return
            if is_answered:
                self._learn(name, self._facts(namespace) if namespace else entry.version.facts or NOT_KNOWN)
            else:
                entry.was_missed = True
            if is_gone:
                del self._entries[name]

    def _facts(self, namespace: Namespace) -> NamespaceFacts:
        labels = {key: value for key, value in (namespace.labels or {}).items() if key in self.label_keys}
        return NamespaceFacts(labels, self._scope.selects(namespace) is not False)

    def _learn(self, name: str, facts: NamespaceFacts) -> _Entry:
        entry = self._entries.setdefault(name, _Entry())
        before, entry.current_at, now = entry.version.facts, self._monotonic(), self._now()
        if before is None:
            entry.version.facts, entry.version.since = facts, now
        elif before != facts:
            entry.version = NamespaceVersion(facts, now)
        recorded = before or (NOT_KNOWN if entry.was_missed else facts)
        if entry.has_workloads and facts.labels != recorded.labels:
            self._put(NamespaceRelabelled(name, facts.labels, now))
        if entry.has_workloads and facts.selected and not recorded.selected:
            self._list_again()  # Its Workloads have no records yet, and no watch brings them again.
        return entry
