"""A daemon's recorder starts the watches that it needs, however seldom the daemon sweeps.

They are the sweep's own, so it gathers an inventory as a sweep would, and throws the result away. That finds the
version, the kinds of owner and the namespaces to watch. It only peeks, since a list waits for the recorder's commits.
Once started, a watch reconnects by itself.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.query import Query, R
from kueue_gc.api.watch import StillListingError, Watches
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather, reads_whole_cluster
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.policy import Policy
from kueue_gc.history.recording.handler import EventHandler

log = structlog.get_logger()

# All of these are in seconds.
_GATHER_EVERY = 600.0  # A watch that nobody reads ends after an hour.
_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_LONGEST_PAUSE_UNANSWERED = 5.0  # An API server that is away is tried more often, to keep the gap in history short.


@dataclass(frozen=True)
class _Peeking:
    watches: Watches

    def read(self, query: Query[R]) -> Mapping[str, R]:
        return self.watches.peek(query)


def peeking(cluster: Cluster, watches: Watches) -> Cluster:
    """Returns the cluster as the recorder's thread may read it: without waiting for a list."""
    return Cluster(cluster.client.without_retries(), cluster.discovery, _Peeking(watches))


class Subscription:
    def __init__(self, watches: Watches, cluster: Cluster, policy: Policy, handler: EventHandler) -> None:
        self.policy = policy  # It must be the sweep's, or the two would not share their watches.
        self._watches, self._cluster, self._handler = watches, peeking(cluster, watches), handler
        self._is_listing = False
        self._gathered_at = self._listed_again_at = -math.inf
        self._pause = self._list_pause = 0.0
        self._failures = 0

    def step(self, now: float, store_works: bool) -> None:
        handler, rested = self._handler, now - self._listed_again_at
        # A list is of no use while the store is away, and one that is under way is not cut short.
        if handler.needs_list.is_set() and store_works and not self._is_listing and rested >= self._list_pause:
            handler.needs_list.clear()
            self._watches.list_again()
            last_did_not_help = rested < 2 * self._list_pause + 1
            self._list_pause = min(2 * self._list_pause, _LONGEST_PAUSE) if last_did_not_help else _SHORTEST_PAUSE
            self._listed_again_at, self._pause = now, 0.0
        pause = min(self._pause, _LONGEST_PAUSE) if handler.healthy_since is None else self._pause
        if handler.needs_owners.is_set() or now - self._gathered_at >= pause:
            handler.needs_owners.clear()
            self._gathered_at, self._pause = now, self._gather()

    def _gather(self) -> float:
        """Returns the seconds until it should be called again."""
        self._is_listing, longest = False, _LONGEST_PAUSE
        try:
            has_namespaces = self._watch_namespaces()
            if not gather(self._cluster, self.policy)[0].degraded and has_namespaces:
                self._failures = 0
                return _GATHER_EVERY
        except StillListingError:
            self._is_listing = True
            return _SHORTEST_PAUSE
        except ClusterError as error:  # The next sweep meets the same error, and reports it.
            log.debug("watch_interrupted", error=str(error))
            longest = _LONGEST_PAUSE if error.is_refusal else _LONGEST_PAUSE_UNANSWERED
        except Exception:
            log.exception("unexpected_error", task="recorder")
        self._failures += 1
        return min(_SHORTEST_PAUSE * 2.0 ** min(self._failures - 1, 10), longest)

    def _watch_namespaces(self) -> bool:
        """Returns False if it should be tried again soon. Meanwhile, or if that is refused, they are read by name."""
        try:
            if self._handler.namespaces.are_needed and reads_whole_cluster(self.policy.scope):
                with suppress(StillListingError):
                    self._watches.peek(NAMESPACE_QUERY)
        except ClusterError as error:
            return error.is_refusal
        return True
