"""Notes each ClusterQueue's nominal quota as it changes.

It reads the same watch as the audit, so the two cost one. It saves the whole picture, and the store works out what
changed. No delete waits for any of this, and a ClusterQueue that may not be read leaves only `usage` without figures.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping

import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.watch import StillListingError
from kueue_gc.core.policy import Scope
from kueue_gc.history.records.quota import QueueQuota, QuotaSnapshot

log = structlog.get_logger()

# All of these are in seconds.
_SHORTEST_PAUSE = 0.5  # A busy queue's status changes all the time, so reads are at least this far apart.
_LONGEST_PAUSE = 60.0
_SAVE_EVERY = 60.0  # The store may have come back from a backup, so even an unchanged quota is saved again.

_MOST_UNSAVED = 100  # While the store is away, only this many of the latest changes are kept.


class QuotaRecorder:
    def __init__(
        self,
        read: Callable[[], Mapping[str, QueueQuota]],
        save: Callable[[QuotaSnapshot], bool],
        scope: Scope,
        now: Callable[[], float],
    ) -> None:
        """`save` returns False if the snapshot must be offered again."""
        self._read, self._save, self._now = read, save, now
        self._all_namespaces = _leaves_nothing_out(scope)
        self._unsaved: deque[QuotaSnapshot] = deque(maxlen=_MOST_UNSAVED)
        self._latest: QuotaSnapshot | None = None
        self._has_failed = False
        self._warned_of: str | None = None
        self._recorded_at, self._pause = -math.inf, _SHORTEST_PAUSE

    def step(self, now: float, changed: threading.Event) -> None:
        """Records the quota if that is due."""
        rested = now - self._recorded_at
        is_wanted = changed.is_set() or self._has_failed or self._unsaved or rested >= _SAVE_EVERY
        if is_wanted and rested >= self._pause:
            changed.clear()
            self.record()
            self._recorded_at = now
            self._pause = min(2 * self._pause, _LONGEST_PAUSE) if self._has_failed else _SHORTEST_PAUSE

    def record(self) -> None:
        """Reads the quota, and saves it if it has changed or has not been saved for a while."""
        try:
            queues = self._read()
        except StoppedError:
            return
        except StillListingError:
            pass  # The end of the list is a change too.
        except ClusterError as error:
            if error.is_refusal and str(error) != self._warned_of:
                log.warning("quota_not_recorded", error=str(error), note="usage cannot show borrowed or unused quota")
                self._warned_of = str(error)
            self._has_failed = True
        except Exception:
            log.exception("unexpected_error", task="quota")
            self._has_failed = True
        else:
            # Kueue's times are cut to whole seconds, so a job that new quota lets in must not seem to come first.
            snapshot, latest = QuotaSnapshot(math.floor(self._now()), queues, self._all_namespaces), self._latest
            is_due = latest and not self._unsaved and snapshot.at - latest.at >= _SAVE_EVERY
            if latest is None or queues != latest.queues or is_due:
                self._unsaved.append(snapshot)
                self._latest = snapshot
            self._has_failed, self._warned_of = False, None
        while self._unsaved and self._save(self._unsaved[0]):
            self._unsaved.popleft()


def _leaves_nothing_out(scope: Scope) -> bool:
    names_all = not scope.namespaces or "*" in scope.namespaces
    return names_all and not (scope.exclude_namespaces or scope.only or scope.namespace_selector.terms)
