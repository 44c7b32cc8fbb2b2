"""The history store at size, on both databases."""

import json
import tempfile
import time
from pathlib import Path

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.durations import format_time
from tests.history.stores import DAY, START, ledger, sql
from tests.lab.product import COMMAND, run
from tests.tools.bench.large_stores import DATABASES, RECORDS, empty_store, large_store
from tests.tools.bench.records import DAYS, SEEDS, fill_with, made_up
from tests.tools.bench.size import measure

_MONTH = ("--since", format_time(START + 200 * DAY), "--until", format_time(START + 231 * DAY))


def at_a_million(figures):
    """the history store with a million records ($BENCH_RECORDS) over 400 days, on SQLite and on PostgreSQL"""
    assert RECORDS >= 20 * SEEDS, f"BENCH_RECORDS must be at least {20 * SEEDS}"
    for name in DATABASES:
        with empty_store(name) as small, large_store(name) as large:
            _one_database(figures, name, small, large)


def _one_database(figures, name, small, large):
    fill_with(small, RECORDS // 10)
    figures.target(f"{name}: the bytes of a record with one run", _bytes(small) / (RECORDS // 10), at_most=1500)
    assert sql(large, "SELECT count(*) FROM workloads") == [(RECORDS,)]
    figures.show(f"{name}: {RECORDS:,} records on disk", [_bytes(large) / 1e6], "MB")
    _reads(figures, name, large)
    # By turns, so that the disk's moods meet both alike.
    pairs = [[_write(url, seed=number + 1) for url in (small, large)] for number in figures.runs]
    few, many = (
        figures.show(f"{name}: committing one record among {size:,}", each, "ms", 2)
        for size, each in zip((RECORDS // 10, RECORDS), zip(*pairs, strict=True), strict=True)
    )
    figures.target(f"{name}: the cost of a write at ten times the records", many / few, at_most=1.5)


def _bytes(url):
    if is_postgresql(url):
        return sql(url, "SELECT pg_total_relation_size('workloads') + pg_total_relation_size('runs')")[0][0]
    return Path(url).stat().st_size


def _reads(figures, name, url):
    ((job,),) = sql(url, f"SELECT namespace || '/' || owner_name FROM workloads WHERE id = {RECORDS // 2}")
    config = {"clusterName": "prod", "history": {"url": url}}
    assert run("history", job, "-o", "json", config=config).json["workloads"]
    counted = sum(row["workloads"] for row in run("usage", *_MONTH, "-o", "json", config=config).json["rows"])
    assert counted >= RECORDS * 30 / DAYS, counted
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(config, file)
        file.flush()
        for what, args, most_seconds in (
            ("one job's history", ("history", job), 1),
            ("a month's usage", ("usage", *_MONTH), 5),
            ("a month's usage by day, team and flavor", ("usage", *_MONTH, "--by", "day,label:team,flavor"), 5),
            ("a month's usage as a page", ("usage", *_MONTH, "-o", "html"), 5),
            ("the newest records", ("history",), None),
        ):
            peaks, _, seconds, _ = zip(
                *(measure(COMMAND, *args, "--config", file.name) for _ in figures.runs), strict=True
            )
            took, peak = figures.show(f"{name}: {what}", seconds, "s", 2), figures.show("  peak", peaks, "MB")
            if most_seconds:
                figures.target(f"{name}: the seconds of {what}", took, at_most=most_seconds)
                figures.target(f"{name}: the MB of {what}", peak, at_most=200)


def _write(url, seed):
    """The median milliseconds of saving one new record."""
    times = []
    with ledger(url) as store:
        for life in made_up(201, 24, seed):
            started = time.perf_counter()
            store.save([life])
            times.append(time.perf_counter() - started)
    return 1000 * sorted(times)[len(times) // 2]
