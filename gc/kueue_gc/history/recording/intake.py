"""Listens to the lists and watches, turns what they bring into news, and knows whether any was missed."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import structlog

from kueue_gc.api.listener import Listener
from kueue_gc.api.query import Query
from kueue_gc.api.resources import NAMESPACES
from kueue_gc.cluster.decode_owner import OwnerDecoder
from kueue_gc.cluster.decode_workload import WorkloadDecoder, unreadable_workload
from kueue_gc.cluster.inventory import reads_whole_cluster
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import UNRECOGNISED, WORKLOAD, Kind
from kueue_gc.history.lives.version import WorkloadVersion
from kueue_gc.history.recording.decode import VersionDecoder, decode_owner_report
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.news import Backlog, Feed, News, OwnerSeen, OwnersListed, WorkloadSeen, WorkloadsListed

log = structlog.get_logger()

_SLOW_LIST = 2.0  # seconds
_ASK_AGAIN_AFTER = 300.0  # for a kind of owner that could not be watched
_UNREADABLE = (ValueError, msgspec.DecodeError, OverflowError, RecursionError)


class Intake(Listener):
    """It hears a query only from the start of a list. When the backlog is full it forgets them all, until new lists."""

    def __init__(
        self,
        policy: Policy,
        label_keys: frozenset[str],
        backlog: Backlog,
        namespaces: NamespaceLabels,
        now: Callable[[], float],
    ) -> None:
        self._backlog, self._namespaces, self._now = backlog, namespaces, now
        self._scope = policy.scope
        self._whole_cluster = reads_whole_cluster(policy.scope)
        self._covers = lru_cache(maxsize=4096)(policy.scope.covers)
        self._decode = VersionDecoder.under(policy, label_keys)
        self._owner_decoder = lru_cache(maxsize=64)(
            lambda kind: replace(OwnerDecoder.under(policy, kind), label_keys=label_keys)
        )
        self._feeds: dict[Query[Any], Feed] = {}
        self._asked_at: dict[tuple[Kind, str], float] = {}
        self.overflowed = threading.Event()
        self.broke = threading.Event()
        self.needs_owners = threading.Event()  # a Workload has an owner of a kind that is not watched

    @property
    def listed_at(self) -> float | None:
        """When the lists began that together cover the scope, if nothing has been dropped since."""
        return self._latest(lambda feed: None if feed.listing else feed.began_at)

    @property
    def healthy_since(self) -> float | None:
        """Since when every change of a Workload in scope has been heard."""
        return self._latest(lambda feed: feed.healthy_since)

    def _latest(self, time_of: Callable[[Feed], float | None]) -> float | None:
        times = {
            query.namespace: time
            for query, feed in self._feeds.copy().items()
            if _is_of_workloads(query) and (time := time_of(feed)) is not None
        }
        literal = self._scope.literal_namespaces
        if "" in times or literal is None or not times.keys() >= set(literal):
            return times.get("")
        return max(times.values(), default=None)

    def put(self, news: News) -> None:
        if not self._backlog.put(news):
            self.lose_track()

    def lose_track(self) -> None:
        """Something that was heard is lost, so nothing counts as recorded until there are new lists."""
        self._feeds = {}
        self.overflowed.set()

    def list_began(self, query: Query[Any]) -> None:
        # The audit reads the whole cluster whatever the scope, which would bring everything twice.
        is_ours = self._whole_cluster or query.namespace or not query.resource.namespaced
        if is_ours and (_is_of_workloads(query) or isinstance(query.decode, OwnerDecoder)):
            self._feeds[query] = Feed(query, self._now())

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        self._hear(query, raw, deleted=False, uid=uid)

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        self._hear(query, raw, deleted=True)

    def list_ended(self, query: Query[Any]) -> None:
        if feed := self._feeds.get(query):
            listed, feed.listed = feed.listed, set()
            self.put(
                WorkloadsListed(query.namespace, listed, feed.began_at)
                if _is_of_workloads(query)
                else OwnersListed(feed)
            )
            now = self._now()
            feed.prompt_from = now + _SLOW_LIST if now - feed.began_at > _SLOW_LIST else 0
            feed.listing, feed.healthy_since = False, feed.began_at

    def watch_alive(self, query: Query[Any]) -> None:
        if (feed := self._feeds.get(query)) and feed.healthy_since is None:
            feed.healthy_since = self._now()

    def watch_broke(self, query: Query[Any]) -> None:
        if feed := self._feeds.get(query):
            feed.healthy_since = None
            self.broke.set()

    def _hear(self, query: Query[Any], raw: msgspec.Raw, deleted: bool, uid: str = "") -> None:
        if query.resource == NAMESPACES and not isinstance(query.decode, OwnerDecoder):
            self._namespaces.hear(raw, deleted)
        elif feed := self._feeds.get(query):
            if feed.listing:
                self._backlog.wait_for_room()
            if _is_of_workloads(query):
                self._hear_workload(feed, raw, deleted, uid)
            else:
                self._hear_owner(feed, raw, deleted)

    def _hear_workload(self, feed: Feed, raw: msgspec.Raw, deleted: bool, uid: str) -> None:
        try:
            version = self._decode(raw)
        except _UNREADABLE as error:
            workload = unreadable_workload(raw, str(error))
            log.debug("workload_not_recorded", workload=workload.key, error=str(error))
            if feed.listing:
                feed.listed.add(workload.uid)  # it exists, so a record of it stays open
            return
        if not self._covers(version.namespace):
            return
        if uid == version.uid:  # one string for the watch and for history, not two
            version = msgspec.structs.replace(version, uid=uid)
        if feed.listing:
            feed.listed.add(version.uid)
            self.put(WorkloadSeen(version, feed.began_at, listed=True))
        else:
            now = self._now()
            prompt = feed.healthy_since is not None and now >= feed.prompt_from
            self.put(WorkloadSeen(version, now, prompt, deleted=deleted))
            self._ask_for_owners(version, now)

    def _hear_owner(self, feed: Feed, raw: msgspec.Raw, deleted: bool) -> None:
        assert isinstance(feed.query.decode, OwnerDecoder)
        with suppress(*_UNREADABLE):  # its Workload's own word stands
            namespace, uid, report = decode_owner_report(self._owner_decoder(feed.query.decode.kind), raw, deleted)
            if not namespace or self._covers(namespace):
                self.put(OwnerSeen(uid, report, feed, deleted))

    def _ask_for_owners(self, version: WorkloadVersion, now: float) -> None:
        for kind in {ref.kind for ref in version.owners} - {WORKLOAD, UNRECOGNISED}:
            watched = any(
                isinstance(query.decode, OwnerDecoder)
                and query.decode.kind == kind
                and query.namespace in ("", version.namespace)
                and feed.healthy_since is not None
                for query, feed in self._feeds.copy().items()
            )
            key = (kind, "" if self._scope.literal_namespaces is None else version.namespace)
            if not watched and now - self._asked_at.get(key, -math.inf) > _ASK_AGAIN_AFTER:
                self._asked_at[key] = now
                self.needs_owners.set()


def _is_of_workloads(query: Query[Any]) -> bool:
    return isinstance(query.decode, WorkloadDecoder)
