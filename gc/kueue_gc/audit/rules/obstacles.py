"""Finds what keeps one Workload out of a working queue, by Kueue's message or else by the queue's figures.

A permanent cause is given only when it is certain: it holds for every flavor, at the smallest size that the Workload
accepts, and the queue has not changed in a way that contradicts the message.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kueue_gc.audit.rules.capacity import Capacity
from kueue_gc.audit.rules.causes import QUEUE_CAUSES, Obstacle, WaitCause
from kueue_gc.audit.rules.kueue_messages import REASONS, Clause, PodSetRefusal, read_refusal
from kueue_gc.audit.rules.queues import ClusterQueue, Quota
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.scheduling import Scheduling

_MOST_CLAUSES = 4


@dataclass(frozen=True)
class Attempt:
    """Judges one request for quota in one queue. Workloads that are alike share the answer."""

    queue_name: str
    queue: ClusterQueue | None  # This is None if the queue could not be read.
    scheduling: Scheduling
    requests: Mapping[str, Decimal]
    capacity: Capacity

    def by_message(self, reason: str) -> Obstacle | None:
        """Returns the obstacle in Kueue's message, or None if the message is not understood or no longer true."""
        message = self.scheduling.message
        refusal = read_refusal(message)
        if refusal.cause:
            return None if self._outdated(refusal.cause) else Obstacle(refusal.cause, f"Kueue says: {message}")
        for pod_set in refusal.pod_sets:
            if obstacle := self._never_fits(pod_set):
                return obstacle
        clauses = refusal.clauses
        if any(each.cause is WaitCause.TOPOLOGY for each in clauses):
            return Obstacle(WaitCause.TOPOLOGY, f"Kueue says: {message}")
        if short := [(each.flavor, each.resource) for each in clauses if each.cause is WaitCause.QUOTA]:
            return self._quota(short)
        cause = None if clauses else REASONS.get(reason)
        if cause is None or (cause is WaitCause.TOO_LARGE and self.scheduling.least_share < 1):
            return None
        by_figures = self._short() if cause is WaitCause.QUOTA else None
        return by_figures or Obstacle(cause, f"Kueue says: {message or reason}")

    def by_figures(self) -> Obstacle | None:
        return self._too_large() or self._short()

    def _outdated(self, cause: WaitCause) -> bool:
        """Says whether the queue contradicts the message. A queue that could be read is known to work by now."""
        if not self.queue:
            return False
        return cause in QUEUE_CAUSES or (
            cause is WaitCause.NAMESPACE_NOT_SELECTED and self.queue.namespaces_selected == "all"
        )

    def _never_fits(self, pod_set: PodSetRefusal) -> Obstacle | None:
        for each in pod_set.clauses:
            if each.cause is WaitCause.RESOURCE_NOT_COVERED and not self._quotas(each.resource):
                words = f"it asks for {each.resource}, for which its ClusterQueue has no quota"
                return Obstacle(each.cause, words)
        tried = {each.flavor for each in pod_set.clauses}
        final = [each for each in pod_set.clauses if self._rules_out_flavor(each, alone=len(tried) == 1)]
        ruled_out = {each.flavor for each in final}
        if self.queue and self.queue.quotas is not None:
            # Kueue may have begun after a flavor that it tried in an earlier cycle, and so have left that one out.
            certain = any(flavors <= ruled_out for flavors in self.queue.flavor_groups)
        else:
            certain = pod_set.understood and tried == ruled_out
        if not (final and certain):
            return None
        too_large = any(each.cause is WaitCause.TOO_LARGE for each in final)
        return Obstacle(WaitCause.TOO_LARGE if too_large else WaitCause.NO_MATCHING_FLAVOR, _some(map(_words, final)))

    def _rules_out_flavor(self, clause: Clause, alone: bool) -> bool:
        if clause.cause is not WaitCause.TOO_LARGE:
            return clause.cause is WaitCause.NO_MATCHING_FLAVOR
        # With a choice of flavors, its other pod sets may go elsewhere another time.
        least = (clause.asked + (clause.earlier if alone else 0)) * self.scheduling.least_share
        quota = self.queue and self.queue.quota(clause.flavor, clause.resource)
        return least > max(clause.most, quota.nominal if quota else 0)

    def _quotas(self, resource: str) -> Sequence[Quota]:
        return [each for each in (self.queue and self.queue.quotas) or () if each.resource == resource]

    def _too_large(self) -> Obstacle | None:
        for resource, asked in self.requests.items():
            if ceilings := [each.ceiling for each in self._quotas(resource)]:
                # A pod set takes a resource from one flavor, but each pod set may take another.
                most = max(ceilings) if self.scheduling.pod_sets == 1 else sum(ceilings, Decimal(0))
                if asked * self.scheduling.least_share > most:
                    words = f"it asks for {format_quantity(asked)} {resource}, and ClusterQueue {self.queue_name}"
                    return Obstacle(WaitCause.TOO_LARGE, f"{words} can give at most {format_quantity(most)}")
        return None

    def _short(self) -> Obstacle | None:
        if not (queue := self.queue):
            return None
        short = [
            (each.flavor, each.resource)
            for each in queue.quotas or ()
            if self.requests.get(each.resource, 0) > self.capacity.free(queue, each)
        ]
        full = {flavor for flavor, _ in short}
        blocked = {flavor for flavors in queue.flavor_groups if flavors <= full for flavor in flavors}
        return self._quota([each for each in short if each[0] in blocked]) if blocked else None

    def _quota(self, short: Sequence[tuple[str, str]]) -> Obstacle:
        short = list(dict.fromkeys(short))
        shortages = [self.capacity.shortage(self.queue_name, *each) for each in short[:_MOST_CLAUSES]]
        resources = dict.fromkeys(resource for _, resource in short if resource in self.requests)
        asked = " and ".join(f"{format_quantity(self.requests[each])} {each}" for each in resources)
        words = "; ".join(text for text, _ in shortages)
        holders = tuple(holder for _, each in shortages for holder in each)
        return Obstacle(WaitCause.QUOTA, f"it asks for {asked}, and {words}" if asked else words, holders)


def _words(clause: Clause) -> str:
    if clause.cause is not WaitCause.TOO_LARGE:
        return clause.text
    asked, most = format_quantity(clause.asked + clause.earlier), format_quantity(clause.most)
    return f"it asks for {asked} {clause.resource}, and flavor {clause.flavor} can give at most {most}"


def _some(parts: Iterable[str]) -> str:
    every = list(parts)
    more = f"; and {len(every) - _MOST_CLAUSES} more" if len(every) > _MOST_CLAUSES else ""
    return "; ".join(every[:_MOST_CLAUSES]) + more
