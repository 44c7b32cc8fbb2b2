"""Says why an admitted Workload is not running.

Two cheap signs are always in memory: Kueue's PodsReady condition, and the owner's own count of ready pods. They only
make a Workload a suspect, since both are also set during a rolling update and while a job's pods finish. The pods
themselves decide, and their own times say how long the cause has lasted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from kueue_gc.core.evidence import POD_GROUP, OwnerStatus
from kueue_gc.core.records import JOB, POD, WORKLOAD, Readiness, State, Workload
from kueue_gc.diagnosis.rules.next_steps import NODE, Command, NextStep, Right, describe_with_events, on_object
from kueue_gc.diagnosis.rules.pods import causes
from kueue_gc.diagnosis.rules.pods.causes import (
    STABLE_AFTER,
    PodCause,
    PodCauseKind,
    cause_of_pod,
    describe_exit,
    was_turned_out,
)
from kueue_gc.diagnosis.rules.pods.evidence import Event, Pod, PodsSeen, pods_are_traceable
from kueue_gc.diagnosis.rules.snapshot import MULTIKUEUE_CONTROLLER, Snapshot, condition, expected_pods, not_started

TOO_MANY_TIMEOUTS = 3
_MOST_QUOTES = 4
_ORDER = list(PodCauseKind)
_IN_THE_JOBS_SPEC = re.compile(r"is invalid|not found|must specify|violates PodSecurity")


class PodDiagnosis(Struct, frozen=True, gc=False):
    cause: PodCause
    step: NextStep
    ready: int | None  # This is None if neither the pods nor the owner could be read.
    wanted: int
    not_seen: tuple[str, ...]


def should_be_running(workload: Workload) -> bool:
    """Says whether the Workload is admitted and unfinished, and nobody is stopping its pods on purpose."""
    is_variant = any(ref.kind == WORKLOAD for ref in workload.owners)
    is_stopping = not workload.active or condition(workload, "Evicted") or workload.terminating_since
    return bool(condition(workload, "Admitted")) and not is_variant and not is_stopping


def next_step(workload: Workload, cause: PodCause) -> NextStep:
    """The command shows the object that has the evidence."""
    return NextStep(cause.advice.words, _command(workload, cause), cause.advice.by)


def _command(workload: Workload, cause: PodCause) -> Command:
    namespace, pod, container, owner = workload.namespace, cause.pod, cause.container, workload.main_owner
    if pod and pod.node and cause.advice is causes.NODE:
        return on_object("See the node's devices, conditions and Events", "describe", NODE, "", pod.node)
    if pod and cause.advice is causes.CRASH_LOOP:
        which = [f"--container={container.name}"] if container else ["--all-containers"]
        if container and container.restarts and not container.has_exited:
            which.append("--previous")
        logs = on_object("Read the log of its last run", "logs", POD, namespace, pod.name, *which)
        return logs._replace(needs=(*logs.needs, Right("get", "pods/log", "", namespace, pod.name)))
    if pod:
        return on_object("See the pod and its Events", "describe", POD, namespace, pod.name)
    kind, name = cause.about or ((owner.kind, owner.name) if owner and owner.kind != POD else (WORKLOAD, workload.name))
    return describe_with_events(kind, namespace, name)


@dataclass(frozen=True)
class AdmittedJob:
    """Looks at the pods and owners of any unfinished Workload. If that is not admitted, it has no `diagnosis`."""

    workload: Workload
    snapshot: Snapshot
    now: float

    @cached_property
    def owners(self) -> tuple[OwnerStatus, ...]:
        return self.snapshot.owners_of(self.workload)

    @cached_property
    def _counts(self) -> list[Readiness]:
        return [each.progress.readiness for owner in self.owners for each in owner.objects if each.progress.readiness]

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
        """Says whether its pods were read, and none is live or terminating."""
        seen = self.snapshot.pods.get(self.workload.uid)
        if not seen or seen.pods is None:
            return False
        is_countable = pods_are_traceable(self.workload) and not any(each.active for each in self._counts)
        return is_countable and all(pod.has_ended for pod in seen.pods)

    @property
    def is_delegated(self) -> bool | None:
        """Says whether a MultiKueue worker runs the pods. It is None if a check's controller is not known."""
        checks = self.workload.progress.checks if self.workload.progress else ()
        own = [self.snapshot.controller_of(each.name) for each in checks]
        if expected_pods(self.workload).delegated or MULTIKUEUE_CONTROLLER in own:
            return True
        return None if None in own else False

    @property
    def _is_said_to_be_unready(self) -> bool:
        workload = self.workload
        by_kueue = condition(workload, "PodsReady", "False") or condition(workload, "WaitingForReplacementPods")
        return bool(by_kueue) or any(each.is_short for each in self._counts) or any(map(not_started, self.owners))

    def is_suspect(self, stuck_after: float) -> bool:
        """Says whether its pods could give or change a finding. An audit reads the pods of no other job."""
        workload, now = self.workload, self.now
        if not workload.holds_quota or self.is_delegated:
            return False
        if evicted := condition(workload, "Evicted"):
            return now - (evicted.since or workload.changed_at) >= stuck_after
        is_old = now - (workload.admitted_at or now) >= stuck_after
        if not (should_be_running(workload) and (is_old or expected_pods(workload).timeouts >= TOO_MANY_TIMEOUTS)):
            return False
        # A crashing container is ready for a moment, so a job that has just recovered is a suspect too.
        ready = condition(workload, "PodsReady")
        just_recovered = ready and ready.reason == "Recovered" and now - (ready.since or 0) < STABLE_AFTER
        return self._is_said_to_be_unready or bool(just_recovered)

    @cached_property
    def diagnosis(self) -> PodDiagnosis | None:
        """This is None if the pods are all running and ready, are not meant to be, or were not looked at."""
        seen = self.snapshot.pods.get(self.workload.uid)
        return self._diagnose(seen) if seen else None

    def needs_events(self, seen: PodsSeen) -> bool:
        """Says whether a pod is unready or missing, which an Event may explain."""
        if not should_be_running(self.workload) or (self.has_ended and not any(pod.is_live for pod in seen.pods or ())):
            return False
        is_short = sum(pod.is_live for pod in seen.pods or ()) < self._wanted(seen.pods or ())
        return is_short or self._diagnose(seen) is not None

    def _diagnose(self, seen: PodsSeen) -> PodDiagnosis | None:
        if self.is_delegated or not should_be_running(self.workload):
            return None
        pods = seen.pods or ()
        live = [pod for pod in pods if pod.is_live]
        # A manager that was not recognised has no pods, or gated ones, and that is no fault.
        is_idle = seen.pods is not None and not seen.owner_events and all(pod.gates for pod in live)
        if (self.is_delegated is None and is_idle and not any(pod.has_ended for pod in pods)) or (
            self.has_ended and not live
        ):
            return None
        found = [cause for pod in live if (cause := cause_of_pod(pod, seen, self.now))]
        wanted = max(self._wanted(pods), len(live))
        ready_by_owner = self.job_count.ready if self.job_count else None
        ready = ready_by_owner if seen.pods is None else len(live) - len(found)
        if len(live) < wanted:
            found += filter(None, [self._missing(seen, live, wanted, has_other_cause=bool(found))])
        if not found:
            return None
        cause = self._worst(found, seen)
        return PodDiagnosis(cause, next_step(self.workload, cause), ready, wanted, seen.not_seen)

    def _wanted(self, pods: Sequence[Pod]) -> int:
        if self.job_count:
            return self.job_count.wanted
        expected = expected_pods(self.workload)
        return min(expected.wanted, expected.in_spec - sum(pod.phase == "Succeeded" for pod in pods))

    def _worst(self, found: list[PodCause], seen: PodsSeen) -> PodCause:
        """Picks the cause to report. It has lasted as long as any pod has been failing during this admission."""
        worst = min(found, key=lambda each: (_rank(each), each.since or self.now))
        times = [each.since for each in found if each.since and (each is worst or each.advice.is_failure)]
        since = max(min(times), self.workload.admitted_at or 0) if times else None
        warnings = _warnings(seen, [worst, *found])
        if worst.advice is causes.STARTING and (warnings or seen.events is None):
            worst = replace(worst, advice=causes.STARTING_AFTER_A_WARNING if warnings else causes.STARTING_UNSEEN)
        quotes = [each.in_words for each in warnings if (each.message or each.reason) not in worst.message]
        message = ". ".join(each.rstrip(".") for each in (worst.message, *quotes, *self._kueue_says()))
        return replace(worst, since=since, message=message)

    def _kueue_says(self) -> Iterator[str]:
        if nodes := expected_pods(self.workload).unhealthy_nodes:
            yield f"Kueue is looking for a replacement for node {', '.join(nodes)}"
        if condition(self.workload, "WaitingForReplacementPods"):
            yield "Kueue is waiting for replacement pods"

    def _missing(self, seen: PodsSeen, live: list[Pod], wanted: int, has_other_cause: bool) -> PodCause | None:
        """Explains why there are fewer live pods than are wanted, unless that may be as the job intends."""
        pods, count, admitted_at = seen.pods or (), self.job_count, self.workload.admitted_at or 0
        unready = condition(self.workload, "PodsReady", "False")
        # A job that still gains or loses pods is making progress, as in a rolling update.
        changes = (pod.deleted_at or (pod.changed_at if pod.has_ended else pod.created_at) for pod in pods)
        since = min(self.now, max(admitted_at, (unready and unready.since) or 0, *changes))
        lacking = f"{wanted - len(live):,} of its {wanted:,} pods are missing" if live else "it has no pods"
        # Without Kueue's condition, nothing says when a Job lost a pod that is no longer there.
        is_undated = not unready and count is not None and count.has_lost_pods
        newest_first = sorted((pod for pod in pods if pod.created_at >= admitted_at), key=lambda pod: -pod.created_at)

        def by_event(event: Event) -> PodCause:
            advice = causes.NOT_CREATED_AS_INVALID if _IN_THE_JOBS_SPEC.search(event.message) else causes.NOT_CREATED
            start = max(since, event.first_at) if is_undated else since
            return PodCause(advice, f"{lacking}, and {event.in_words}", start, (event.about_kind, event.about_name))

        warnings = seen.owner_events if seen.pods is not None or self._would_see_its_pods(seen, live) else ()
        unanswered = [each for each in warnings if all(each.last_at >= pod.created_at for pod in pods)]
        if refusal := next((each for each in unanswered if "Creat" in each.reason), None):
            return by_event(refusal)
        if rejected := _turned_out(newest_first, wanted - len(live)):
            return rejected
        if has_other_cause:
            return None  # Some kinds create a pod only once the one before it is ready.
        if not self._is_said_to_be_unready:
            if self._counts or condition(self.workload, "PodsReady") or live:
                return None
            if seen.pods is not None and not (unanswered or pods or pods_are_traceable(self.workload)):
                return None  # Nothing says that it is unready, and its pods might run unrecognised.
        for owner in self.owners:
            if (reason := not_started(owner)) and owner.kind != POD_GROUP:
                return PodCause(causes.NOT_CREATED, f"{lacking}, because {owner.kind} {owner.name} {reason}", since)
        if failing := _failing(newest_first):
            return failing
        if warnings:
            return by_event(warnings[0])
        if going := next((pod for pod in pods if pod.deleted_at and not pod.has_ended), None):
            return PodCause(causes.UNKNOWN, f"pod {going.name} is terminating", since, (POD, going.name), going)
        if not self._would_see_its_pods(seen, live):
            words = "its pods could not be read" if seen.pods is None else "its pods could not be found"
            return PodCause(causes.UNKNOWN, words, since if self._is_said_to_be_unready else None)
        if failed := next((pod for pod in newest_first if pod.phase == "Failed"), None):
            words = f"{lacking}, since {_end_in_words(failed)}"
            return PodCause(causes.NOT_CREATED, words, None if is_undated else since, (POD, failed.name), failed)
        why = "only Events can say why" if seen.events is None else "no Event since its admission says why"
        return PodCause(causes.NOT_CREATED, f"{lacking}, and {why}", None if is_undated else since)

    def _would_see_its_pods(self, seen: PodsSeen, live: list[Pod]) -> bool:
        """Says whether the pods that were not seen are known not to exist."""
        if self.job_count:
            return len(live) >= self.job_count.active
        return seen.pods is not None and (bool(seen.pods) or pods_are_traceable(self.workload))


def _rank(cause: PodCause) -> float:
    """A failure with no known reason still comes before the pods that are only slow, or wait for the failed one."""
    return _ORDER.index(PodCauseKind.STARTING) - 0.5 if cause.advice is causes.REPORTED else _ORDER.index(cause.kind)


def _warnings(seen: PodsSeen, found: Sequence[PodCause]) -> list[Event]:
    """Gives the Warnings about the job and its unready pods. Many pods have the same, so a reason counts once."""
    of_pods = (event for each in found if each.pod for event in (seen.events or {}).get(each.pod.uid, ()))
    by_reason: dict[str, Event] = {}
    for event in (*of_pods, *seen.owner_events):
        if event.is_warning:
            by_reason.setdefault(event.reason, event)
    return list(by_reason.values())[:_MOST_QUOTES]


def _turned_out(newest_first: Sequence[Pod], missing: int) -> PodCause | None:
    """Finds the pods that nodes have rejected, one after another. Pods that other nodes took are left aside."""
    ended = [pod for pod in newest_first if pod.phase == "Failed"]
    row = list(takewhile(was_turned_out, ended))
    if not row or sum(pod.created_at > row[0].created_at for pod in newest_first) >= missing:
        return None
    last, node = row[0], f"node {row[0].node}" if row[0].node else "its node"
    words = (
        f"{node} {'evicted' if last.reason == 'Evicted' else 'rejected'} pod {last.name} with {last.reason_in_words}"
    )
    if len(row) > 1:
        words = f"{words.rstrip('.')}. Its last {len(row):,} pods went that way"
    return PodCause(causes.NODE, words, row[-1].changed_at, (POD, last.name), last)


def _failing(newest_first: Sequence[Pod]) -> PodCause | None:
    """With `restartPolicy: Never`, a job that keeps crashing leaves a row of failed pods and has no live one."""
    row = list(takewhile(_failed_quickly, newest_first))
    if len({pod.created_at for pod in row}) < 2:
        return None
    words = f"its last {len(row):,} pods failed; {_end_in_words(row[0])}"
    advice = causes.PODS_FAIL if row[0].reason else causes.CRASH_LOOP
    return PodCause(advice, words, row[-1].created_at, (POD, row[0].name), row[0])


def _failed_quickly(pod: Pod) -> bool:
    return pod.phase == "Failed" and pod.changed_at - pod.created_at < STABLE_AFTER


def _end_in_words(pod: Pod) -> str:
    if pod.reason:
        return f"pod {pod.name} ended with {pod.reason_in_words}"
    for container in pod.containers:
        if container.last_exit and container.last_exit.code:
            return f"container {container.name} of pod {pod.name} ended with {describe_exit(container.last_exit)}"
    return f"pod {pod.name} failed"
