"""Stores of a million records. Each kind is filled once in a run, and every benchmark works on a copy of its own."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache

from tests.lab.postgres import Postgres
from tests.lab.product import environment
from tests.lab.releases import as_release, release_source
from tests.tools.bench.records import fill_with

RECORDS = int(os.environ.get("BENCH_RECORDS", 1_000_000))
DATABASES = ("SQLite", "PostgreSQL")
_EVICTED = 0.1
_FILL = f"import sys; from tests.tools.bench.records import fill_with; fill_with(sys.argv[1], {RECORDS}, {_EVICTED})"

_until_exit = ExitStack()
atexit.register(_until_exit.close)


@cache
def _postgres():
    return _until_exit.enter_context(Postgres(durable=True))


def _name(url):
    return url.rpartition("/")[2]


@contextmanager
def empty_store(database, template="template1"):
    if database == "SQLite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/history.db"
    else:
        url = _postgres().database(template)
        yield url
        _postgres().sql(f"DROP DATABASE {_name(url)} WITH (FORCE)")


@cache
def original(database, release):
    url = _until_exit.enter_context(empty_store(database)) if database == "SQLite" else _postgres().database()
    if release:
        with tempfile.TemporaryDirectory() as home:
            env = environment(home, as_release())
            subprocess.run([sys.executable, "-c", _FILL, url], cwd=release_source(), env=env, check=True)
    else:
        fill_with(url, RECORDS, _EVICTED)
    if database == "PostgreSQL":
        _postgres().sql("VACUUM", url)  # Autovacuum would otherwise do this during a measurement.
    return url


@contextmanager
def large_store(database, release=None):
    """Gives the URL of a store that this code, or that earlier release, has written."""
    source = original(database, release)
    with empty_store(database, _name(source)) as url:
        if database == "SQLite":
            shutil.copyfile(source, url)
        os.sync()
        yield url
