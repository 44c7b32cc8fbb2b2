"""Gives each job in a snapshot its one diagnosis. The audit and `explain` both ask here, so they cannot disagree."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.findings import Finding, Limits
from kueue_gc.diagnosis.rules.no_workload import MissingWorkload, missing_workloads
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob, PodDiagnosis
from kueue_gc.diagnosis.rules.queue_findings import queue_findings
from kueue_gc.diagnosis.rules.snapshot import Snapshot
from kueue_gc.diagnosis.rules.waits.causes import Waiting
from kueue_gc.diagnosis.rules.waits.waits import diagnose_waits
from kueue_gc.diagnosis.rules.workload_findings import Job, workload_findings


class JobDiagnosis(NamedTuple):
    wait: Waiting | None = None  # This says why it is not admitted.
    pods: PodDiagnosis | None = None  # This says why it does not run, although it is admitted.
    findings: tuple[Finding, ...] = ()  # These say that something has been wrong for too long.


class Diagnosis:
    def __init__(self, snapshot: Snapshot, limits: Limits, now: float) -> None:
        self._snapshot, self._limits, self._now = snapshot, limits, now
        self.waits = {each.workload.uid: each for each in diagnose_waits(snapshot)}
        self._behind = Counter(each.cause.head for each in self.waits.values())

    def of(self, workload: Workload) -> JobDiagnosis:
        """Diagnoses the job of an unfinished Workload."""
        wait, admitted = self.waits.get(workload.uid), AdmittedJob(workload, self._snapshot, self._now)
        # Without the LocalQueues, a wait rests on Kueue's message alone, which may be stale. It then makes no finding.
        certain_wait = None if self._snapshot.local_queues is None else wait
        job = Job(admitted, self._limits, certain_wait, self._behind[workload.key])
        return JobDiagnosis(wait, admitted.diagnosis, tuple(workload_findings(job)))

    def without_workload(self) -> list[MissingWorkload]:
        """Diagnoses the jobs that should have an unfinished Workload, and have none."""
        return missing_workloads(self._snapshot, self._limits, self._now)

    def every_finding(self) -> Iterator[Finding]:
        yield from queue_findings(self._snapshot, self._limits, self._now)
        for workload in self._snapshot.unfinished or ():
            yield from self.of(workload).findings
        yield from (each.finding for each in self.without_workload() if each.is_overdue)
