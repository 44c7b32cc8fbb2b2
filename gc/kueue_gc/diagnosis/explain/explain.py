"""Finds the job that `explain` was asked about, and gives its diagnosis and the verdict on its Workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kueue_gc.api.errors import ClusterError
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.decision import Verdict
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, WORKLOAD, Kind, Workload
from kueue_gc.diagnosis.reading.snapshot import OneJob, read_snapshot
from kueue_gc.diagnosis.reading.source import SnapshotSource
from kueue_gc.diagnosis.rules.diagnosis import Diagnosis, JobDiagnosis
from kueue_gc.diagnosis.rules.findings import Finding
from kueue_gc.diagnosis.rules.next_steps import HasRight, NextStep
from kueue_gc.diagnosis.rules.no_workload import MissingWorkload
from kueue_gc.diagnosis.rules.queue_findings import kueue_down
from kueue_gc.report.report import Report

_WITHOUT_CONFIG = "To see why a job waits, run explain without the config"
_SHORT_NAMES = {
    "po": POD.name,
    "sts": "StatefulSet",
    "lws": "LeaderWorkerSet",
    "kwl": WORKLOAD.name,
    "wl": WORKLOAD.name,
}


class JobName(NamedTuple):
    namespace: str
    name: str  # This is the Workload's, or else its owner's.
    kind: Kind | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def fits(self, kind: Kind, name: str | None) -> bool:
        return name == self.name and self.kind in (None, kind)


class RetentionVerdict(NamedTuple):
    report: Report
    verdict: Verdict
    has_config: bool  # Without one, the verdict follows the defaults, which need not be the cluster's policy.


@dataclass(frozen=True)
class Explanation:
    job: JobName
    at: float
    workload: Workload | None
    diagnosis: JobDiagnosis
    has_right: HasRight
    missing: MissingWorkload | None = None  # This says why it has no unfinished Workload, although it should.
    position: int | None = None
    not_seen: tuple[str, ...] = ()
    retention: RetentionVerdict | None = None  # This is None if it has no Workload, or that is out of scope.
    out_of_scope: str | None = None

    @property
    def key(self) -> str:
        return self.workload.key if self.workload else self.job.key

    @property
    def has_diagnosis(self) -> bool:
        return any(self.diagnosis) or (self.missing is not None and self.missing.has_evidence)

    def advice(self, step: NextStep) -> str:
        return step.for_reader(self.has_right, self.job.key if self.missing else self.key)


def kind_called(word: str, policy: Policy) -> Kind | None:
    """Gives the kind that kubectl would take this word for, such as `job`, `jobs` or `jobs.batch`."""
    name, _, group = word.lower().partition(".")
    name = _SHORT_NAMES.get(name, name).lower()
    kinds = (each for each in (WORKLOAD, *policy.owner_rules) if name in (each.name.lower(), f"{each.name.lower()}s"))
    return next((each for each in kinds if group in ("", each.group)), None)


def uses_kueue(source: SnapshotSource, namespace: str) -> bool:
    """Tells a namespace that is called like a kind, such as `jobs`, from that kind."""
    for read in (lambda: source.workloads([namespace]), lambda: source.local_queues(namespace)):
        try:
            if read():
                return True
        except ClusterError as error:
            if not error.is_forbidden:
                raise
    return False


def policy_for(job: JobName, settings: Settings, namespaces: tuple[str, ...]) -> Policy:
    """Narrows the policy to the job's namespace, unless its verdict can depend on the Workloads of others."""
    policy = to_policy(settings, namespaces)
    return (
        policy
        if policy.ranks_across_namespaces and policy.scope.covers(job.namespace)
        else to_policy(settings, (job.namespace,))
    )


def explain(source: SnapshotSource, job: JobName, settings: Settings, policy: Policy, has_config: bool) -> Explanation:
    """Diagnoses the job, and judges its Workload under `policy`, which must be the one that `policy_for` gives."""
    workloads = _workloads_of(
        job, [each for each in source.workloads([job.namespace]) if each.namespace == job.namespace]
    )
    unfinished = [each for each in workloads if each.finished_at is None]
    snapshot = read_snapshot(source, settings.audit, OneJob(job.namespace, unfinished))
    now = source.now()
    diagnosis = Diagnosis(snapshot, settings.audit, now)

    first, *others = [diagnosis.of(each) for each in unfinished] or [JobDiagnosis()]
    missing = None if unfinished else _missing_workload(job, workloads, diagnosis)
    findings: list[Finding] = [finding for each in (first, *others) for finding in each.findings]
    findings += [missing.finding] if missing and missing.is_overdue else []
    down = kueue_down(snapshot.kueue_leads_until, settings.audit.kueue_namespace, now)
    if down and (first.wait or missing):
        findings.insert(0, down)

    workload = workloads[0] if workloads else None
    explanation = Explanation(
        job,
        now,
        workload,
        first._replace(findings=tuple(findings)),
        source.has_right,
        missing,
        source.position(first.wait.workload) if first.wait else None,
        snapshot.not_seen,
    )
    return _with_retention(explanation, workloads, source, policy, has_config)


def _workloads_of(job: JobName, here: Sequence[Workload]) -> list[Workload]:
    """Gives the Workload of that name, or else an owner's Workloads with the newest unfinished one first."""
    if found := [each for each in here if job.fits(WORKLOAD, each.name)]:
        return found
    owned = (each for each in here if any(job.fits(ref.kind, ref.name) for ref in each.owners))
    return sorted(owned, key=lambda each: (each.finished_at is not None, -each.created_at, each.name))


def _missing_workload(job: JobName, finished: Sequence[Workload], diagnosis: Diagnosis) -> MissingWorkload | None:
    """The name may be the job's, any pod's of its group, the group's, or that of the Workload that it last had."""
    for each in diagnosis.without_workload():
        idle = each.idle
        is_named = any(job.fits(member.kind, member.owner.name) for member in idle.members)
        if is_named or job.fits(WORKLOAD, idle.group) or idle.finished in finished:
            return each
    return None


def _with_retention(
    explanation: Explanation, workloads: Sequence[Workload], source: SnapshotSource, policy: Policy, has_config: bool
) -> Explanation:
    job, workload = explanation.job, explanation.workload

    def out_of_scope(why: str) -> Explanation:
        return replace(explanation, out_of_scope=why if explanation.has_diagnosis else f"{why}. {_WITHOUT_CONFIG}")

    if not policy.scope.covers(job.namespace):
        return out_of_scope(f"namespace {job.namespace} is out of scope, so nothing in it is ever deleted")
    if not workload:
        return explanation
    plan = make_plan(source.inventory(policy), policy, explanation.at)
    if policy.scope.selects(plan.inventory.namespace(job.namespace)) is False:
        return out_of_scope(
            f"namespace {job.namespace} does not match scope.namespaceSelector, so nothing in it is deleted"
        )
    if not (verdict := next((each for each in plan.verdicts if each.workload.uid == workload.uid), None)):
        return out_of_scope(f"{workload.key} does not match scope.selector, so it is never deleted")
    names = ", ".join(each.name for each in workloads[1:4]) + (" and more" if workloads[4:] else "")
    notes = (f"an owner named {job.name} also has the Workload(s) {names}",) if names else ()
    report = Report(plan, plan.verdicts, source.name, notes=notes)
    return replace(explanation, retention=RetentionVerdict(report, verdict, has_config))
