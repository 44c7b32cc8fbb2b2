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
from kueue_gc.history.lives.labels import label_periods
from kueue_gc.history.lives.life import ON_HOLD, PREEMPTED, Life, LifeOutcome, RemovedBy, Run, Stop, is_eviction
from kueue_gc.history.query import StoredLife
from kueue_gc.history.wording import amounts_text, length_text, moment_text, requests_text

_STYLES = {LifeOutcome.SUCCEEDED: "bold green", LifeOutcome.FAILED: "bold red"}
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


def show_timeline(console: Console, cluster: str, life: Life, now: float, zone: ZoneInfo) -> None:
    owner = f" ({life.owner})" if life.owner else ""
    say(console, f"{life.key}{owner}: {life.outcome.value}", _STYLES.get(life.outcome, "bold"))
    say(console, _summary(life, now))
    facts = {"cluster": cluster, "priority": life.priority, "image": ", ".join(life.images)}
    said = [f"{name} {value}" for name, value in facts.items() if value]
    if said := said + [f"{key}={value}" for key, value in sorted(life.labels.items())]:
        say(console, ", ".join(said), "dim")
    say(console)
    every = steps(life, now)
    rows = [(moment_text(step.at, zone), step.what) for step in every]
    show_rows(console, (f"TIME ({zone.key})", "EVENT", "DETAIL"), lambda: rows, (step.detail for step in every))


def _summary(life: Life, now: float) -> str:
    about = "about " if any(run.estimated for run in life.runs) else ""
    verb = "held quota for" if _owner_ended_early(life, now) else "ran"
    ran = f"{verb} {about}{length_text(life.run_seconds(now))}" if life.runs else "was not seen to run"
    if life.outcome in (LifeOutcome.WAITING, LifeOutcome.STOPPED) and not life.runs:
        ran = "has not run yet"
    line = f"It waited {about}{length_text(life.queued_seconds(now))} and {ran}"
    sentences = [f"{line}, in {len(life.runs)} runs." if len(life.runs) > 1 else f"{line}."]
    unready = sum(run.unready_seconds(life.known_until(now)) or 0 for run in life.runs)
    if unready >= _WORTH_TELLING:
        sentences.append(f"Its pods were not ready for {length_text(unready)} of that.")
    if stopped := life.stopped_seconds(now):
        sentences.append(f"It was stopped for {length_text(stopped)}.")
    if life.interruptions:
        sentences.append(f"Evictions: {', '.join(f'{count} {why}' for why, count in life.interruptions.items())}.")
    if life.check_retries:
        sentences.append(f"Retries of admission checks: {life.check_retries}.")
    return " ".join(sentences)


def steps(life: Life, now: float) -> list[Step]:
    first_queue = (life.runs[0].local_queue if life.runs else None) or life.local_queue
    queue = f"in LocalQueue {first_queue}" if first_queue else "with no queue"
    told = [Step(life.created_at, "created", f"{queue}, asking for {requests_text(life)}" if life.requests else queue)]
    previous = None
    for run in life.runs:
        told += _wait_steps(life, previous, run.stops or ())
        told += _admission_steps(life, previous, run)
        previous = run
    told += _wait_steps(life, previous, life.stops or ())
    if ended_at := _owner_ended_early(life, now):
        detail = (
            f"its {life.owner_kind} {life.fold.owner_outcome}, but the Workload was not finished and kept its quota"
        )
        told.insert(sum(step.at <= ended_at for step in told), Step(ended_at, "job ended", detail))
    told.append(_last_step(life, life.known_until(now)))
    if life.removed_at is not None:
        told.append(Step(life.removed_at, "deleted", _remover(life)))
    for change in _label_steps(life):
        told.insert(sum(step.at <= change.at for step in told), change)
    return told


def _label_steps(life: Life) -> Iterator[Step]:
    for earlier, later in pairwise(label_periods(life)):
        values = (
            (key, earlier.labels.get(key), later.labels.get(key)) for key in sorted(earlier.labels | later.labels)
        )
        if changes := [f"{key} from {old or 'none'} to {new or 'none'}" for key, old, new in values if old != new]:
            yield Step(earlier.until, "relabelled", ", ".join(changes))


def _owner_ended_early(life: Life, now: float) -> float | None:
    """Gives the time at which the owner ended, if the Workload held its quota long after that."""
    ended_at, is_done = life.fold.owner_ended_at, life.fold.owner_outcome in (LifeOutcome.SUCCEEDED, LifeOutcome.FAILED)
    if not (is_done and ended_at and life.runs):
        return None
    return ended_at if (life.runs[-1].ended_at or life.known_until(now)) - ended_at >= _WORTH_TELLING else None


def _admission_steps(life: Life, previous: Run | None, run: Run) -> Iterator[Step]:
    if run.unseen:
        took = length_text(run.seconds(run.admitted_at))
        yield Step(run.admitted_at, "ran unseen", f"for {took} by Kueue's count; when, and on what, is estimated")
        return
    parts = []
    if not (previous and previous.unseen):
        waiting_since = (previous and previous.ended_at) or life.created_at
        waited = f"after waiting {length_text(max(0, run.admitted_at - waiting_since - (run.stopped_seconds or 0)))}"
        reserved = run.admitted_at - (run.reserved_at or run.admitted_at)
        parts.append(waited + (f" ({length_text(reserved)} with quota reserved)" if reserved >= _WORTH_TELLING else ""))
    if previous and previous.local_queue and run.local_queue != previous.local_queue:
        parts.append(f"now from LocalQueue {run.local_queue}")
    parts.append(f"to {run.cluster_queue or 'a ClusterQueue'}")
    if run.delegated_to:
        parts.append(f"on worker {run.delegated_to}")
    granted = f"{', '.join(parts)}: {amounts_text(run.usage, life.byte_resources)}"
    yield Step(run.admitted_at, "admitted", granted + (" (estimated)" if run.estimated else ""))
    for shrink in run.shrinks:
        if run.ended_at is None or shrink.at < run.ended_at:
            yield Step(shrink.at, "shrank", f"to {amounts_text(shrink.usage, life.byte_resources)}")


def _wait_steps(life: Life, run: Run | None, stops: Sequence[Stop]) -> Iterator[Step]:
    """Tells how a run ended, and then each stop before the next run. A stop that ended the run is told only once."""
    ending_stop = stops[0] if run and stops and _was_stopped(run) and not run.unseen else None
    if run and not run.unseen and not _lasted_to_the_end(run, life):
        yield _end_of_run(life, run, ending_stop.why if ending_stop else None)
    for stop in stops:
        if stop is not ending_stop:
            yield Step(stop.since, "stopped", stop.why or "")
        if stop.until is not None:
            yield Step(stop.until, "resumed", f"after being stopped for {length_text(stop.seconds(stop.until))}")


def _was_stopped(run: Run) -> bool:
    return (run.ended_by or "").startswith((ON_HOLD, "Deactivated"))


def _lasted_to_the_end(run: Run, life: Life) -> bool:
    if run.ended_at is None:
        return True
    is_last = run is life.runs[-1] and life.ended_at is not None and run.ended_at >= life.ended_at
    return is_last and not (run.unseen or is_eviction(run.ended_by))


def _end_of_run(life: Life, run: Run, why_stopped: str | None) -> Step:
    at = max(run.admitted_at, min(filter(None, (run.evicted_at, run.ended_at))))
    took = f"after running {'about ' * run.estimated}{length_text(at - run.admitted_at)}"
    if run.ended_by == PREEMPTED:
        by = run.preempted_by or (run.preemptor_uid and f"the Workload with UID {run.preemptor_uid}")
        why = _WHY_PREEMPTED.get(run.preemption_reason or "", run.preemption_reason)
        return Step(at, "preempted", ", ".join(filter(None, (took, by and f"by {by}", why))))
    if run.ended_by == ON_HOLD:
        what = "scaled down" if life.owner_kind in ("StatefulSet", "LeaderWorkerSet") else "stopped"
        return Step(at, what, _with(took, why_stopped or "it was put on hold"))
    if why_stopped:
        return Step(at, "stopped", _with(took, why_stopped))
    what = "evicted" if is_eviction(run.ended_by) else "stopped"
    return Step(at, what, _with(took, run.ended_by or "nobody saw why"))


def _last_step(life: Life, until: float) -> Step:
    if life.outcome is LifeOutcome.UNKNOWN:
        return Step(until, "last seen", _with("how it ended is not known", life.message))
    run, stop = life.runs[-1] if life.runs else None, life.current_stop
    if run and _lasted_to_the_end(run, life):
        doing, seconds = "holding quota" if _owner_ended_early(life, until) else "running", until - run.admitted_at
    elif stop:
        doing, seconds = "being stopped for", until - stop.since
    elif run and life.ended_at is not None and run.ended_at == life.ended_at:
        return Step(until, life.outcome.value, _with("before its quota was taken back", life.message))
    else:
        waiting_since = (run and run.ended_at) or life.created_at
        doing, seconds = "waiting", until - waiting_since - sum(each.seconds(until) for each in life.stops or ())
    took = length_text(max(0, seconds))
    if life.ended_at is not None:
        return Step(until, life.outcome.value, _with(f"after {doing} {took}", life.message))
    what = doing if doing == "holding quota" else life.outcome.value
    return Step(until, what, _with(f"for {took} so far", life.message))


def _remover(life: Life) -> str:
    if life.removed_by is not RemovedBy.KUEUE_GC:
        return "not by kueue-gc"
    doubt = " (probably, as the answer to its delete was lost)" if life.removed_by_certain is False else ""
    return _with("by kueue-gc", life.reason) + doubt


def _with(text: str, more: str | None) -> str:
    return f"{text}: {more}" if more else text


_TABLE_ROWS, _TIMELINES = 50, 10  # This many records are shown without --limit.


def write_records(records: Iterator[StoredLife], output: str, limit: int | None, named: bool, zone: ZoneInfo) -> None:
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


def show_timelines(records: Iterable[StoredLife], zone: ZoneInfo) -> None:
    console = open_console()
    for place, record in enumerate(records):
        if place:
            say(console)
        show_timeline(console, *record, zone)


def _show_list(records: list[StoredLife], zone: ZoneInfo) -> None:
    console = open_console()
    if not records:
        say(console, "No record matches.")
        return
    several = len({each.cluster for each in records}) > 1
    created = f"CREATED ({zone.key})"
    titles = ["WORKLOAD", *["CLUSTER"] * several, "QUEUE", created, "OUTCOME", "WAITED", "RAN", "RESOURCES"]
    rows = [
        [
            life.key,
            *[cluster] * several,
            life.local_queue or "-",
            moment_text(life.created_at, zone),
            life.outcome.value,
            length_text(life.queued_seconds(now)),
            ran_text(life, now),
        ]
        for cluster, life, now in records
    ]
    show_rows(console, titles, lambda: rows, (resources_text(each.life) for each in records))


def ran_text(life: Life, now: float) -> str:
    return "~" * any(run.estimated for run in life.runs) + length_text(life.run_seconds(now)) if life.runs else "-"


def resources_text(life: Life) -> str:
    """Words what a job was last granted or, while it waits, what it asks for."""
    evictions = sum(life.interruptions.values())
    if life.outcome is LifeOutcome.WAITING and life.requests:
        granted = f"asks for {requests_text(life)}"
    else:
        granted = amounts_text(life.runs[-1].usage, life.byte_resources) if life.runs else "-"
    return f"{granted} ({evictions} {plural(evictions, 'eviction')})" if evictions else granted
