"""Stores of a million records. The last release fills one of each kind, and a copy of it is migrated.

Both happen once in a run, and all benchmarks share the results. So a benchmark must leave them as it found them.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kueue_gc.config.history import is_postgresql
from tests.history.stores import ledger, sql
from tests.lab.postgres import Postgres
from tests.lab.product import environment
from tests.lab.releases import as_release, release_source

RECORDS = int(os.environ.get("BENCH_RECORDS", 1_000_000))
DATABASES = ("SQLite", "PostgreSQL")
# The release saves 500 records as its recorder would, of which a tenth ran twice, and multiplies them by SQL.
_FILL = "import sys; from tests.tools.bench.records import fill_with; fill_with(sys.argv[1], int(sys.argv[2]), 0.1)"

_until_exit = ExitStack()
atexit.register(_until_exit.close)


class Migrated(NamedTuple):
    url: str
    seconds: float
    most_extra_bytes: int


@contextmanager
def large_store(database, release=None):
    """Gives the URL of the store as the last release wrote it, or else as this code has migrated it."""
    yield _released(database) if release else migrated(database).url


@contextmanager
def empty_store(database, template="template1"):
    if database == "SQLite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/history.db"
    else:
        url = _postgres().database(template)
        yield url
        _postgres().sql(f"DROP DATABASE {_name(url)} WITH (FORCE)")


def fill_with(url, size):
    """Makes a store of the last release's format, which the next writer migrates."""
    with tempfile.TemporaryDirectory() as home:
        env = environment(home, as_release())
        subprocess.run([sys.executable, "-c", _FILL, url, str(size)], cwd=release_source(), env=env, check=True)


@cache
def migrated(database):
    source = _released(database)
    url = _lasting_store(database, _name(source))
    if database == "SQLite":
        shutil.copyfile(source, url)
    os.sync()
    sizes, started = [_bytes_with_the_log(url)], time.monotonic()
    with ThreadPoolExecutor() as pool, ledger(url) as store:
        migration = pool.submit(store.identity)
        while wait([migration], timeout=0.5).not_done:
            sizes.append(_bytes_with_the_log(url))
        migration.result()
        seconds = time.monotonic() - started
        sizes.append(_bytes_with_the_log(url))
    _settle(url)
    return Migrated(url, seconds, max(sizes) - sizes[0])


@cache
def _released(database):
    url = _lasting_store(database)
    fill_with(url, RECORDS)
    _settle(url)
    return url


def _lasting_store(database, template="template1"):
    return _until_exit.enter_context(empty_store(database)) if database == "SQLite" else _postgres().database(template)


def _settle(url):
    """Autovacuum and the disk would otherwise do this during a measurement."""
    if is_postgresql(url):
        _postgres().sql("VACUUM", url)
    os.sync()


def _bytes_with_the_log(url):
    if is_postgresql(url):
        return int(sql(url, "SELECT pg_database_size(current_database()) + sum(size) FROM pg_ls_waldir()")[0][0])
    return sum(each.stat().st_size for each in Path(url).parent.iterdir())


@cache
def _postgres():
    return _until_exit.enter_context(Postgres(durable=True))


def _name(url):
    return url.rpartition("/")[2]
