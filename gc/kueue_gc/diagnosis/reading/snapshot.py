"""Reads a snapshot from a source. A part that cannot be read is left out, and the snapshot says so.

An audit reads every namespace. `explain` reads one, and then only what bears on its job, as far as the caller may.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.core.evidence import is_orphan
from kueue_gc.core.records import POD, Kind, OwnerRef, Workload
from kueue_gc.diagnosis.reading.source import EVERYWHERE, SnapshotSource
from kueue_gc.diagnosis.rules.findings import Limits
from kueue_gc.diagnosis.rules.no_workload import idle_jobs
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob
from kueue_gc.diagnosis.rules.pods.evidence import Event, NamespaceEvidence, Pod, PodsSeen
from kueue_gc.diagnosis.rules.queue_findings import KUEUE_LEASE, excesses
from kueue_gc.diagnosis.rules.snapshot import PROVISIONING_CONTROLLER, ClusterQueue, QueuedJob, Snapshot, scheduling
from kueue_gc.diagnosis.rules.waits.capacity import CohortTree
from kueue_gc.diagnosis.rules.waits.waits import may_be_blocked, may_be_waiting

T = TypeVar("T")

_MOST_NAMESPACES = 20  # With more namespaces than this, one cluster-wide list is quicker.
_OTHER_WORKLOADS = "the Workloads of other namespaces, which may hold the quota or be ahead of it"
_NO_WAITS = "waits are not known"
_NO_OWNERS = "quota-leak was skipped{}, as were admitted-not-started and owner-terminating"
_NO_CHECKS = "provisioning-api-missing and check-inactive were skipped, as was check-stalled"


class OneJob(NamedTuple):
    namespace: str
    workloads: Sequence[Workload]  # These are its unfinished ones.


def read_snapshot(source: SnapshotSource, limits: Limits, only: OneJob | None = None) -> Snapshot:
    """Reads what an audit needs, or with `only` what bears on one job. Only StoppedError is raised."""
    reader = _Reader(source, limits, only)
    snapshot = reader.one_namespace(only) if only else reader.every_namespace()
    if only or snapshot.cluster_queues is not None:
        snapshot = reader.with_pods_and_events(reader.with_jobs(reader.with_owners(reader.with_checks(snapshot))))
        snapshot = reader.with_neighbours(snapshot, only) if only else reader.with_second_look(snapshot)
    return replace(
        snapshot,
        kueue_leads_until=reader.kueue_lease(),  # This works while Kueue is down, and its conversion webhook with it.
        errors=tuple(reader.errors),
        warnings=(*source.warnings, *reader.warnings) if snapshot.cluster_queues is not None else (),
        not_seen=tuple(reader.not_seen),
    )


class _Reader:
    def __init__(self, source: SnapshotSource, limits: Limits, only: OneJob | None) -> None:
        self._source, self._limits, self._only = source, limits, only
        self._namespace = only.namespace if only else EVERYWHERE
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.not_seen: list[str] = []

    def _try(self, read: Callable[[], T], *, error: str | None = None, warning: str = "", unseen: str = "") -> T | None:
        """Gives None if it cannot be read. An audit then has the error or warning, and `explain` what is unseen."""
        result, failure = _attempt(read)
        if failure and error is not None:
            self.errors.append(f"{error}: {failure}" if error else str(failure))
        if failure and warning:
            self.warnings.append(f"{warning}: {failure}")
        if failure and unseen:
            self.not_seen.append(_gap(unseen, failure))
        return result

    def every_namespace(self) -> Snapshot:
        source = self._source
        if (queues := self._try(source.cluster_queues, error="")) is None:
            return Snapshot()
        # Workloads are read before LocalQueues, so that a Workload made in between cannot seem to have no queue.
        workloads = self._try(lambda: source.workloads([EVERYWHERE]), error=_NO_WAITS)
        snapshot = Snapshot(queues, self._try(lambda: source.local_queues(EVERYWHERE), error=_NO_WAITS))
        snapshot = self._with_cohorts(snapshot) if any(queue.cohort for queue in queues.values()) else snapshot
        return snapshot if workloads is None else _with_workloads(snapshot, workloads)

    def one_namespace(self, only: OneJob) -> Snapshot:
        source, namespace = self._source, only.namespace
        local_queues = self._try(lambda: source.local_queues(namespace), unseen=f"the LocalQueues of {namespace}")
        snapshot = Snapshot(local_queues=local_queues, every_queue=False, every_workload=False)
        return _with_workloads(snapshot, source.workloads([namespace]))

    def _with_cohorts(self, snapshot: Snapshot) -> Snapshot:
        warning = "quota that is lent through Cohort objects cannot be followed"
        cohorts = self._try(self._source.cohorts, warning=warning, unseen="the Cohorts, which may hold or lend quota")
        return replace(snapshot, cohorts=cohorts)

    def with_checks(self, snapshot: Snapshot) -> Snapshot:
        if self._only and not any(each.progress and each.progress.checks for each in self._only.workloads):
            return snapshot
        unseen = "the AdmissionChecks, which say whether a check should take this long"
        snapshot = replace(snapshot, checks=self._try(self._source.checks, warning=_NO_CHECKS, unseen=unseen))
        if self._only or not any(check.controller == PROVISIONING_CONTROLLER for check in snapshot.checks or ()):
            return snapshot
        warning = "provisioning-api-missing was skipped, as was check-inactive for such checks"
        return replace(snapshot, provisioning=self._try(self._source.provisioning_api, warning=warning))

    def with_owners(self, snapshot: Snapshot) -> Snapshot:
        """No finding is about a Finished Workload, so its owners are not looked for."""
        if (unfinished := snapshot.unfinished) is None:
            return snapshot
        owners = self._try(lambda: self._source.owners(unfinished, self._namespace), warning=_NO_OWNERS.format(""))
        snapshot = replace(snapshot, owners=owners)
        for kind, why in sorted(dict(_unread_owners(snapshot)).items()):
            self.warnings.append(f"{_NO_OWNERS.format(f' for owners of kind {kind}')}: {why}")
        return snapshot

    def with_jobs(self, snapshot: Snapshot) -> Snapshot:
        """Jobs are read after Workloads. One that has only just got its Workload is too young to be a finding."""
        if snapshot.unfinished is None or (self._only and self._only.workloads):
            return snapshot
        in_use = {ref.kind for each in snapshot.workloads() for ref in each.owners}
        jobs: list[QueuedJob] = []
        failures: dict[Kind, ClusterError] = {}
        for kind in self._source.policy.owner_rules:
            try:
                jobs += self._source.queued_jobs(kind, self._namespace, kind in in_use)
            except StoppedError:
                raise
            except ClusterError as error:
                failures[kind] = error
                if error.is_transient and not error.was_answered:
                    break  # Waiting for a time-out for every kind would hold up the whole audit.
        if failures:
            kinds = ", ".join(kind.name for kind in failures)
            self.warnings.append(f"no-workload was skipped for {kinds}: {next(iter(failures.values()))}")
        return replace(snapshot, jobs=jobs, every_job=not failures)

    def with_pods_and_events(self, snapshot: Snapshot) -> Snapshot:
        """Requests are limited, so all pods come before any Event, and the oldest admission's namespace first."""
        admitted, idle = self._admitted_to_look_at(snapshot), self._idle_to_look_at(snapshot)
        pods = {name: _attempt(partial(self._source.pods, name, jobs)) for name, jobs in admitted.items()}
        owners: defaultdict[str, list[OwnerRef]] = defaultdict(list)
        for workload in snapshot.workloads() if admitted else ():
            if workload.namespace in admitted:
                owners[workload.namespace] += workload.owners

        seen: dict[str, PodsSeen] = {}
        job_events: dict[str, Sequence[Event]] = {}
        for name in {**admitted, **idle}:
            its_pods, no_pods = pods.get(name, (None, None))
            evidence, jobs = NamespaceEvidence(its_pods, None, ()), admitted.get(name, ())
            unready = {job.workload.uid for job in jobs if job.needs_events(evidence.of(job.workload))}
            events, no_events = self._events(name, its_pods or ()) if unready or name in idle else (None, None)
            evidence = NamespaceEvidence(its_pods, events, owners[name])
            for job in jobs:
                failure = no_pods or (no_events if job.workload.uid in unready else None)
                gaps = (_gap("its pods" if no_pods else "its Events", failure),) if failure else ()
                seen[job.workload.uid] = evidence.of(job.workload, gaps)
            if events is not None:
                job_events |= {uid: evidence.warnings_about(uid) for uid in idle.get(name, ())}
        return replace(snapshot, pods=seen, job_events=job_events)

    def _admitted_to_look_at(self, snapshot: Snapshot) -> Mapping[str, list[AdmittedJob]]:
        workloads, now = self._only.workloads if self._only else snapshot.unfinished or (), self._source.now()
        by_namespace: dict[str, list[AdmittedJob]] = {}
        for workload in sorted(
            (each for each in workloads if each.holds_quota), key=lambda each: each.admitted_at or 0
        ):
            job = AdmittedJob(workload, snapshot, now)
            if not job.is_delegated and (self._only or job.is_suspect(self._limits.stuck_after)):
                by_namespace.setdefault(workload.namespace, []).append(job)
        return by_namespace

    def _idle_to_look_at(self, snapshot: Snapshot) -> Mapping[str, list[str]]:
        """Gives the UIDs of the jobs that lack a Workload, by namespace."""
        by_namespace: dict[str, list[str]] = {}
        for idle in idle_jobs(snapshot):
            if self._only or self._source.now() - idle.since >= self._limits.stuck_after:
                by_namespace.setdefault(idle.job.owner.namespace, []).extend(each.owner.uid for each in idle.members)
        return by_namespace

    def _events(self, namespace: str, pods: Sequence[Pod]) -> tuple[list[Event] | None, ClusterError | None]:
        def read() -> list[Event]:
            events = list(self._source.warning_events(namespace))
            # A pod that has begun to pull its image has got past whatever it was warned of before.
            pending = {pod.uid for pod in pods if pod.phase == "Pending" and pod.containers}
            may_be_past = any(each.about_uid in pending for each in events)
            return [*events, *self._source.pulling_events(namespace)] if may_be_past else events

        return _attempt(read)

    def with_second_look(self, snapshot: Snapshot) -> Snapshot:
        """A queue that counts more than its Workloads hold may only lag behind. Such counts are marked as unsettled."""
        now, stuck_after = self._source.now(), self._limits.stuck_after
        if not (queues := [queue for queue, *_ in excesses(snapshot) if now - queue.changed_at >= stuck_after]):
            return snapshot
        unsettled = self._try(lambda: self._source.unsettled(queues), warning="quota-mismatch was skipped")
        return replace(snapshot, unsettled=frozenset(each.name for each in queues) if unsettled is None else unsettled)

    def with_neighbours(self, snapshot: Snapshot, only: OneJob) -> Snapshot:
        """Adds the queues and the Workloads that the job competes with. A tenant may read none of them."""
        competing = [each for each in only.workloads if may_be_waiting(each) or scheduling(each).preemptor]
        if not (name := next(filter(None, map(snapshot.queue_name, competing)), None)):
            return snapshot
        snapshot, sharing = self._with_queues_around(snapshot, name)

        def read() -> Snapshot:
            local_queues = self._source.local_queues(EVERYWHERE)
            namespaces = {each.namespace for each in local_queues.values() if each.cluster_queue in sharing}
            if len(namespaces) > _MOST_NAMESPACES:
                namespaces = {EVERYWHERE}
            wider = replace(snapshot, local_queues=local_queues, every_workload=True)
            return _with_workloads(wider, self._source.workloads(namespaces))

        snapshot = self._try(read, unseen=_OTHER_WORKLOADS) or snapshot
        if not (snapshot.every_workload and may_be_blocked(competing, snapshot)):
            return snapshot
        every = self._try(lambda: self._source.workloads([EVERYWHERE]), unseen=_OTHER_WORKLOADS)
        return replace(snapshot, every_workload=False) if every is None else _with_workloads(snapshot, every)

    def _with_queues_around(self, snapshot: Snapshot, name: str) -> tuple[Snapshot, set[str]]:
        """Adds the ClusterQueues and Cohorts, and names the queues that share quota with this one."""

        def read() -> tuple[Mapping[str, ClusterQueue], bool]:
            try:
                return self._source.cluster_queues(), True
            except ClusterError as error:
                if not error.is_forbidden:
                    raise
            queue = self._source.cluster_queue(name)  # A caller who may not list them may still get this one.
            return {name: queue} if queue else {}, False

        queues, every_queue = self._try(read, unseen=f"the quota and settings of ClusterQueue {name}") or (None, False)
        snapshot = replace(snapshot, cluster_queues=queues, every_queue=every_queue)
        if not (queues and name in queues and (cohort := queues[name].cohort)):
            return snapshot, {name}
        if not every_queue:
            self.not_seen.append(f"the other ClusterQueues of cohort {cohort} (forbidden)")
            return snapshot, {name}
        snapshot = self._with_cohorts(snapshot)
        tree = CohortTree(queues, snapshot.cohorts or {})
        root = tree.root(cohort)
        return snapshot, {each.name for each in tree.members(root)} if root else {name}

    def kueue_lease(self) -> float | None:
        namespace, seen_in = self._limits.kueue_namespace, self._source.kueue_seen_in
        until = self._try(lambda: self._source.kueue_leads_until(namespace), warning="kueue-down was skipped")
        if until == math.inf:
            where = (
                f"{seen_in}, which has it"
                if seen_in
                else "Kueue's namespace, unless Kueue runs without leader election"
            )
            self.warnings.append(
                f"Kueue's leader Lease {KUEUE_LEASE} was not found in {namespace}, so kueue-down cannot be seen; "
                f"set audit.kueueNamespace to {where}"
            )
        return until


def _attempt(read: Callable[[], T]) -> tuple[T | None, ClusterError | None]:
    try:
        return read(), None
    except StoppedError:
        raise
    except ClusterError as error:
        return None, error


def _gap(what: str, error: ClusterError) -> str:
    return f"{what} ({'forbidden' if error.is_forbidden else error})"


def _with_workloads(snapshot: Snapshot, more: Collection[Workload]) -> Snapshot:
    """A Workload that is in the snapshot already stays as it was first read."""
    known = list(snapshot.workloads())
    uids = {each.uid for each in known}
    every = [*known, *(each for each in more if each.uid not in uids)] if known else more
    return replace(
        snapshot,
        unfinished=[each for each in every if each.finished_at is None],
        finished=[each for each in every if each.finished_at is not None],
    )


def _unread_owners(snapshot: Snapshot) -> Iterator[tuple[Kind, str]]:
    """Yields each kind of owner that some finding depends on, with why it could not be read."""
    listings = snapshot.owners.owners if snapshot.owners else {}
    if problems := {key: each.problem for key, each in listings.items() if each.problem}:
        for workload in snapshot.unfinished or ():
            needs_pods = workload.pod_group or (workload.holds_quota and is_orphan(snapshot.owners_of(workload)))
            for kind in (*(ref.kind for ref in workload.owners), *([POD] if needs_pods else [])):
                if why := problems.get((kind, workload.namespace)):
                    yield kind, why
