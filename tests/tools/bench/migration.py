"""A large store that the last release wrote is migrated, and one record with very many runs is changed."""

import math
import time

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.durations import format_time
from kueue_gc.history.records import apply
from tests.history.records.test_apply import applied
from tests.history.simulated import Simulated, decode
from tests.history.stores import DAY, START, as_much_as, connect, ledger, sql
from tests.lab.product import run
from tests.lab.releases import LAST_RELEASE, as_release
from tests.tools.bench.large_stores import DATABASES, RECORDS, empty_store, large_store, migrated

_USAGE = ("usage", "--since", "2026-01", "--until", "2027-06", "--by", "month,localQueue,label:team,flavor")
_HOURS = ("hours", "estimated_hours", "evicted_hours", "unready_hours", "reserved_hours")
_COUNTS = ("workloads", "evictions", "wait_p50_seconds", "wait_p95_seconds")
_SAMPLE = ("history", "--until", format_time(START + 200 * DAY), "--limit", "5000")


def from_the_last_release(figures):
    """migrating a million records ($BENCH_RECORDS) that the last release wrote, on both databases; one run"""
    for name in DATABASES:
        with large_store(name, LAST_RELEASE) as old:
            _compare(figures, name, old, migrated(name))


def _compare(figures, name, old, new):
    figures.show(f"{name}: the migration", [new.seconds], "s")
    figures.show("  the most extra disk, with the write-ahead log", [new.most_extra_bytes / 1e6], "MB")
    before, after = _figures(old, as_release()), _figures(new.url, {})
    assert before
    wrong = sum(not math.isclose(before.get(key, 0), after.get(key, 0), rel_tol=1e-8) for key in before | after)
    figures.target(f"{name}: the figures of usage, of {len(before):,}, that changed", wrong, at_most=0)

    # Printing every record would take minutes, so all their rows are compared, and a sample is printed.
    assert sql(new.url, "SELECT count(*) FROM workloads") == [(RECORDS,)]
    changed = sum(_digest(old, table) != _digest(new.url, table) for table in ("workloads", "runs"))
    figures.target(f"{name}: the tables of records in which a row changed", changed, at_most=0)
    then, now = _ask(old, as_release(), *_SAMPLE)["workloads"], _ask(new.url, {}, *_SAMPLE)["workloads"]
    assert then
    wrong = sum(as_much_as(one, other) != one for one, other in zip(then, now, strict=True))
    figures.target(f"{name}: the printed records, of {len(then):,}, that changed", wrong, at_most=0)


def _ask(url, env, *args):
    return run(*args, "-o", "json", env=env | {"KUEUE_GC_HISTORY__URL": url}, timeout=600).json


def _figures(url, env):
    found = {}
    for row in _ask(url, env, *_USAGE)["rows"]:
        key = tuple(row["key"].values())
        found |= {(key, name, resource): hours for name in _HOURS for resource, hours in (row[name] or {}).items()}
        found |= {(key, name): row[name] for name in _COUNTS if row[name]}
    return found


def _digest(url, table):
    if is_postgresql(url):
        return sql(url, f"SELECT sum(hashtextextended({table}::text, 0)) FROM {table}")
    with connect(url) as connection:
        return sum(map(hash, connection.execute(f"SELECT * FROM {table}")))


def many_runs(figures):
    """recording one change of a Workload that has had 14 runs, and of one that has had 4,004"""
    for name in DATABASES:
        with empty_store(name) as url:
            few, many = (
                figures.show(f"{name}: a change at {count:,} runs", _changes(url, count, figures.runs), "ms", 1)
                for count in (14, 4004)
            )
            figures.target(f"{name}: the cost at 4,004 runs against that at 14", many / few, at_most=1.5)


def _changes(url, count, rounds):
    workload = Simulated(f"runs-{count}")
    for _ in range(count):
        workload.admit(5).evict(60)
    with ledger(url) as store:
        store.save([applied(workload)])
        medians = []
        for _ in rounds:
            workload.versions.clear()
            for _ in range(20):
                workload.admit(5).evict(60)
            times = []
            for at, obj in workload.versions:
                started = time.perf_counter()
                loaded = store.load([workload.uid], every_run=False)
                store.save([apply.with_version(loaded[workload.uid], decode(obj), at, True)], loaded)
                times.append(1000 * (time.perf_counter() - started))
            medians.append(sorted(times)[len(times) // 2])
    return medians
