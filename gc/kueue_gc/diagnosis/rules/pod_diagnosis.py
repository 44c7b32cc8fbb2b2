"""Says why an admitted Workload is not running.

Two cheap signs are always in memory: Kueue's PodsReady condition, and the owner's own count of ready pods. They only
make a Workload a suspect, since both are also set during a rolling update and while a job's pods finish. The pods
themselves decide, and their own times say how long the trouble has lasted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import msgspec

from kueue_gc.core.evidence import POD_GROUP, OwnerStatus, resolve_owners
from kueue_gc.core.readiness import ExpectedPods, Readiness
from kueue_gc.core.records import JOB, WORKLOAD, State, Workload
from kueue_gc.diagnosis.rules.pod_links import pods_are_traceable
from kueue_gc.diagnosis.rules.pod_trouble import STABLE_AFTER, describe_exit, pod_trouble
from kueue_gc.diagnosis.rules.pods import Pod, PodCause, PodDiagnosis, PodsSeen, Trouble
from kueue_gc.diagnosis.rules.queues import MULTIKUEUE_CONTROLLER, QueueSnapshot, condition, not_started

TOO_MANY_TIMEOUTS = 3
_ORDER = list(PodCause)


def expected_pods(workload: Workload) -> ExpectedPods:
    return workload.progress.pods if workload.progress else ExpectedPods()


def should_be_running(workload: Workload) -> bool:
    """Says whether the Workload is admitted and unfinished, and nobody is stopping its pods on purpose."""
    is_variant = any(ref.kind == WORKLOAD for ref in workload.owners)
    is_stopping = not workload.active or condition(workload, "Evicted") or workload.terminating_since
    return bool(condition(workload, "Admitted")) and not is_variant and not is_stopping


def is_delegated(workload: Workload, snapshot: QueueSnapshot) -> bool | None:
    """Says whether a MultiKueue worker runs the pods. It returns None if a check's controller is not known."""
    controllers = {check.name: check.controller for check in snapshot.checks or ()}
    own = [controllers.get(each.name) for each in (workload.progress.checks if workload.progress else ())]
    if expected_pods(workload).delegated or MULTIKUEUE_CONTROLLER in own:
        return True
    return None if None in own else False


def needs_events(workload: Workload, seen: PodsSeen) -> bool:
    """Only an Event explains a pod that is missing, or one that is on a node and has not started."""
    live = [pod for pod in seen.pods or () if not pod.has_ended and not pod.deleted_at]
    return len(live) < expected_pods(workload).wanted or any(map(_is_being_set_up, live))


def _is_being_set_up(pod: Pod) -> bool:
    reasons = {each.waiting_reason for each in pod.containers}
    return bool(reasons) and reasons <= {"ContainerCreating", "PodInitializing"}


def pod_suspects(snapshot: QueueSnapshot, stuck_after: float, now: float) -> Iterator[Workload]:
    """Yields the Workloads whose pods an audit has to see, because they could give or change a finding."""
    for workload in snapshot.unfinished or ():
        if not workload.holds_quota or is_delegated(workload, snapshot):
            continue
        if evicted := condition(workload, "Evicted"):
            if now - (evicted.since or workload.changed_at) >= stuck_after:
                yield workload
        elif should_be_running(workload):
            is_old = now - (workload.admitted_at or now) >= stuck_after
            could_be_a_finding = is_old or expected_pods(workload).timeouts >= TOO_MANY_TIMEOUTS
            if could_be_a_finding and AdmittedJob(workload, snapshot, now).is_suspect:
                yield workload


@dataclass(frozen=True)
class AdmittedJob:
    workload: Workload
    snapshot: QueueSnapshot
    now: float

    @cached_property
    def owners(self) -> tuple[OwnerStatus, ...]:
        return resolve_owners(self.workload, self.snapshot.owners) if self.snapshot.owners else ()

    @cached_property
    def _counts(self) -> list[Readiness]:
        return [each.readiness for owner in self.owners for each in owner.objects if each.readiness]

    @property
    def job_count(self) -> Readiness | None:
        """Returns a Job's own count. No other kind says exactly how many pods should run at this moment."""
        is_job = [ref.kind for ref in self.workload.owners] == [JOB]
        return self._counts[0] if is_job and self._counts else None

    @property
    def has_ended(self) -> bool:
        """Says whether every owner is done, gone or being deleted, so that no pod is to be expected."""
        return bool(self.owners) and not any(each.state in (State.RUNNING, State.UNKNOWN) for each in self.owners)

    @property
    def has_no_pods(self) -> bool:
        """Says whether its pods were looked for, and none is live or terminating."""
        seen = self.snapshot.pods.get(self.workload.uid)
        if not seen or (seen.pods is None and not self.snapshot.from_dump):
            return False
        is_countable = pods_are_traceable(self.workload) and not any(each.active for each in self._counts)
        return is_countable and all(pod.has_ended for pod in seen.pods or ())

    @property
    def _is_said_to_be_unready(self) -> bool:
        return bool(condition(self.workload, "PodsReady", "False")) or any(each.is_short for each in self._counts)

    @property
    def is_suspect(self) -> bool:
        """A Workload that has just recovered is a suspect too, since a crashing container is ready for a moment."""
        ready = condition(self.workload, "PodsReady")
        just_recovered = ready and ready.reason == "Recovered" and self.now - (ready.since or 0) < STABLE_AFTER
        return self._is_said_to_be_unready or bool(just_recovered)

    def diagnose(self, seen: PodsSeen, may_be_elsewhere: bool = True) -> PodDiagnosis | None:
        """Returns None if the pods are all running and ready, or if they are not meant to be.

        With `may_be_elsewhere`, a check whose controller is not known is taken for MultiKueue's if no pod is at work.
        """
        delegated = is_delegated(self.workload, self.snapshot)
        if delegated or not should_be_running(self.workload):
            return None
        pods = seen.pods or ()
        live = [pod for pod in pods if not pod.has_ended and not pod.deleted_at]
        # A manager that was not recognised has no pods, or gated ones, and that is no fault.
        if delegated is None and may_be_elsewhere and not seen.create_failure and all(pod.gates for pod in live):
            return None
        if self.has_ended and not live:
            return None
        troubles = [trouble for pod in live if (trouble := pod_trouble(pod, seen, self.now))]
        wanted = max(self._wanted(pods), len(live))
        ready_by_owner = self.job_count.ready if self.job_count else None
        ready = ready_by_owner if seen.pods is None else len(live) - len(troubles)
        if len(live) < wanted:
            troubles += filter(None, [self._missing(seen, live, wanted, has_other_trouble=bool(troubles))])
        return PodDiagnosis(self._worst(troubles), ready, wanted) if troubles else None

    def _wanted(self, pods: Sequence[Pod]) -> int:
        if self.job_count:
            return self.job_count.wanted
        expected = expected_pods(self.workload)
        return min(expected.wanted, expected.in_spec - sum(pod.phase == "Succeeded" for pod in pods))

    def _worst(self, troubles: list[Trouble]) -> Trouble:
        """Picks the trouble to report. It has lasted as long as any pod has been failing during this admission."""
        worst = min(troubles, key=lambda each: (_ORDER.index(each.cause), each.since or self.now))
        harmless = (PodCause.STARTING, PodCause.UNKNOWN)
        times = [each.since for each in troubles if each.since and (each is worst or each.cause not in harmless)]
        since = max(min(times), self.workload.admitted_at or 0) if times else None
        message = ". ".join([worst.message.rstrip("."), *self._kueue_says()])
        return msgspec.structs.replace(worst, since=since, message=message)

    def _kueue_says(self) -> Iterator[str]:
        if nodes := expected_pods(self.workload).unhealthy_nodes:
            yield f"Kueue is looking for a replacement for node {', '.join(nodes)}"
        if condition(self.workload, "WaitingForReplacementPods"):
            yield "Kueue is waiting for replacement pods"

    def _missing(self, seen: PodsSeen, live: list[Pod], wanted: int, has_other_trouble: bool) -> Trouble | None:
        """Explains why there are fewer live pods than are wanted, unless that may be as the job intends."""
        pods, failure, count = seen.pods or (), seen.create_failure, self.job_count
        unready = condition(self.workload, "PodsReady", "False")
        # A job that still gains or loses pods is making progress, as in a rolling update.
        changes = (pod.deleted_at or (pod.changed_at if pod.has_ended else pod.created_at) for pod in pods)
        since = min(self.now, max(self.workload.admitted_at or 0, (unready and unready.since) or 0, *changes))
        lacking = f"{wanted - len(live):,} of its {wanted:,} pods are missing" if live else "it has no pods"
        # Without Kueue's condition, nothing says when a Job lost a pod that is no longer there.
        is_undated = not unready and count is not None and count.has_lost_pods

        if failure and failure.last_at >= max([self.workload.admitted_at or 0, *(pod.created_at for pod in pods)]):
            words = f"{lacking}, and {failure.about_name} has the Event {failure.reason}: {failure.message}"
            return Trouble(PodCause.NOT_CREATED, words, max(since, failure.first_at) if is_undated else since)
        if has_other_trouble:
            return None  # Some kinds create a pod only once the one before it is ready.
        if not self._is_said_to_be_unready:
            is_said_to_be_ready = self._counts or condition(self.workload, "PodsReady")
            is_blind = seen.pods is None and not is_said_to_be_ready
            return Trouble(PodCause.UNKNOWN, "its pods could not be read", None) if is_blind else None
        for owner in self.owners:
            if (reason := not_started(owner)) and owner.kind != POD_GROUP:
                return Trouble(PodCause.NOT_CREATED, f"{lacking}, because {owner.kind} {owner.name} {reason}", since)
        if failing := self._failing_pods(pods):
            return failing
        if going := next((pod for pod in pods if pod.deleted_at and not pod.has_ended), None):
            return Trouble(PodCause.UNKNOWN, f"pod {going.name} is terminating", since, going.name)
        if not self._would_see_its_pods(seen, live):
            words = "its pods could not be read" if seen.pods is None else "its pods could not be found"
            return Trouble(PodCause.UNKNOWN, words, since)
        why = "only Events can say why" if seen.events is None else "no Event says why"
        return Trouble(PodCause.NOT_CREATED, f"{lacking}, and {why}", None if is_undated else since)

    def _would_see_its_pods(self, seen: PodsSeen, live: list[Pod]) -> bool:
        """Says whether the pods that were not seen are known not to exist."""
        if self.job_count:
            return len(live) >= self.job_count.active
        return seen.pods is not None and (bool(seen.pods) or pods_are_traceable(self.workload))

    def _failing_pods(self, pods: Sequence[Pod]) -> Trouble | None:
        """With `restartPolicy: Never`, a job that keeps crashing leaves a row of failed pods and has no live one."""
        admitted_at = self.workload.admitted_at or 0
        newest_first = sorted((pod for pod in pods if pod.created_at >= admitted_at), key=lambda pod: -pod.created_at)
        row = list(takewhile(_failed_quickly, newest_first))
        if len({pod.created_at for pod in row}) < 2:
            return None
        words = f"its last {len(row):,} pods failed"
        container = next((each for each in row[0].containers if each.last_exit and each.last_exit.code), None)
        if container and container.last_exit:
            words += f"; container {container.name} of pod {row[0].name} ended with "
            words += describe_exit(container.last_exit)
        return Trouble(PodCause.CRASH_LOOP, words, row[-1].created_at, row[0].name)


def _failed_quickly(pod: Pod) -> bool:
    return pod.phase == "Failed" and pod.changed_at - pod.created_at < STABLE_AFTER
