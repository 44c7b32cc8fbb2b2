"""The event handler turns what the lists and watches bring into events, and knows whether any were missed.

It runs on the threads of the lists and watches, and takes no lock. That relies on the GIL: each query's Feed is changed
by one thread at a time, other threads only read single attributes of it, and they copy `_feeds` before they iterate.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import structlog

from kueue_gc.api.clock import ServerClock
from kueue_gc.api.listener import Listener
from kueue_gc.api.query import Query
from kueue_gc.api.resources import NAMESPACES
from kueue_gc.cluster.decode_owner import OwnerDecoder
from kueue_gc.cluster.decode_workload import WorkloadDecoder, unreadable_workload
from kueue_gc.cluster.inventory import reads_whole_cluster
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import UNRECOGNISED, WORKLOAD, Kind, Workload
from kueue_gc.history.lives.version import WorkloadVersion
from kueue_gc.history.recording.backlog import Backlog
from kueue_gc.history.recording.clock import HistoryClock
from kueue_gc.history.recording.decode import VersionDecoder, decode_owner_report
from kueue_gc.history.recording.events import (
    Event,
    Feed,
    OwnerSeen,
    OwnersListed,
    WorkloadSeen,
    WorkloadsListed,
    WorkloadUnreadable,
)
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.resync_request import Resync, ResyncRequest

log = structlog.get_logger()

_SLOW_LIST = 2.0  # seconds
_ASK_AGAIN_AFTER = 300.0  # A kind of owner that could not be watched is left alone for this many seconds.
_UNREADABLE = (ValueError, msgspec.DecodeError, OverflowError, RecursionError)


class EventHandler(Listener):
    """It ignores a query until a list of it begins, since a watch alone does not show what already exists."""

    def __init__(
        self,
        policy: Policy,
        label_keys: frozenset[str],
        backlog: Backlog,
        namespaces: NamespaceLabels,
        resync: ResyncRequest,
        clocks: ServerClock,
    ) -> None:
        self._backlog, self._namespaces, self._resync = backlog, namespaces, resync
        self.clock = HistoryClock(clocks, on_jump=self.start_over)
        self._scope = policy.scope
        self._whole_cluster = reads_whole_cluster(policy.scope)
        self._covers = lru_cache(maxsize=4096)(policy.scope.covers)
        self._decode = VersionDecoder.under(policy, label_keys)
        self._owner_decoder = lru_cache(maxsize=64)(
            lambda kind: replace(OwnerDecoder.under(policy, kind), label_keys=label_keys)
        )
        self._feeds: dict[Query[Any], Feed] = {}
        self._asked_at: dict[tuple[Kind, str], float] = {}
        self.has_lost_events = False  # It is true from a loss until the Workloads are being listed again.

    @property
    def listed_at(self) -> float | None:
        """Complete lists of the whole scope began at this time. It is None without them, or if events were lost."""
        return self._across_scope(lambda feed: None if feed.listing else feed.began_at)

    @property
    def healthy_since(self) -> float | None:
        """Every change of a Workload in scope has been handled since this time. It is None during a break."""
        return self._across_scope(lambda feed: feed.began_at if feed.healthy else None)

    @property
    def is_in_mid_list(self) -> bool:
        """A list of Workloads has brought some of them, and has not ended."""
        return any(feed.listed_uids for feed in self._feeds.copy().values())

    @property
    def watched_namespaces(self) -> set[str]:
        """Each of these namespaces has a healthy watch of its own."""
        return {
            query.namespace for query, feed in self._feeds.copy().items() if _is_of_workloads(query) and feed.healthy
        }

    def is_unreadable(self, uid: str) -> bool:
        return any(uid in feed.unreadable for feed in self._feeds.copy().values())

    def _across_scope(self, time_of: Callable[[Feed], float | None]) -> float | None:
        """Returns the time of the cluster-wide feed, or else the latest time if each namespace's feed has one."""
        times = {
            query.namespace: time
            for query, feed in self._feeds.copy().items()
            if _is_of_workloads(query) and (time := time_of(feed)) is not None
        }
        literal = self._scope.literal_namespaces
        # The cluster-wide feed has the namespace "". Without it, every namespace in scope needs a time.
        if "" in times or literal is None or not times.keys() >= set(literal):
            return times.get("")
        return max(times.values(), default=None)

    def put(self, event: Event) -> None:
        if not self._backlog.put(event):
            self.start_over()

    def start_over(self) -> None:
        """Ignores every watch and asks for new lists, because events were lost. That time counts as not recorded."""
        self._feeds, self.has_lost_events = {}, True
        self._resync.ask(Resync.LIST_AGAIN)

    def list_began(self, query: Query[Any]) -> None:
        # The audit reads the whole cluster whatever the scope, which would bring everything twice.
        is_ours = self._whole_cluster or query.namespace or not query.resource.namespaced
        if is_ours and (_is_of_workloads(query) or isinstance(query.decode, OwnerDecoder)):
            feed = Feed(query, self.clock.now())  # Reading the clock may replace `_feeds`.
            self._feeds[query] = feed
            if _is_of_workloads(query):
                self.has_lost_events = False

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        self._handle(query, raw, deleted=False, uid=uid)

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        self._handle(query, raw, deleted=True)

    def list_ended(self, query: Query[Any]) -> None:
        if feed := self._feeds.get(query):
            listed, feed.listed_uids = feed.listed_uids, set()
            self.put(
                WorkloadsListed(query.namespace, listed, feed.began_at)
                if _is_of_workloads(query)
                else OwnersListed(feed)
            )
            now = self.clock.now()
            feed.live_from = now + _SLOW_LIST if now - feed.began_at > _SLOW_LIST else 0
            feed.listing, feed.healthy = False, True

    def watch_alive(self, query: Query[Any]) -> None:
        if (feed := self._feeds.get(query)) and not feed.listing:
            feed.healthy = True

    def watch_broke(self, query: Query[Any]) -> None:
        if feed := self._feeds.get(query):
            feed.healthy = False
            self._resync.ask(Resync.MEND_WATCHES)

    def _handle(self, query: Query[Any], raw: msgspec.Raw, deleted: bool, uid: str = "") -> None:
        if query.resource == NAMESPACES and not isinstance(query.decode, OwnerDecoder):
            self._namespaces.handle(raw, deleted)
        elif feed := self._feeds.get(query):
            if feed.listing:
                self._backlog.wait_for_room()
            if _is_of_workloads(query):
                self._handle_workload(feed, raw, deleted, uid)
            else:
                self._handle_owner(feed, raw, deleted)

    def _handle_workload(self, feed: Feed, raw: msgspec.Raw, deleted: bool, uid: str) -> None:
        try:
            version = self._decode(raw)
        except _UNREADABLE as error:
            self._handle_unreadable(feed, unreadable_workload(raw, str(error)), deleted)
            return
        if not self._covers(version.namespace):
            return
        feed.unreadable.discard(version.uid)
        if uid == version.uid:  # History shares the cache's string, which saves memory.
            version = msgspec.structs.replace(version, uid=uid)
        if feed.listing:
            feed.listed_uids.add(version.uid)
            self.put(WorkloadSeen(version, feed.began_at, listed=True))
        else:
            now = self.clock.now()
            seen_live = feed.healthy and now >= feed.live_from and not self.clock.stands_still
            self.put(WorkloadSeen(version, now, seen_live, deleted=deleted))
            self._ask_for_owners(version, now)

    def _handle_unreadable(self, feed: Feed, workload: Workload, deleted: bool) -> None:
        if not self._covers(workload.namespace):
            return
        if workload.uid not in feed.unreadable:
            log.warning("workload_not_recorded", workload=workload.key, error=workload.unreadable)
        if deleted:
            feed.unreadable.discard(workload.uid)
        else:
            feed.unreadable.add(workload.uid)
        if feed.listing:
            feed.listed_uids.add(workload.uid)  # The Workload exists, so its record stays open.
        self.put(WorkloadUnreadable(workload.uid, self.clock.now(), deleted))

    def _handle_owner(self, feed: Feed, raw: msgspec.Raw, deleted: bool) -> None:
        assert isinstance(feed.query.decode, OwnerDecoder)
        with suppress(*_UNREADABLE):  # The record then goes by what the Workload itself says.
            namespace, uid, report = decode_owner_report(self._owner_decoder(feed.query.decode.kind), raw, deleted)
            if not namespace or self._covers(namespace):
                self.put(OwnerSeen(uid, report, feed, self.clock.now(), deleted))

    def _ask_for_owners(self, version: WorkloadVersion, now: float) -> None:
        """Asks for a watch on each kind of this Workload's owners that has none, since they may soon be deleted."""
        for kind in {ref.kind for ref in version.owners} - {WORKLOAD, UNRECOGNISED}:
            watched = any(
                isinstance(query.decode, OwnerDecoder)
                and query.decode.kind == kind
                and query.namespace in ("", version.namespace)
                and feed.healthy
                for query, feed in self._feeds.copy().items()
            )
            key = (kind, "" if self._scope.literal_namespaces is None else version.namespace)
            if not watched and now - self._asked_at.get(key, -math.inf) > _ASK_AGAIN_AFTER:
                self._asked_at[key] = now
                self._resync.ask(Resync.WATCH_OWNERS)


def _is_of_workloads(query: Query[Any]) -> bool:
    return isinstance(query.decode, WorkloadDecoder)
