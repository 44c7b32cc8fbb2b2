"""Measures each ClusterQueue's figures, and finds the thresholds that they breach."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from kueue_gc.config.audit import AuditSettings
from kueue_gc.core.selectors import matches_any
from kueue_gc.diagnosis.rules.snapshot import Admissions, ClusterQueue, Quota, Snapshot
from kueue_gc.diagnosis.rules.waits.causes import CauseKind, Waiting


class Check(StrEnum):
    PENDING = "pending"
    WAIT = "wait"
    QUOTA = "quota"


@dataclass(frozen=True)
class Thresholds:
    pending: int
    wait: float
    quota_percent: float | None  # None means that full quota is no breach.
    quota_needs_pending: bool = False

    def of(self, check: Check) -> float | None:
        return {Check.PENDING: self.pending, Check.WAIT: self.wait, Check.QUOTA: self.quota_percent}[check]


def thresholds_for(queue: str, settings: AuditSettings) -> Thresholds:
    """The first override that matches wins, and inherits what it leaves out."""
    if override := next((each for each in settings.overrides if matches_any(queue, each.cluster_queues)), None):
        settings = settings.model_copy(update={name: value for name, value in override if value is not None})
    percent = settings.quota_exhaustion_percent if settings.alert_on_quota_exhaustion else None
    return Thresholds(
        settings.max_pending_workloads, settings.max_admission_wait, percent, settings.quota_needs_pending
    )


@dataclass(frozen=True)
class LongestWait:
    seconds: int = 0
    workload: str | None = None


@dataclass(frozen=True)
class Figures:
    """A figure is None if it could not be measured."""

    pending: int | None = None
    admitted: int | None = None
    wait: LongestWait | None = None
    quota_percent: float | None = None
    fullest: Quota | None = None
    has_quota: bool = True  # A queue without quota has no percentage, and is still fully measured.
    admissions: Admissions = Admissions()  # noqa: RUF009

    @property
    def values(self) -> Mapping[Check, float | None]:
        wait = self.wait.seconds if self.wait else None
        return {Check.PENDING: self.pending, Check.WAIT: wait, Check.QUOTA: self.quota_percent}

    @property
    def unread(self) -> frozenset[Check]:
        missing = frozenset(check for check, value in self.values.items() if value is None)
        return missing if self.has_quota else missing - {Check.QUOTA}

    @property
    def complete(self) -> bool:
        return not self.unread and self.admitted is not None


def longest_waits(waiting: Iterable[Waiting], snapshot: Snapshot, now: float) -> Mapping[str | None, LongestWait]:
    """Returns the longest wait of each ClusterQueue in which something waits."""
    oldest: dict[str | None, tuple[float, str]] = {}
    for each in waiting:
        local = snapshot.local_queue(each.workload)
        if each.since is not None and each.queued and not (local and local.stopped):
            entry = (each.since, each.workload.key)
            oldest[each.cluster_queue] = min(oldest.get(each.cluster_queue, entry), entry)
    return {name: LongestWait(int(max(now - since, 0)), key) for name, (since, key) in oldest.items()}


def measure(queue: ClusterQueue, wait: LongestWait | None, admissions: Admissions) -> Figures:
    limited = [quota for quota in queue.quotas or () if quota.nominal + quota.borrowable > 0]
    shares: list[tuple[Decimal, Quota]] = [
        (100 * quota.reserved / (quota.nominal + quota.borrowable), quota)
        for quota in limited
        if quota.reserved is not None
    ]
    percent, fullest = max(shares, key=lambda share: share[0], default=(None, None))
    return Figures(
        pending=queue.pending,
        admitted=queue.admitted,
        wait=wait,
        quota_percent=None if percent is None else float(percent),
        fullest=fullest,
        has_quota=queue.quotas is None or bool(limited),
        admissions=admissions,
    )


def breaches(figures: Figures, limits: Thresholds, waiting: Mapping[CauseKind, int] | None) -> tuple[Check, ...]:
    # A mean since Kueue started would keep one bad day in breach for weeks.
    recent_mean = figures.admissions.mean_wait if figures.admissions.recent else None
    percent = figures.quota_percent
    full = percent is not None and limits.quota_percent is not None and percent >= limits.quota_percent
    breached = {
        Check.PENDING: figures.pending is not None and figures.pending > limits.pending,
        Check.WAIT: any(wait is not None and wait > limits.wait for wait in (figures.values[Check.WAIT], recent_mean)),
        Check.QUOTA: full and (not limits.quota_needs_pending or _waits_for_quota(figures.pending or 0, waiting or {})),
    }
    return tuple(check for check in Check if breached[check])


def _waits_for_quota(pending: int, waiting: Mapping[CauseKind, int]) -> bool:
    """A pending Workload is taken to wait for quota, unless it is known to wait for something else."""
    if any(waiting.get(cause) for cause in (CauseKind.QUOTA, CauseKind.PREEMPTING, CauseKind.UNKNOWN)):
        return True
    # A Workload that waits for an admission check has its quota, so Kueue does not count it as pending.
    return pending > sum(count for cause, count in waiting.items() if cause is not CauseKind.ADMISSION_CHECK)
