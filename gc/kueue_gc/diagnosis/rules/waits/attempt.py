"""Finds what keeps one Workload out of a working queue, by Kueue's message or else by the queue's figures.

A permanent cause is given only when it is certain: it holds for every flavor, at the smallest size that the Workload
accepts, and the queue has not changed in a way that contradicts the message.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import Scheduling
from kueue_gc.diagnosis.rules.snapshot import ClusterQueue, Quota
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.capacity import Capacity
from kueue_gc.diagnosis.rules.waits.causes import QUEUE_CAUSES, Advice, Cause, CauseKind, Need
from kueue_gc.diagnosis.rules.waits.kueue_messages import REASONS, Clause, PodSetRefusal, Refusal, read_refusal

_MOST_CLAUSES = 4


@dataclass(frozen=True)
class Attempt:
    """Judges one request for quota in one queue. Workloads that are alike share the answer."""

    queue_name: str
    queue: ClusterQueue | None  # This is None if the queue could not be read.
    scheduling: Scheduling
    requests: Mapping[str, Decimal]
    capacity: Capacity
    # An elastic job that grows already holds these flavors, resources and amounts, and must stay in those flavors.
    held: Sequence[tuple[str, str, Decimal]] = ()

    def by_message(self, reason: str) -> Cause | None:
        """Returns the cause in Kueue's message, or None if the message is not understood or no longer true."""
        refusal = read_refusal(self.scheduling.message)
        if refusal.advice:
            return self._about_the_whole(refusal.advice)
        # Kueue's message speaks only of an elastic job's increase, so it cannot show that the whole is too large.
        if self.held and (cause := self._too_large()):
            return cause
        for pod_set in refusal.pod_sets:
            if cause := self._never_fits(pod_set):
                return cause
        if advice := _topology_advice(refusal):
            return self._quoting(advice)
        clauses = refusal.clauses
        if short := [(each.flavor, each.resource) for each in clauses if each.kind is CauseKind.QUOTA]:
            return self._quota(short)
        if any(each.advice is causes.KUEUE_RETRIES for each in clauses):
            return self._quoting(causes.KUEUE_RETRIES)
        advice = None if clauses else REASONS.get(reason)
        if advice is None or (advice is causes.TOO_LARGE and self.scheduling.least_share < 1):
            return None
        return self._about_the_whole(advice, reason)

    def by_figures(self) -> Cause | None:
        return self._too_large() or self._short()

    def _about_the_whole(self, advice: Advice, reason: str = "") -> Cause | None:
        if advice is causes.NOT_TRIED or self._is_outdated(advice.kind):
            return None
        if advice is causes.QUOTA:
            return self._short() or self._quoting(advice, reason)
        return self._quoting(advice, reason)

    def _quoting(self, advice: Advice, reason: str = "") -> Cause:
        return Cause(advice, f"Kueue says: {self.scheduling.message or reason}")

    def _is_outdated(self, kind: CauseKind) -> bool:
        """Says whether the queue contradicts the message. A queue that could be read is known to work by now."""
        if not self.queue:
            return False
        if kind is CauseKind.NAMESPACE_NOT_SELECTED:
            return self.queue.namespaces_selected == "all"
        return kind in QUEUE_CAUSES

    def _never_fits(self, pod_set: PodSetRefusal) -> Cause | None:
        for each in pod_set.clauses:
            if each.kind is CauseKind.RESOURCE_NOT_COVERED and not self._quotas(each.resource):
                return self._not_covered(each.resource)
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
        too_large = any(each.kind is CauseKind.TOO_LARGE for each in final)
        advice = self._oversize if too_large else causes.NO_MATCHING_FLAVOR
        return Cause(advice, _some(map(self._words, final)))

    def _not_covered(self, resource: str) -> Cause:
        lack = "for which its ClusterQueue has no quota"
        if self.requests.get(resource) == 0:
            return Cause(causes.ZERO_NOT_COVERED, f"it asks for 0 {resource}, {lack}, and Kueue refuses even 0")
        return Cause(causes.RESOURCE_NOT_COVERED, f"it asks for {resource}, {lack}")

    def _rules_out_flavor(self, clause: Clause, alone: bool) -> bool:
        if clause.kind is not CauseKind.TOO_LARGE:
            return clause.kind is CauseKind.NO_MATCHING_FLAVOR
        # With a choice of flavors, the Workload's other pod sets may go elsewhere another time, so they do not count.
        if alone:
            asked = clause.asked + (clause.earlier or 0)
        elif clause.earlier is not None or self.scheduling.pod_sets == 1:
            asked = clause.asked
        else:
            return False  # The older wording does not say how much of the request is this pod set's own.
        quota = self.queue and self.queue.quota(clause.flavor, clause.resource)
        return asked * self.scheduling.least_share > max(clause.most, quota.nominal if quota else 0)

    def _words(self, clause: Clause) -> str:
        if clause.kind is not CauseKind.TOO_LARGE:
            return clause.text
        asked = self._amount(clause.asked + (clause.earlier or 0), clause.resource)
        return f"it asks for {asked}, and flavor {clause.flavor} can give at most {format_quantity(clause.most)}"

    def _amount(self, increase: Decimal, resource: str) -> str:
        return f"{format_quantity(increase)}{' more' if self.held else ''} {resource}"

    @property
    def _oversize(self) -> Advice:
        return causes.GROWN_TOO_LARGE if self.held else causes.TOO_LARGE

    def _quotas(self, resource: str) -> Sequence[Quota]:
        """Returns the quotas from which the Workload could take a resource."""
        own = {flavor for flavor, name, _ in self.held if name == resource}
        quotas = (self.queue and self.queue.quotas) or ()
        return [each for each in quotas if each.resource == resource and (not own or each.flavor in own)]

    def _increase(self, resource: str) -> Decimal:
        return self.requests.get(resource, Decimal(0)) - sum(each for _, name, each in self.held if name == resource)

    def _too_large(self) -> Cause | None:
        if not (queue := self.queue):
            return None
        for resource, asked in self.requests.items():
            if ceilings := [self.capacity.most(queue, each) for each in self._quotas(resource)]:
                # A pod set takes a resource from one flavor, but each pod set may take another.
                most = max(ceilings) if self.scheduling.pod_sets == 1 else sum(ceilings, Decimal(0))
                if asked * self.scheduling.least_share > most:
                    words = f"it asks for {format_quantity(asked)} {resource}{' in all' if self.held else ''}"
                    limit = f"ClusterQueue {self.queue_name} can give at most {format_quantity(most)}"
                    return Cause(self._oversize, f"{words}, and {limit}")
        return None

    def _short(self) -> Cause | None:
        if not (queue := self.queue):
            return None
        choices = [self._quotas(resource) for resource in self.requests]
        short = [
            (each.flavor, each.resource)
            for quotas in choices
            for each in quotas
            if self._increase(each.resource) > self.capacity.free(queue, each)
        ]
        full = {flavor for flavor, _ in short}
        groups = [{each.flavor for each in quotas} for quotas in choices]
        blocked = {flavor for flavors in groups if flavors <= full for flavor in flavors}
        return self._quota([each for each in short if each[0] in blocked]) if blocked else None

    def _quota(self, short: Sequence[tuple[str, str]]) -> Cause:
        short = list(dict.fromkeys(short))
        needs = tuple(Need(flavor, resource, self._increase(resource)) for flavor, resource in short)
        shortages = [self.capacity.shortage(self.queue_name, each) for each in needs[:_MOST_CLAUSES]]
        resources = dict.fromkeys(resource for _, resource in short if resource in self.requests)
        asked = " and ".join(self._amount(self._increase(each), each) for each in resources)
        words = "; ".join(each.words for each in shortages)
        holders = tuple(holder for each in shortages for holder in each.holders)
        return Cause(causes.QUOTA, f"it asks for {asked}, and {words}" if asked else words, holders, needs=needs)


def _topology_advice(refusal: Refusal) -> Advice | None:
    """Every pod set must be placed, so one for which waiting cannot help decides."""
    found = []
    for pod_set in refusal.pod_sets:
        own = [each.advice for each in pod_set.clauses if each.kind is CauseKind.TOPOLOGY]
        another_flavor_may_do = any(each.kind is CauseKind.QUOTA for each in pod_set.clauses)
        found += [causes.TOPOLOGY_FULL] if own and another_flavor_may_do else own
    return min(found, key=lambda each: each.waiting_helps is not False, default=None)


def _some(parts: Iterable[str]) -> str:
    every = list(parts)
    more = f"; and {len(every) - _MOST_CLAUSES} more" if len(every) > _MOST_CLAUSES else ""
    return "; ".join(every[:_MOST_CLAUSES]) + more
