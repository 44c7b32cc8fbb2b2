"""Builds and writes the part of `explain` that says why an admitted job is not running."""

from typing import Any

from rich.console import Console

from kueue_gc.console.terminal import say
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_age, format_time
from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.advice import HasRight
from kueue_gc.diagnosis.rules.pod_advice import pod_next_step
from kueue_gc.diagnosis.rules.pod_diagnosis import AdmittedJob, expected_pods
from kueue_gc.diagnosis.rules.queues import QueueSnapshot


def pods_evidence(
    workload: Workload, snapshot: QueueSnapshot, now: float, has_right: HasRight
) -> dict[str, Any] | None:
    seen = snapshot.pods[workload.uid]
    # A tenant may read neither pods nor AdmissionChecks, and must still be told that their job is not ready.
    pods_were_refused = seen.pods is None and not snapshot.from_dump
    diagnosis = AdmittedJob(workload, snapshot, now).diagnose(seen, may_be_elsewhere=not pods_were_refused)
    if not diagnosis:
        return None
    trouble = diagnosis.trouble
    return {
        "cause": trouble.cause.value,
        "message": trouble.message,
        "since": format_time(trouble.since),
        "seconds": None if trouble.since is None else int(max(now - trouble.since, 0)),
        "ready": diagnosis.ready,
        "wanted": diagnosis.wanted,
        "timeouts": expected_pods(workload).timeouts,
        "advice": pod_next_step(workload, trouble, has_right),
        "not_seen": list(seen.not_seen),
    }


def write_pods(console: Console, key: str, pods: dict[str, Any]) -> None:
    state = "may not be running" if pods["ready"] is None else f"has {pods['ready']:,} of {pods['wanted']:,} pods ready"
    age = "" if pods["seconds"] is None else f", for {format_age(pods['seconds'])}"
    say(console, f"{key} is admitted, and {state} ({pods['cause']}{age}): {pods['message']}.", "bold")
    if pods["timeouts"]:
        say(console, f"Kueue has evicted it {pods['timeouts']:,} time(s) because its pods were not ready in time.")
    write_next_step(console, pods)


def write_next_step(console: Console, evidence: dict[str, Any]) -> None:
    # The terminal does the wrapping, so that the command can be copied in one piece.
    console.print(printable(f"Next step: {evidence['advice']}"), style="cyan", soft_wrap=True)
    for gap in evidence["not_seen"]:
        say(console, f"Could not see: {gap}", "yellow")
    say(console)
