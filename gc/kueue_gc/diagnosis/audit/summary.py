"""An audit is a verdict on each ClusterQueue. The table, the JSON, the gauges and Slack all read this value."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from kueue_gc.config.audit import AuditSettings
from kueue_gc.core.records import POD
from kueue_gc.core.selectors import admits, is_glob, matches_any
from kueue_gc.diagnosis.audit.figures import (
    Check,
    Figures,
    LongestWait,
    Thresholds,
    breaches,
    longest_waits,
    measure,
    thresholds_for,
)
from kueue_gc.diagnosis.rules.diagnosis import Diagnosis
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, by_kind
from kueue_gc.diagnosis.rules.queue_findings import can_count_quota, look_at_kueue
from kueue_gc.diagnosis.rules.snapshot import PROVISIONING_CONTROLLER, Admissions, Snapshot
from kueue_gc.diagnosis.rules.waits.causes import CauseKind, Waiting
from kueue_gc.diagnosis.rules.workload_findings import RULES


class AuditStatus(StrEnum):
    ALERT = "ALERT"
    UNKNOWN = "UNKNOWN"
    NOMINAL = "NOMINAL"


@dataclass(frozen=True)
class QueueAudit:
    name: str
    thresholds: Thresholds
    figures: Figures
    breaches: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    stopped: bool = False
    exists: bool = True  # This is False only if the queue is known to be missing.
    # The commonest cause comes first. This is None if waits are not known.
    waiting_by_cause: Mapping[CauseKind, int] | None = None

    @property
    def status(self) -> AuditStatus:
        if self.breaches or self.findings:
            return AuditStatus.ALERT
        return AuditStatus.NOMINAL if self.figures.complete else AuditStatus.UNKNOWN


@dataclass(frozen=True)
class Audit:
    at: float
    queues: tuple[QueueAudit, ...]
    findings: tuple[Finding, ...]  # They are ordered by kind, with the worst of each kind first.
    unchecked: frozenset[FindingKind]  # There may be findings of these kinds that were not seen.
    blind: bool  # Not even the ClusterQueues could be read.
    errors: tuple[str, ...]  # These say why figures are missing.
    warnings: tuple[str, ...]
    waiting: tuple[Waiting, ...] | None = None  # The longest comes first. This is None if waits are not known.

    @property
    def status(self) -> AuditStatus:
        if self.findings or any(queue.breaches for queue in self.queues):
            return AuditStatus.ALERT
        return AuditStatus.UNKNOWN if self.errors else AuditStatus.NOMINAL

    @property
    def loose_findings(self) -> tuple[Finding, ...]:
        """Returns the findings that belong to none of the audited queues."""
        names = {queue.name for queue in self.queues}
        return tuple(finding for finding in self.findings if finding.cluster_queue not in names)


def make_audit(snapshot: Snapshot, settings: AuditSettings, now: float) -> Audit:
    waits_are_known = snapshot.unfinished is not None and snapshot.local_queues is not None
    diagnosis = Diagnosis(snapshot, settings, now)
    waiting, found = list(diagnosis.waits.values()) if waits_are_known else [], diagnosis.every_finding()
    wanted = (each for each in found if not each.cluster_queue or admits(settings.cluster_queues, each.cluster_queue))
    findings = tuple(finding for group in by_kind(wanted).values() for finding in group)
    of_queue: dict[str | None, list[Finding]] = {}
    for finding in findings:
        of_queue.setdefault(finding.cluster_queue, []).append(finding)

    # A Workload that can never be admitted would hide every real wait, so it is left out once it is a finding.
    hopeless = {each.object for each in findings if each.kind is FindingKind.NEVER_ADMISSIBLE}
    waits = longest_waits((each for each in waiting if each.workload.key not in hopeless), snapshot, now)
    causes = _causes_by_queue(waiting)
    blind, existing = snapshot.cluster_queues is None, snapshot.cluster_queues or {}
    names = {name for name in existing if admits(settings.cluster_queues, name)}
    names |= {name for name in settings.cluster_queues if not is_glob(name)}
    queues, errors = [], list(snapshot.errors)
    for name in sorted(names):
        limits, own = thresholds_for(name, settings), tuple(of_queue.get(name, ()))
        if not (queue := existing.get(name)):
            queues.append(QueueAudit(name, limits, Figures(), (), own, exists=blind))
            if not blind:
                errors.append(f"there is no ClusterQueue {name}; correct audit.clusterQueues")
            continue
        wait, by_cause = (waits.get(name, LongestWait()), causes.get(name, {})) if waits_are_known else (None, None)
        figures = measure(queue, wait, snapshot.admissions.get(name, Admissions()))
        breached = () if queue.stopped else breaches(figures, limits, by_cause)
        queues.append(QueueAudit(name, limits, figures, breached, own, queue.stopped, waiting_by_cause=by_cause))
        if figures.unread - {Check.WAIT} or figures.admitted is None:
            errors.append(f"ClusterQueue {name} has no complete status; {look_at_kueue(snapshot, now)}")
    warnings = (*snapshot.warnings, *(() if blind else _warnings(snapshot, waiting, settings)))
    shown = (each for each in waiting if not each.cluster_queue or admits(settings.cluster_queues, each.cluster_queue))
    listed = tuple(sorted(shown, key=lambda each: (each.since or now, each.workload.key))) if waits_are_known else None
    return Audit(now, tuple(queues), findings, frozenset(_unchecked(snapshot)), blind, tuple(errors), warnings, listed)


def _causes_by_queue(waiting: Iterable[Waiting]) -> Mapping[str | None, Mapping[CauseKind, int]]:
    """Counts the causes in each queue, with the commonest first."""
    counts: defaultdict[str | None, Counter[CauseKind]] = defaultdict(Counter)
    for each in waiting:
        counts[each.cluster_queue][each.cause.kind] += 1
    return {name: dict(sorted(own.items(), key=lambda item: (-item[1], item[0]))) for name, own in counts.items()}


def _unchecked(snapshot: Snapshot) -> Iterator[FindingKind]:
    if snapshot.cluster_queues is None:
        yield from FindingKind
    if snapshot.unfinished is None or snapshot.local_queues is None:
        yield from RULES
    if snapshot.unfinished is None or not snapshot.every_job:
        yield FindingKind.NO_WORKLOAD
    if any(seen.not_seen for seen in snapshot.pods.values()):
        yield FindingKind.ADMITTED_NOT_RUNNING
    if _owners_of_holders_are_unread(snapshot):
        yield from (FindingKind.QUOTA_LEAK, FindingKind.ADMITTED_NOT_STARTED, FindingKind.ADMITTED_NOT_RUNNING)
    if not can_count_quota(snapshot):
        yield FindingKind.QUOTA_MISMATCH
    if snapshot.checks is None:
        yield FindingKind.CHECK_STALLED
    if snapshot.checks is None or (
        snapshot.provisioning is None and any(check.controller == PROVISIONING_CONTROLLER for check in snapshot.checks)
    ):
        yield from (FindingKind.PROVISIONING_API_MISSING, FindingKind.CHECK_INACTIVE)
    if snapshot.kueue_leads_until is None:
        yield FindingKind.KUEUE_DOWN


def _owners_of_holders_are_unread(snapshot: Snapshot) -> bool:
    if snapshot.owners is None:
        return True
    holders = [each for each in snapshot.unfinished or () if each.holds_quota]
    kinds = {POD, *(ref.kind for each in holders for ref in each.owners)}
    return any(listing.problem and kind in kinds for (kind, _), listing in snapshot.owners.owners.items())


def _warnings(snapshot: Snapshot, waiting: Sequence[Waiting], settings: AuditSettings) -> Iterator[str]:
    existing, workloads = snapshot.cluster_queues or {}, snapshot.unfinished or ()
    if not existing:
        yield "the cluster has no ClusterQueue"
    for pattern in filter(is_glob, settings.cluster_queues):
        if not any(matches_any(name, [pattern]) for name in existing):
            yield f"{pattern} in audit.clusterQueues matches no ClusterQueue"
    gaps = Counter(gap for seen in snapshot.pods.values() for gap in seen.not_seen)
    for gap, count in gaps.most_common(3):
        yield f"for {count:,} admitted Workload(s), admitted-not-running could not see {gap.replace('its', 'their', 1)}"
    if unreadable := [workload.key for workload in workloads if workload.unreadable]:
        yield f"{len(unreadable):,} Workload(s) could not be decoded and are left out, such as {min(unreadable)}"
    for name, count in Counter(each.cluster_queue for each in waiting).items():
        if name and name not in existing and admits(settings.cluster_queues, name):
            yield f"{count:,} Workload(s) wait for ClusterQueue {name}, which does not exist"
