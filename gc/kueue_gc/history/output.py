"""Writes records to stdout as they are read: as a list, as JSON or CSV, or as the timeline of one job."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rich.console import Console

from kueue_gc.console.formats import write_csv, write_json
from kueue_gc.console.terminal import open_console, say, show_rows
from kueue_gc.core.words import plural
from kueue_gc.history.entries import CSV_COLUMNS, SCHEMA, csv_entry, entry
from kueue_gc.history.query import StoredRecord
from kueue_gc.history.records.labels import label_periods
from kueue_gc.history.records.record import ON_HOLD, PREEMPTED, Record, RecordOutcome, RemovedBy, Run, Stop, is_eviction
from kueue_gc.history.wording import amounts_text, length_text, moment_text, requests_text

_STYLES = {RecordOutcome.SUCCEEDED: "bold green", RecordOutcome.FAILED: "bold red"}
_WORTH_TELLING = 60  # A delay of fewer seconds is normal, and the timeline leaves it out.
_WHY_PREEMPTED = {
    "InClusterQueue": "for priority within its queue",
    "InCohortReclamation": "to reclaim lent quota",
    "InCohortReclaimWhileBorrowing": "for priority, as it ran on lent quota",
    "InCohortFairSharing": "to reclaim lent quota, for fair sharing",
}


class Step(NamedTuple):
    at: float
    what: str
    detail: str


def show_timeline(console: Console, cluster: str, record: Record, now: float, zone: ZoneInfo) -> None:
    owner = f" ({record.owner})" if record.owner else ""
    say(console, f"{record.key}{owner}: {record.outcome.value}", _STYLES.get(record.outcome, "bold"))
    say(console, _summary(record, now))
    facts = {"cluster": cluster, "priority": record.priority, "image": ", ".join(record.images)}
    said = [f"{name} {value}" for name, value in facts.items() if value]
    if said := said + [f"{key}={value}" for key, value in sorted(record.labels.items())]:
        say(console, ", ".join(said), "dim")
    say(console)
    every = steps(record, now)
    rows = [(moment_text(step.at, zone), step.what) for step in every]
    show_rows(console, (f"TIME ({zone.key})", "EVENT", "DETAIL"), lambda: rows, (step.detail for step in every))


def _summary(record: Record, now: float) -> str:
    about = "about " if any(run.estimated for run in record.runs) else ""
    verb = "held quota for" if _owner_ended_early(record, now) else "ran"
    ran = f"{verb} {about}{length_text(record.run_seconds(now))}" if record.runs else "was not seen to run"
    if record.outcome in (RecordOutcome.WAITING, RecordOutcome.STOPPED) and not record.runs:
        ran = "has not run yet"
    line = f"It waited {about}{length_text(record.queued_seconds(now))} and {ran}"
    sentences = [f"{line}, in {len(record.runs)} runs." if len(record.runs) > 1 else f"{line}."]
    unready = sum(run.unready_seconds(record.known_until(now)) or 0 for run in record.runs)
    if unready >= _WORTH_TELLING:
        sentences.append(f"Its pods were not ready for {length_text(unready)} of that.")
    if stopped := record.stopped_seconds(now):
        sentences.append(f"It was stopped for {length_text(stopped)}.")
    if record.interruptions:
        sentences.append(f"Evictions: {', '.join(f'{count} {why}' for why, count in record.interruptions.items())}.")
    if record.check_retries:
        sentences.append(f"Retries of admission checks: {record.check_retries}.")
    return " ".join(sentences)


def steps(record: Record, now: float) -> list[Step]:
    first_queue = (record.runs[0].local_queue if record.runs else None) or record.local_queue
    queue = f"in LocalQueue {first_queue}" if first_queue else "with no queue"
    told = [
        Step(record.created_at, "created", f"{queue}, asking for {requests_text(record)}" if record.requests else queue)
    ]
    previous = None
    for run in record.runs:
        told += _wait_steps(record, previous, run.stops or ())
        told += _admission_steps(record, previous, run)
        previous = run
    told += _wait_steps(record, previous, record.stops or ())
    if ended_at := _owner_ended_early(record, now):
        outcome = record.state.owner_outcome
        detail = f"its {record.owner_kind} {outcome}, but the Workload was not finished and kept its quota"
        told.insert(sum(step.at <= ended_at for step in told), Step(ended_at, "job ended", detail))
    told.append(_last_step(record, record.known_until(now)))
    if record.removed_at is not None:
        told.append(Step(record.removed_at, "deleted", _remover(record)))
    for change in _label_steps(record):
        told.insert(sum(step.at <= change.at for step in told), change)
    return told


def _label_steps(record: Record) -> Iterator[Step]:
    for earlier, later in pairwise(label_periods(record)):
        values = (
            (key, earlier.labels.get(key), later.labels.get(key)) for key in sorted(earlier.labels | later.labels)
        )
        if changes := [f"{key} from {old or 'none'} to {new or 'none'}" for key, old, new in values if old != new]:
            yield Step(earlier.until, "relabelled", ", ".join(changes))


def _owner_ended_early(record: Record, now: float) -> float | None:
    """Gives the time at which the owner ended, if the Workload held its quota long after that."""
    ended_at, is_done = (
        record.state.owner_ended_at,
        record.state.owner_outcome in (RecordOutcome.SUCCEEDED, RecordOutcome.FAILED),
    )
    if not (is_done and ended_at and record.runs):
        return None
    return ended_at if (record.runs[-1].ended_at or record.known_until(now)) - ended_at >= _WORTH_TELLING else None


def _admission_steps(record: Record, previous: Run | None, run: Run) -> Iterator[Step]:
    if run.unseen:
        took = length_text(run.seconds(run.admitted_at))
        yield Step(run.admitted_at, "ran unseen", f"for {took} by Kueue's count; when, and on what, is estimated")
        return
    parts = []
    if not (previous and previous.unseen):
        waiting_since = (previous and previous.ended_at) or record.created_at
        waited = f"after waiting {length_text(max(0, run.admitted_at - waiting_since - (run.stopped_seconds or 0)))}"
        reserved = run.admitted_at - (run.reserved_at or run.admitted_at)
        parts.append(waited + (f" ({length_text(reserved)} with quota reserved)" if reserved >= _WORTH_TELLING else ""))
    if previous and previous.local_queue and run.local_queue != previous.local_queue:
        parts.append(f"now from LocalQueue {run.local_queue}")
    parts.append(f"to {run.cluster_queue or 'a ClusterQueue'}")
    if run.delegated_to:
        parts.append(f"on worker {run.delegated_to}")
    granted = f"{', '.join(parts)}: {amounts_text(run.usage, record.byte_resources)}"
    yield Step(run.admitted_at, "admitted", granted + (" (estimated)" if run.estimated else ""))
    for shrink in run.shrinks:
        if run.ended_at is None or shrink.at < run.ended_at:
            yield Step(shrink.at, "shrank", f"to {amounts_text(shrink.usage, record.byte_resources)}")


def _wait_steps(record: Record, run: Run | None, stops: Sequence[Stop]) -> Iterator[Step]:
    """Tells how a run ended, and then each stop before the next run. A stop that ended the run is told only once."""
    ending_stop = stops[0] if run and stops and _was_stopped(run) and not run.unseen else None
    if run and not run.unseen and not _lasted_to_the_end(run, record):
        yield _end_of_run(record, run, ending_stop.why if ending_stop else None)
    for stop in stops:
        if stop is not ending_stop:
            yield Step(stop.since, "stopped", stop.why or "")
        if stop.until is not None:
            yield Step(stop.until, "resumed", f"after being stopped for {length_text(stop.seconds(stop.until))}")


def _was_stopped(run: Run) -> bool:
    return (run.ended_by or "").startswith((ON_HOLD, "Deactivated"))


def _lasted_to_the_end(run: Run, record: Record) -> bool:
    if run.ended_at is None:
        return True
    is_last = run is record.runs[-1] and record.ended_at is not None and run.ended_at >= record.ended_at
    return is_last and not (run.unseen or is_eviction(run.ended_by))


def _end_of_run(record: Record, run: Run, why_stopped: str | None) -> Step:
    at = max(run.admitted_at, min(filter(None, (run.evicted_at, run.ended_at))))
    took = f"after running {'about ' * run.estimated}{length_text(at - run.admitted_at)}"
    if run.ended_by == PREEMPTED:
        by = run.preempted_by or (run.preemptor_uid and f"the Workload with UID {run.preemptor_uid}")
        why = _WHY_PREEMPTED.get(run.preemption_reason or "", run.preemption_reason)
        return Step(at, "preempted", ", ".join(filter(None, (took, by and f"by {by}", why))))
    if run.ended_by == ON_HOLD:
        what = "scaled down" if record.owner_kind in ("StatefulSet", "LeaderWorkerSet") else "stopped"
        return Step(at, what, _with(took, why_stopped or "it was put on hold"))
    if why_stopped:
        return Step(at, "stopped", _with(took, why_stopped))
    what = "evicted" if is_eviction(run.ended_by) else "stopped"
    return Step(at, what, _with(took, run.ended_by or "nobody saw why"))


def _last_step(record: Record, until: float) -> Step:
    if record.outcome is RecordOutcome.UNKNOWN:
        return Step(until, "last seen", _with("how it ended is not known", record.message))
    run, stop = record.runs[-1] if record.runs else None, record.current_stop
    if run and _lasted_to_the_end(run, record):
        doing, seconds = "holding quota" if _owner_ended_early(record, until) else "running", until - run.admitted_at
    elif stop:
        doing, seconds = "being stopped for", until - stop.since
    elif run and record.ended_at is not None and run.ended_at == record.ended_at:
        return Step(until, record.outcome.value, _with("before its quota was taken back", record.message))
    else:
        waiting_since = (run and run.ended_at) or record.created_at
        doing, seconds = "waiting", until - waiting_since - sum(each.seconds(until) for each in record.stops or ())
    took = length_text(max(0, seconds))
    if record.ended_at is not None:
        return Step(until, record.outcome.value, _with(f"after {doing} {took}", record.message))
    what = doing if doing == "holding quota" else record.outcome.value
    return Step(until, what, _with(f"for {took} so far", record.message))


def _remover(record: Record) -> str:
    if record.removed_by is not RemovedBy.KUEUE_GC:
        return "not by kueue-gc"
    doubt = " (probably, as the answer to its delete was lost)" if record.removed_by_certain is False else ""
    return _with("by kueue-gc", record.reason) + doubt


def _with(text: str, more: str | None) -> str:
    return f"{text}: {more}" if more else text


_TABLE_ROWS, _TIMELINES = 50, 10  # This many records are shown without --limit.


def write_records(records: Iterator[StoredRecord], output: str, limit: int | None, named: bool, zone: ZoneInfo) -> None:
    if output == "json":
        write_json({"schema": SCHEMA}, (entry(*each) for each in islice(records, limit)), sys.stdout.buffer)
    elif output == "csv":
        write_csv(CSV_COLUMNS, (csv_entry(*each) for each in islice(records, limit)), sys.stdout)
    else:
        shown = list(islice(records, limit or (_TIMELINES if named else _TABLE_ROWS)))
        (show_timelines if named else _show_list)(shown, zone)
        if not limit and next(records, None):
            say(open_console())
            say(open_console(), f"These are the newest {len(shown)}. For more, use --limit, or -o csv.", "dim")


def show_timelines(records: Iterable[StoredRecord], zone: ZoneInfo) -> None:
    console = open_console()
    for place, record in enumerate(records):
        if place:
            say(console)
        show_timeline(console, *record, zone)


def _show_list(records: list[StoredRecord], zone: ZoneInfo) -> None:
    console = open_console()
    if not records:
        say(console, "No record matches.")
        return
    several = len({each.cluster for each in records}) > 1
    created = f"CREATED ({zone.key})"
    titles = ["WORKLOAD", *["CLUSTER"] * several, "QUEUE", created, "OUTCOME", "WAITED", "RAN", "RESOURCES"]
    rows = [
        [
            record.key,
            *[cluster] * several,
            record.local_queue or "-",
            moment_text(record.created_at, zone),
            record.outcome.value,
            length_text(record.queued_seconds(now)),
            ran_text(record, now),
        ]
        for cluster, record, now in records
    ]
    show_rows(console, titles, lambda: rows, (resources_text(each.record) for each in records))


def ran_text(record: Record, now: float) -> str:
    return (
        "~" * any(run.estimated for run in record.runs) + length_text(record.run_seconds(now)) if record.runs else "-"
    )


def resources_text(record: Record) -> str:
    """Words what a job was last granted or, while it waits, what it asks for."""
    evictions = sum(record.interruptions.values())
    if record.outcome is RecordOutcome.WAITING and record.requests:
        granted = f"asks for {requests_text(record)}"
    else:
        granted = amounts_text(record.runs[-1].usage, record.byte_resources) if record.runs else "-"
    return f"{granted} ({evictions} {plural(evictions, 'eviction')})" if evictions else granted
