"""Decides when an admitted job that is not running is a finding, and says what the audit could not see of its pods."""

from collections import Counter
from collections.abc import Iterator

from kueue_gc.core.durations import format_age
from kueue_gc.core.quantities import format_amounts
from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, on_workload
from kueue_gc.diagnosis.rules.pod_advice import pod_next_step
from kueue_gc.diagnosis.rules.pod_diagnosis import TOO_MANY_TIMEOUTS, AdmittedJob, expected_pods, is_delegated
from kueue_gc.diagnosis.rules.pods import PodCause, PodDiagnosis
from kueue_gc.diagnosis.rules.queues import QueueSnapshot, condition

_TIME_TO_STOP = 60.0  # An evicted job's pods become unready up to about this long before it gives up its admission.


def admitted_not_running(workload: Workload, snapshot: QueueSnapshot, stuck_after: float, now: float) -> Finding | None:
    seen, timeouts = snapshot.pods.get(workload.uid), expected_pods(workload).timeouts
    if not seen and timeouts < TOO_MANY_TIMEOUTS:
        return None
    job = AdmittedJob(workload, snapshot, now)
    diagnosis = job.diagnose(seen) if seen else None
    age = now - (diagnosis.trouble.since or now) if diagnosis else 0
    held = format_amounts(workload.granted or workload.requests) or "its share"

    if diagnosis and (_is_fault(workload, diagnosis, age, stuck_after) or _keeps_timing_out(workload, diagnosis)):
        cause, advice = diagnosis.trouble.cause, pod_next_step(workload, diagnosis.trouble)
        lasted = f"It has not run for {format_age(age)}" if diagnosis.trouble.since else "It does not run"
        detail = f"{cause}: {diagnosis.trouble.message}. {lasted}, and holds {held} meanwhile"
    elif timeouts >= TOO_MANY_TIMEOUTS and _is_between_failed_admissions(job):
        cause = PodCause.UNKNOWN
        detail = f"{cause}: it is between admissions, and holds {held} during each"
        advice = f"Read its Events, or explain it while it is admitted: {on_workload(workload, 'describe')}"
    else:
        return None
    if timeouts:
        detail += f". Kueue has evicted it {timeouts:,} time{'' if timeouts == 1 else 's'} for PodsReadyTimeout"
    if timeouts >= TOO_MANY_TIMEOUTS and cause is PodCause.STARTING:
        advice = "It starts more slowly than Kueue allows. Make it start sooner, or raise waitForPodsReady.timeout: "
        advice += on_workload(workload, "describe")
    weight = max(age, workload.past_run_seconds if timeouts else 0)
    queue = snapshot.queue_name(workload)
    return Finding(FindingKind.ADMITTED_NOT_RUNNING, workload.key, queue, detail, advice, weight, cause)


def _is_fault(workload: Workload, diagnosis: PodDiagnosis, age: float, stuck_after: float) -> bool:
    cause = diagnosis.trouble.cause
    if cause is PodCause.STARTING or (cause is PodCause.UNKNOWN and not condition(workload, "PodsReady", "False")):
        return False
    return diagnosis.trouble.since is not None and age >= stuck_after


def _keeps_timing_out(workload: Workload, diagnosis: PodDiagnosis) -> bool:
    """Kueue never resets its count of timeouts, so a job that has since been ready may start a pod without blame."""
    unready = condition(workload, "PodsReady", "False")
    has_been_ready = not unready or unready.reason == "WaitForRecovery"
    is_replacing_a_pod = has_been_ready and diagnosis.trouble.cause is PodCause.STARTING
    return expected_pods(workload).timeouts >= TOO_MANY_TIMEOUTS and not is_replacing_a_pod


def _is_between_failed_admissions(job: AdmittedJob) -> bool:
    """Says whether Kueue is going to admit the Workload again, after an admission that ended with unready pods."""
    workload = job.workload
    if not workload.active or job.has_ended or is_delegated(workload, job.snapshot):
        return False
    evicted = condition(workload, "Evicted")
    if evicted and evicted.reason == "PodsReadyTimeout":
        return True
    # Reserving quota again clears the reason of the eviction, so the times have to show it.
    unready, ended = condition(workload, "PodsReady", "False"), evicted or condition(workload, "Admitted", "False")
    return bool(unready and unready.since and ended and ended.since and unready.since < ended.since - _TIME_TO_STOP)


def pod_warnings(snapshot: QueueSnapshot) -> Iterator[str]:
    gaps = Counter(gap for seen in snapshot.pods.values() for gap in seen.not_seen)
    for gap, count in gaps.most_common(3):
        yield f"for {count:,} admitted Workload(s), admitted-not-running could not see {gap.replace('its', 'their', 1)}"
