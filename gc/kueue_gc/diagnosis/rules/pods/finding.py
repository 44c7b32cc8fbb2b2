"""Decides when an admitted job that does not run is a finding."""

from kueue_gc.core.durations import format_age
from kueue_gc.core.quantities import format_amounts
from kueue_gc.core.records import WORKLOAD, Workload
from kueue_gc.core.words import counted
from kueue_gc.diagnosis.rules.findings import Fault
from kueue_gc.diagnosis.rules.next_steps import NextStep, Who, describe_with_events
from kueue_gc.diagnosis.rules.pods import causes
from kueue_gc.diagnosis.rules.pods.admitted import TOO_MANY_TIMEOUTS, AdmittedJob
from kueue_gc.diagnosis.rules.pods.causes import PodCause, PodCauseKind
from kueue_gc.diagnosis.rules.snapshot import condition, expected_pods

_TIME_TO_STOP = 60.0  # An evicted job's pods become unready up to about this long before it gives up its admission.


def admitted_not_running(job: AdmittedJob, stuck_after: float) -> Fault | None:
    workload, timeouts = job.workload, expected_pods(job.workload).timeouts
    # `explain` reads any job's pods, but they count only where an audit would have read them too.
    pods = job.diagnosis if job.diagnosis and job.is_suspect(stuck_after) else None
    if pods and job.is_delegated is None and job.snapshot.pods[workload.uid].pods is None:
        return None  # It may be a MultiKueue manager's, whose pods run elsewhere.
    if not pods and timeouts < TOO_MANY_TIMEOUTS:
        return None
    age = job.now - (pods.cause.since or job.now) if pods else 0
    held = format_amounts(workload.granted or workload.requests) or "its share"

    if pods and ((_is_fault(workload, pods.cause) and age >= stuck_after) or _keeps_timing_out(workload, pods.cause)):
        kind, step = pods.cause.kind, pods.step
        lasted = f"It has not run for {format_age(age)}" if pods.cause.since else "It does not run"
        detail = f"{kind}: {pods.cause.message}. {lasted}, and holds {held} meanwhile"
        if pods.cause.advice is causes.STARTING:
            advice = (
                "It starts more slowly than Kueue allows. Make it start sooner, or have waitForPodsReady.timeout raised"
            )
            step = NextStep(advice, step.command, Who.SUBMITTER)
    elif timeouts >= TOO_MANY_TIMEOUTS and _is_between_failed_admissions(job):
        kind = PodCauseKind.UNKNOWN
        detail = f"{kind}: it is between admissions, and holds {held} during each"
        describe = describe_with_events(WORKLOAD, workload.namespace, workload.name)
        step = NextStep("Its pods will show why, so explain it again while it is admitted", describe, Who.SUBMITTER)
    else:
        return None
    if timeouts:
        detail += f". Kueue has evicted it {counted(timeouts, 'time')} for PodsReadyTimeout"
    return Fault(detail, step, max(age, workload.past_run_seconds if timeouts else 0), kind.value)


def _is_fault(workload: Workload, cause: PodCause) -> bool:
    is_unexplained = cause.kind is PodCauseKind.UNKNOWN and condition(workload, "PodsReady", "False")
    return bool(cause.advice.is_failure or is_unexplained) and cause.since is not None


def _keeps_timing_out(workload: Workload, cause: PodCause) -> bool:
    """Kueue never resets its count of timeouts, so a job that has since been ready may start a pod without blame."""
    unready = condition(workload, "PodsReady", "False")
    has_been_ready = not unready or unready.reason == "WaitForRecovery"
    is_replacing_a_pod = has_been_ready and cause.kind is PodCauseKind.STARTING
    return expected_pods(workload).timeouts >= TOO_MANY_TIMEOUTS and not is_replacing_a_pod


def _is_between_failed_admissions(job: AdmittedJob) -> bool:
    """Says whether Kueue is going to admit the Workload again, after an admission that ended with unready pods."""
    workload = job.workload
    if not workload.active or job.has_ended or job.is_delegated:
        return False
    evicted = condition(workload, "Evicted")
    if evicted and evicted.reason == "PodsReadyTimeout":
        return True
    # Reserving quota again clears the reason of the eviction, so the times have to show it.
    unready, ended = condition(workload, "PodsReady", "False"), evicted or condition(workload, "Admitted", "False")
    return bool(unready and unready.since and ended and ended.since and unready.since < ended.since - _TIME_TO_STOP)
