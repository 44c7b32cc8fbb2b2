"""The history store at size, on both databases."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.durations import format_time
from tests.history.stores import DAY, START, connect, ledger, sql
from tests.lab.product import COMMAND, environment, run
from tests.lab.releases import LAST_RELEASE, as_release
from tests.tools.bench.large_stores import DATABASES, RECORDS, empty_store, large_store
from tests.tools.bench.records import DAYS, made_up
from tests.tools.bench.size import measure

_MONTH = ("--since", format_time(START + 200 * DAY), "--until", format_time(START + 231 * DAY))
_MATCHING_NOTHING = (("-l", "team=nobody"), ("--queue", "none"))
_PATIENCE = 12  # The last release is stopped once it has taken this many times as long.


def at_a_million(figures):
    """the history store with a million records ($BENCH_RECORDS) over 400 days, on SQLite and on PostgreSQL"""
    for name in DATABASES:
        with large_store(name, LAST_RELEASE) as old, large_store(name) as large:
            _size(figures, name, old, large)
            _filters(figures, name, old, large)
            _reads(figures, name, large)
            _writes(figures, name, large)


def _size(figures, name, old, large):
    before = figures.show(f"{name}: a record on disk at {LAST_RELEASE}", [_bytes(old) / RECORDS], "B")
    now = figures.show(f"{name}: a record on disk", [_bytes(large) / RECORDS], "B")
    figures.target(f"{name}: the size against that at {LAST_RELEASE}", now / before, at_most=1.3)


def _bytes(url):
    if is_postgresql(url):
        tables = "pg_tables WHERE schemaname = current_schema()"
        return int(sql(url, f"SELECT sum(pg_total_relation_size(tablename::text)) FROM {tables}")[0][0])
    return Path(url).stat().st_size


def _filters(figures, name, old, large):
    for flags in _MATCHING_NOTHING:
        what = f"{name}: history {' '.join(flags)}"
        # The first search may read the whole table from disk, and then times the disk.
        figures.show(f"{what}, the first time", [_seconds_to_find_nothing(large, {}, flags)], "s", 2)
        now = figures.show(what, [_seconds_to_find_nothing(large, {}, flags) for _ in figures.runs], "s", 2)
        try:
            before = _seconds_to_find_nothing(old, as_release(), flags, _PATIENCE * now)
            figures.show(f"  at {LAST_RELEASE}", [before], "s", 2)
        except subprocess.TimeoutExpired:
            before = figures.show(f"  at {LAST_RELEASE}, stopped unfinished after", [_PATIENCE * now], "s", 2)
        figures.target(f"{what}: its speed against that at {LAST_RELEASE}", before / now, at_least=10)


def _seconds_to_find_nothing(url, env, flags, timeout=None):
    with tempfile.TemporaryDirectory() as home:
        env, started = environment(home, env | {"KUEUE_GC_HISTORY__URL": url}), time.monotonic()
        output = subprocess.check_output([COMMAND, "history", "-o", "json", *flags], env=env, timeout=timeout)
        seconds = time.monotonic() - started
    assert json.loads(output)["workloads"] == []
    return seconds


def _writes(figures, name, large):
    with empty_store(name) as small:
        # By turns, so that the disk's moods meet both alike.
        pairs = [[_write(url, seed=number + 1) for url in (small, large)] for number in figures.runs]
    with connect(large) as connection:  # Other benchmarks share this store.
        if not is_postgresql(large):
            connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"DELETE FROM workloads WHERE id > {RECORDS}")
    few, many = (
        figures.show(f"{name}: committing one record to {where}", each, "ms", 2)
        for where, each in zip(("a new store", f"{RECORDS:,}"), zip(*pairs, strict=True), strict=True)
    )
    figures.target(f"{name}: the cost of a write to the large store against the new", many / few, at_most=1.5)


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
            ("a month's records as CSV", ("history", *_MONTH, "-o", "csv"), None),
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
        for record in made_up(201, 24, seed):
            started = time.perf_counter()
            store.save([record])
            times.append(time.perf_counter() - started)
    return 1000 * sorted(times)[len(times) // 2]
