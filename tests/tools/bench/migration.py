"""A large store that 0.2.0 wrote is migrated, and one record with very many runs is changed."""

import csv
import hashlib
import json
import math
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kueue_gc.config.history import is_postgresql
from kueue_gc.history.lives import fold
from tests.history.simulated import Simulated, decode
from tests.history.stores import ledger, sql
from tests.history.test_lives import folded
from tests.lab.product import COMMAND, environment, run
from tests.lab.releases import as_release
from tests.tools.bench.large_stores import DATABASES, RECORDS, empty_store, large_store

_USAGE = (
    "usage",
    "--since",
    "2026-01-01",
    "--until",
    "2027-06-01",
    "--by",
    "month,localQueue,label:team",
    "-o",
    "json",
)
_RELEASED_COLUMNS = 21


def from_format_1(figures):
    """migrating a million records ($BENCH_RECORDS) that 0.2.0 wrote, on SQLite and on PostgreSQL; one run"""
    for name in DATABASES:
        with large_store(name, "0.2.0") as url:
            _migrate(figures, name, url)


def _migrate(figures, name, url):
    old = as_release()
    assert sql(url, "SELECT version_num FROM kueue_gc_format") == [("1",)]
    records, hours, size = _records(url, old), _hours(url, old), _bytes(url)
    sizes, started = [size], time.monotonic()
    with ThreadPoolExecutor() as pool, ledger(url) as store:
        migration = pool.submit(store.identity)
        while not migration.done():
            sizes.append(_bytes(url))
            time.sleep(0.2)
        migration.result()
        seconds = time.monotonic() - started
    figures.show(f"{name}: the migration of {size / 1e6:,.0f} MB", [seconds], "s")
    figures.show("  the most extra disk", [(max(*sizes, _bytes(url)) - size) / 1e6], "MB")
    figures.show("  the extra disk afterwards", [(_bytes(url) - size) / 1e6], "MB")
    after = _hours(url, {})
    wrong = sum(not math.isclose(hours.get(key, 0), after.get(key, 0), rel_tol=1e-8) for key in hours | after)
    figures.target(f"{name}: the hours, of {len(hours)}, that changed", wrong, at_most=0)
    figures.target(f"{name}: whether any record changed", int(_records(url, {}) != records), at_most=0)


def _bytes(url):
    """This includes the write-ahead log, which is where most of the extra room goes."""
    if is_postgresql(url):
        return int(sql(url, "SELECT pg_database_size(current_database()) + sum(size) FROM pg_ls_waldir()")[0][0])
    return sum(each.stat().st_size for each in Path(url).parent.iterdir())


def _hours(url, env):
    rows = run(*_USAGE, env=env | {"KUEUE_GC_HISTORY__URL": url}, timeout=1800).json["rows"]
    return {(json.dumps(row["key"]), resource): hours for row in rows for resource, hours in row["hours"].items()}


def _records(url, env):
    """Gives the records' released CSV columns as a digest that does not depend on their order."""
    count = digest = 0
    with tempfile.TemporaryDirectory() as home:
        env = environment(home, env | {"KUEUE_GC_HISTORY__URL": url})
        with subprocess.Popen([COMMAND, "history", "-o", "csv"], env=env, stdout=subprocess.PIPE, text=True) as child:
            for row in csv.reader(child.stdout):
                count += 1
                digest += int.from_bytes(hashlib.sha256(repr(row[:_RELEASED_COLUMNS]).encode()).digest())
    assert (child.returncode, count) == (0, RECORDS + 1)
    return digest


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
        store.save([folded(workload)])
        medians = []
        for _ in rounds:
            workload.versions.clear()
            for _ in range(20):
                workload.admit(5).evict(60)
            times = []
            for at, obj in workload.versions:
                started = time.perf_counter()
                loaded = store.load([workload.uid], every_run=False)
                store.save([fold.with_version(loaded[workload.uid], decode(obj), at, True)], loaded)
                times.append(1000 * (time.perf_counter() - started))
            medians.append(sorted(times)[len(times) // 2])
    return medians
