"""Writes records to stdout, as they are read."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from zoneinfo import ZoneInfo

from kueue_gc.console.formats import write_csv, write_json
from kueue_gc.console.terminal import open_console, say, show_rows
from kueue_gc.history.entries import CSV_COLUMNS, SCHEMA, csv_entry, entry
from kueue_gc.history.lives.life import Life, LifeOutcome
from kueue_gc.history.query import StoredLife
from kueue_gc.history.timeline import show_timeline
from kueue_gc.history.wording import amounts_text, length_text, moment_text, requests_text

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
    return f"{granted} ({evictions} eviction{'s' * (evictions > 1)})" if evictions else granted
