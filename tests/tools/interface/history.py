"""Records `history`, `usage` and the documented tables, from a store that 0.2.0 saved, in both databases."""

import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from tests.lab import objects
from tests.lab.control_plane import Lab
from tests.lab.postgres import Postgres
from tests.lab.product import run
from tests.tools.interface.facts import DATA, columns, fields, only, values

_SAVED = DATA / "stores" / "format-1"
_PERIOD = ("--since", "2026-03-02", "--until", "2026-03-04")
_EVERY_KEY = "cluster,namespace,localQueue,clusterQueue,flavor,day,month,label:team"
_FILTERS = ("-n", "vis*", "--queue", "gpu", "--cluster", "prod", "--outcome", "succeeded", "-l", "team=vision")
_CALLS = {
    "history": ("history", "-o", "json"),
    "one job's history": ("history", "vision/train", "-o", "json"),
    "a filtered history": ("history", *_FILTERS, *_PERIOD, "--limit", "1", "-o", "json"),
    "history's CSV": ("history", "-o", "csv"),
    "history of what is not there": ("history", "vision/nothing"),
    "usage": ("usage", *_PERIOD, "-o", "json"),
    "usage by every key": ("usage", *_PERIOD, "--by", _EVERY_KEY, "-o", "json"),
    "usage's CSV": ("usage", *_PERIOD, "-o", "csv"),
    "usage's CSV by every key": ("usage", *_PERIOD, "--by", _EVERY_KEY, "-o", "csv"),
    "usage's page": ("usage", *_PERIOD, "--resource", "memory", "-o", "html"),
    "usage by an unknown key": ("usage", "--by", "colour"),
}
_DOCUMENTED = {
    "allocations": "cluster namespace name uid local_queue cluster_queue labels run resource flavor amount estimated "
    "started_at ended_at",
    "workloads": "id uid cluster namespace name owner_kind owner_name local_queue cluster_queue priority created_at "
    "ended_at outcome message removed_at removed_by reason labels evictions requests images",
    "runs": "workload_id number admitted_at ended_at ended_by preemptor_uid cluster_queue estimated",
    "recordings": "cluster started_at ended_at",
}
_ONE_JOB = "name = 'job-train-1f3c2' AND cluster = 'prod'"
_SAMPLES = {
    "allocations": _ONE_JOB,
    "workloads": _ONE_JOB,
    "runs": f"workload_id IN (SELECT id FROM workloads WHERE {_ONE_JOB})",
    "recordings": "cluster = 'prod'",
}
_GPU_HOURS = """SELECT labels ->> 'team', sum(amount * (ended_at - started_at)) / 3600
    FROM allocations WHERE resource = 'nvidia.com/gpu' AND cluster = 'prod' GROUP BY 1"""


def history():
    yield from (f"{command} with history off exits {run(command).status}" for command in ("history", "usage"))
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Lab() as lab:
        file, url = str(shutil.copyfile(_SAVED / "sqlite.db", f"{folder}/history.db")), postgres.database()
        with psycopg.connect(url) as connection:
            connection.execute((_SAVED / "postgresql.sql").read_text(encoding="utf-8"))
        yield from _commands(file)
        lab.load(objects.finished_job(lab.namespace("recorded"), "done"))
        for database, store, connect in (("SQLite", file, sqlite3.connect), ("PostgreSQL", url, psycopg.connect)):
            # A writer runs first, so that the tables are read in today's format.
            config = {"clusterName": "new", "history": {"url": store, "keep": "never"}}
            result = run("run", "--once", config=config, kubeconfig=lab.kubeconfig)
            yield f"run --once with history in {database} exits {result.status}"
            with closing(connect(store)) as connection:
                yield from (f"in {database}, {fact}" for fact in _tables(connection))


def _commands(store):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda args: run(*args, env={"KUEUE_GC_HISTORY__URL": store}), _CALLS.values()))
    for (name, args), result in zip(_CALLS.items(), results, strict=True):
        yield f"{name} exits {result.status}"
        if result.status == 0 and args[-1] == "csv":
            yield from columns(name, result.stdout)
        elif result.status == 0 and args[-1] == "json":
            yield from fields(name, result.json)
            yield from values(f"{name}:", only(result.json, "schema"))


def _tables(connection):
    for table, documented in _DOCUMENTED.items():
        names = documented.split()
        for row in connection.execute(f"SELECT {', '.join(names)} FROM {table} WHERE {_SAMPLES[table]}").fetchall():
            yield from (f"{table}.{name} holds {_plain(value)}" for name, value in zip(names, row, strict=True))
    for team, hours in connection.execute(_GPU_HOURS).fetchall():
        yield f"the documented query gives {team!r} {_plain(hours)} GPU-hours"


def _plain(value):
    """Writes a number the same way whether its column holds integers or reals."""
    return f"{value:.15g}" if type(value) in (int, float) else repr(value)
