"""The event handler turns what the lists and watches bring into events, and knows whether any were missed."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import msgspec
import structlog

from kueue_gc.api.client import Client
from kueue_gc.api.clock import LARGE_DIFFERENCE, ServerClock
from kueue_gc.api.handler import Handler
from kueue_gc.api.query import Query
from kueue_gc.cluster.decode.owner import OwnerDecoder
from kueue_gc.cluster.decode.workload import WorkloadDecoder, unreadable_workload
from kueue_gc.cluster.inventory import reads_whole_cluster
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_GROUP, UNRECOGNISED, WORKLOAD, Kind, Workload
from kueue_gc.history.recording.decode import VersionDecoder, decode_owner_report
from kueue_gc.history.recording.events import (
    Backlog,
    Event,
    ListRun,
    OwnerSeen,
    OwnersListed,
    WorkloadSeen,
    WorkloadsListed,
    WorkloadUnreadable,
)
from kueue_gc.history.recording.namespaces import Namespaces
from kueue_gc.history.records.version import WorkloadVersion

log = structlog.get_logger()

# All of these are in seconds.
_AGREEMENT = 5.0  # Two clocks that are this far apart, or less, agree.
_SLOW_LIST = 2.0
_ASK_AGAIN_AFTER = 300.0  # A kind of owner that could not be watched is left alone for this long.

_UNREADABLE = (ValueError, msgspec.DecodeError, OverflowError, RecursionError)


class _Clock:
    """History takes its times from this clock, which one wrong clock cannot move.

    Deletes go by the earlier of this machine's clock and the API server's, because early is safe for them. For history
    neither is safe: a clock that is behind for a moment would shorten runs, and claim hours that nobody recorded. So
    when the two disagree, this clock follows the one that has not jumped, and at the start the API server's.

    It never goes back, not even by the second to which the API server's time is rounded. Records are compared with
    lists by these times, and a list that seemed older than a record would not close it.
    """

    def __init__(self, clocks: ServerClock, on_jump: Callable[[], None]) -> None:
        """`on_jump` is called when both clocks jump together, as they do when a machine wakes from sleep."""
        self._clocks, self._on_jump = clocks, on_jump
        self._ahead_of_monotonic: float | None = None
        self._latest = -math.inf
        self.stands_still = False  # Both clocks went back, and have not yet caught up with the latest time it gave.

    def now(self) -> float:
        wall, server, monotonic = self._clocks.readings()
        if server is None:
            return wall
        expected = None if self._ahead_of_monotonic is None else monotonic + self._ahead_of_monotonic
        if abs(wall - server) <= _AGREEMENT:
            now = min(wall, server)
        else:
            now = wall if expected is not None and abs(wall - expected) < abs(server - expected) else server
        self._ahead_of_monotonic = now - monotonic
        self._latest = max(self._latest, now)
        self.stands_still = now < self._latest - LARGE_DIFFERENCE
        if expected is not None and abs(now - expected) > LARGE_DIFFERENCE:
            self._on_jump()
        return self._latest


@dataclass(eq=False)
class _Progress:
    """How far one query's latest list has come, and whether its watch works."""

    run: ListRun
    listing: bool = True
    listed_uids: set[str] = field(default_factory=set)  # The list has brought these Workloads so far.
    healthy: bool = False  # This is true from the end of the list, except while the watch is broken.
    is_owed_a_list: bool = False
    live_from: float = 0.0  # After a slow list the watch begins with old events, so none counts as live before then.
    unreadable: set[str] = field(default_factory=set)  # History cannot decode these Workloads, and has said so.


class EventHandler(Handler):
    """It runs on the threads of the lists and watches, and one lock guards all of its state.

    It ignores a query until a list of it begins, since a watch alone does not show what already exists.
    """

    def __init__(self, policy: Policy, backlog: Backlog, client: Client) -> None:
        # The recorder's thread clears each of these just before it acts on it.
        self.needs_list = threading.Event()  # The store may lack something that no watch will bring again.
        self.needs_owners = threading.Event()  # A Workload has an owner of a kind that is not watched.
        self.queues_changed = threading.Event()
        self.has_new_list = threading.Event()  # The events of a new list of Workloads have begun to arrive.

        self._lock = threading.RLock()
        self._backlog, self._policy, self._scope = backlog, policy, policy.scope
        self._clock = _Clock(client.clock, on_jump=self.start_over)
        self.namespaces = Namespaces(client, policy.scope, self._lock, self.now, self.put, self.needs_list.set)
        self._covers = lru_cache(maxsize=4096)(policy.scope.covers)
        self._whole_cluster = reads_whole_cluster(policy.scope)
        self._progress: dict[Query[Any], _Progress] = {}
        self._asked_at: dict[tuple[Kind, str], float] = {}
        self.has_lost_events = False  # It is true from a loss until the Workloads are being listed again.
        self.use_label_keys(frozenset(), frozenset())

    def use_label_keys(self, own: frozenset[str], of_namespaces: frozenset[str]) -> None:
        """Call this before the first list."""
        self.namespaces.label_keys = of_namespaces
        self._decode = VersionDecoder.under(self._policy, own)
        self._owner_decoder = lru_cache(maxsize=64)(
            lambda kind: replace(OwnerDecoder.under(self._policy, kind), label_keys=own)
        )

    def now(self) -> float:
        with self._lock:
            return self._clock.now()

    @property
    def listed_at(self) -> float | None:
        """Complete lists of the whole scope began at this time. It is None without them, or if events were lost."""
        return self._began_at(lambda progress: not progress.listing)

    @property
    def healthy_since(self) -> float | None:
        """Every change of a Workload in scope has been handled since this time. It is None during a break."""
        return self._began_at(lambda progress: progress.healthy)

    @property
    def is_in_mid_list(self) -> bool:
        """A list of Workloads has brought some of them, and has not ended."""
        return any(progress.listed_uids for progress in self._of_workloads().values())

    @property
    def watched_namespaces(self) -> set[str]:
        """Each of these namespaces has a healthy watch of its own."""
        return {namespace for namespace, progress in self._of_workloads().items() if progress.healthy}

    def is_unreadable(self, uid: str) -> bool:
        return any(uid in progress.unreadable for progress in self._of_workloads().values())

    def _of_workloads(self) -> dict[str, _Progress]:
        """Gives the progress of the queries for Workloads by namespace, which is blank for the whole cluster.

        If the API version has changed, a namespace has two queries, and the later one counts.
        """
        with self._lock:
            return {query.namespace: each for query, each in self._progress.items() if _is_of_workloads(query)}

    def _began_at(self, counts: Callable[[_Progress], bool]) -> float | None:
        """Returns when the cluster-wide list began, or else the latest time if each namespace's list counts."""
        times = {namespace: each.run.began_at for namespace, each in self._of_workloads().items() if counts(each)}
        literal = self._scope.literal_namespaces
        if "" in times or literal is None or not times.keys() >= set(literal):
            return times.get("")
        return max(times.values(), default=None)

    def put(self, event: Event) -> None:
        if not self._backlog.put(event):
            self.start_over()

    def start_over(self) -> None:
        """Ignores every watch and asks for new lists, because events were lost. That time counts as not recorded."""
        with self._lock:
            for progress in self._progress.values():
                progress.healthy = False
            self._progress, self.has_lost_events = {}, True
        self.needs_list.set()

    def owe_lists(self, are_owed: bool) -> None:
        """Asks for new lists, or takes that back. Unlike `start_over`, it lets each watch catch up first."""
        with self._lock:
            for progress in self._progress.values():
                progress.is_owed_a_list = are_owed

    def is_owed_a_list(self, query: Query[Any]) -> bool:
        with self._lock:
            return query in self._progress and self._progress[query].is_owed_a_list

    def wants(self, query: Query[Any]) -> bool:
        if _is_of_namespaces(query):
            return self.namespaces.are_needed
        # The audit reads the whole cluster whatever the scope, which would bring everything twice.
        is_in_scope = self._whole_cluster or bool(query.namespace) or not query.resource.namespaced
        is_of_owners = isinstance(query.decode, OwnerDecoder)
        return _is_of_queues(query) or (is_in_scope and (_is_of_workloads(query) or is_of_owners))

    def list_began(self, query: Query[Any]) -> None:
        if self.wants(query):
            with self._lock:
                progress = _Progress(ListRun(query, self.now()))  # Reading the clock may replace `_progress`.
                self._progress[query] = progress
                self.has_lost_events &= not _is_of_workloads(query)

    def wait_for_room(self) -> None:
        self._backlog.wait_for_room()

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        self._handle(query, raw, deleted=False, uid=uid)

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        self._handle(query, raw, deleted=True)

    def list_ended(self, query: Query[Any]) -> None:
        with self._lock:
            if (progress := self._progress.get(query)) is None:
                return
            listed, progress.listed_uids, began_at = progress.listed_uids, set(), progress.run.began_at
            now = self.now()
            progress.live_from = now + _SLOW_LIST if now - began_at > _SLOW_LIST else 0
            progress.listing, progress.healthy = False, True
            if _is_of_workloads(query):
                self.has_new_list.set()
                self.put(WorkloadsListed(query.namespace, listed, began_at))
            elif isinstance(query.decode, OwnerDecoder):
                self.put(OwnersListed(progress.run))
            elif _is_of_queues(query):
                self.queues_changed.set()

    def watch_resumed(self, query: Query[Any]) -> None:
        with self._lock:
            if (progress := self._progress.get(query)) and not progress.listing:
                progress.healthy = True

    def watch_broke(self, query: Query[Any]) -> None:
        with self._lock:
            if progress := self._progress.get(query):
                progress.healthy = False
        if _is_of_queues(query):
            self.queues_changed.set()

    def _handle(self, query: Query[Any], raw: msgspec.Raw, deleted: bool, uid: str = "") -> None:
        with self._lock:
            progress = self._progress.get(query)
            if progress and _is_of_workloads(query):
                self._handle_workload(progress, raw, deleted, uid)
            elif progress and isinstance(query.decode, OwnerDecoder):
                self._handle_owner(progress.run, query.decode.kind, raw, deleted)
            elif progress and _is_of_namespaces(query):
                self.namespaces.handle(raw, deleted, is_watched=lambda: progress.healthy)
            elif _is_of_queues(query):
                self.queues_changed.set()

    def _handle_workload(self, progress: _Progress, raw: msgspec.Raw, deleted: bool, uid: str) -> None:
        if progress.listing and not progress.listed_uids:
            self.has_new_list.set()
        try:
            version = self._decode(raw)
        except _UNREADABLE as error:
            self._handle_unreadable(progress, unreadable_workload(raw, str(error)), deleted)
            return
        if not self._covers(version.namespace):
            return
        progress.unreadable.discard(version.uid)
        if uid == version.uid:  # History shares the watch's string, which saves memory.
            version = msgspec.structs.replace(version, uid=uid)
        namespace = self.namespaces.current(version.namespace)
        if progress.listing:
            progress.listed_uids.add(version.uid)
            self.put(WorkloadSeen(version, namespace, progress.run.began_at, listed=True))
        else:
            now = self._clock.now()
            seen_live = progress.healthy and now >= progress.live_from and not self._clock.stands_still
            self.put(WorkloadSeen(version, namespace, now, seen_live, deleted=deleted))
            if not deleted:
                self._ask_for_owners(version, now)

    def _handle_unreadable(self, progress: _Progress, workload: Workload, deleted: bool) -> None:
        if not self._covers(workload.namespace):
            return
        if workload.uid not in progress.unreadable:
            log.warning("workload_not_recorded", workload=workload.key, error=workload.unreadable)
        if deleted:
            progress.unreadable.discard(workload.uid)
        else:
            progress.unreadable.add(workload.uid)
        if progress.listing:
            progress.listed_uids.add(workload.uid)  # The Workload exists, so its record stays open.
        self.put(WorkloadUnreadable(workload.uid, self._clock.now(), deleted))

    def _handle_owner(self, run: ListRun, kind: Kind, raw: msgspec.Raw, deleted: bool) -> None:
        with suppress(*_UNREADABLE):  # The record then goes by what the Workload itself says.
            namespace, uid, report = decode_owner_report(self._owner_decoder(kind), raw, deleted)
            if not namespace or self._covers(namespace):
                self.put(OwnerSeen(uid, report, run, self._clock.now(), deleted))

    def _ask_for_owners(self, version: WorkloadVersion, now: float) -> None:
        """Asks for a watch on each kind of this Workload's owners that has none, since they may soon be deleted."""
        for kind in {ref.kind for ref in version.owners} - {WORKLOAD, UNRECOGNISED}:
            watched = any(
                isinstance(query.decode, OwnerDecoder)
                and query.decode.kind == kind
                and query.namespace in ("", version.namespace)
                and progress.healthy
                for query, progress in self._progress.items()
            )
            key = (kind, "" if self._scope.literal_namespaces is None else version.namespace)
            if not watched and now - self._asked_at.get(key, -math.inf) > _ASK_AGAIN_AFTER:
                self._asked_at[key] = now
                self.needs_owners.set()


def _is_of_workloads(query: Query[Any]) -> bool:
    return isinstance(query.decode, WorkloadDecoder)


def _is_of_namespaces(query: Query[Any]) -> bool:
    return query.decode is NAMESPACE_QUERY.decode


def _is_of_queues(query: Query[Any]) -> bool:
    return query.resource.plural == "clusterqueues" and query.resource.group == KUEUE_GROUP
