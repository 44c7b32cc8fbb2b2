"""The recorder needs two things of a Namespace: the labels to record, and whether the scope's selector takes it in.

The Namespace watch and the recorder's thread both use the cache without a lock. That relies on the GIL, which makes
each single operation on a dict atomic.
"""

import math
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import NamedTuple

import msgspec

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.lists import get_record
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.policy import Scope
from kueue_gc.core.records import Namespace
from kueue_gc.history.recording.resync_request import Resync, ResyncRequest

_MAX_AGE = 30.0  # A Namespace that was read by name is trusted for this many seconds. A watched one never expires.
_MOST_REMEMBERED = 20_000


class NamespaceFacts(NamedTuple):
    labels: Mapping[str, str]
    selected: bool


_NOT_KNOWN = NamespaceFacts({}, selected=True)  # In doubt, a Workload is recorded.


class NamespaceLabels:
    """This cache is filled by the sweep's watch of Namespaces where there is one, and otherwise reads them by name."""

    def __init__(self, client: Client, scope: Scope, label_keys: frozenset[str], resync: ResyncRequest) -> None:
        self._client, self._scope, self._label_keys = client.without_retries(), scope, label_keys
        self._needed = bool(label_keys or scope.namespace_selector.terms)
        self._known: dict[str, tuple[NamespaceFacts, float]] = {}  # Each entry has the time at which it expires.
        self._to_try_again: set[str] = set()  # These were wanted while the API server was away.
        self._server_away_until = -math.inf
        self._resync, self._clocks = resync, client.clock

    def handle(self, raw: msgspec.Raw, deleted: bool) -> None:
        if self._needed:
            with suppress(ClusterError):
                namespace = NAMESPACE_QUERY.record(raw)
                if deleted:
                    self._known.pop(namespace.name, None)
                else:
                    self._remember(namespace.name, self._facts(namespace), math.inf)

    def of(self, name: str) -> NamespaceFacts:
        """Answers from the cache, and never waits."""
        return self._known.get(name, (_NOT_KNOWN,))[0]

    def is_awaited(self, name: str) -> bool:
        """Says whether the Namespace has never been read, only because the API server was away."""
        return name in self._to_try_again and self.of(name) is _NOT_KNOWN

    def refresh(self, names: Set[str]) -> None:
        """Reads those of these Namespaces that are unknown or have expired. The caller must hold no lock."""
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        for name in self._to_try_again.union(names) if self._needed else ():
            facts, good_until = self._known.get(name, (_NOT_KNOWN, -math.inf))
            if self._clocks.readings().monotonic < good_until or self._read(name, facts):
                self._to_try_again.discard(name)
            else:
                self._known.setdefault(name, (_NOT_KNOWN, -math.inf))  # Learning better will then ask for a list.
                self._to_try_again.add(name)

    def _read(self, name: str, so_far: NamespaceFacts) -> bool:
        """Returns False if the API server is away. A refusal counts as an answer."""
        if self._clocks.readings().monotonic < self._server_away_until:
            return False
        try:
            namespace = get_record(self._client, NAMESPACE_QUERY, name)
        except ClusterError as error:
            if not error.is_refusal:
                self._server_away_until = self._clocks.readings().monotonic + _MAX_AGE
                return False
            namespace = None
        self._remember(
            name, self._facts(namespace) if namespace else so_far, self._clocks.readings().monotonic + _MAX_AGE
        )
        return True

    def _facts(self, namespace: Namespace) -> NamespaceFacts:
        labels = {key: value for key, value in (namespace.labels or {}).items() if key in self._label_keys}
        return NamespaceFacts(labels, self._scope.selects(namespace) is not False)

    def _remember(self, name: str, facts: NamespaceFacts, good_until: float) -> None:
        before, self._known[name] = self._known.get(name), (facts, good_until)
        if before and before[0] != facts:  # Existing Workloads are affected, and no watch brings those again.
            self._resync.ask(Resync.LIST_AGAIN)
