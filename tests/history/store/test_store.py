"""What a store keeps, on SQLite and on a real PostgreSQL alike."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from psycopg.types.json import set_json_loads
from sqlalchemy import inspect

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.errors import OperationError
from kueue_gc.history.records.record import Amount, Intent, Shrink
from kueue_gc.history.records.store import OvertakenError, Present
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.migrations import upgrade
from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE, metadata
from tests.history.store.test_formats import put_saved_store
from tests.history.stores import GIB, at, fill, gpus, ledger, make_record, ran, sql

RICH = make_record(
    "vision/train",
    ran(1, 2, gpus(8, None), ended_by=None, estimated=True, unseen=True),
    ran(2, 3.000000123, ended_by="Preempted", preemptor_uid="u", preempted_by="vision/job-urgent", delegated_to="w"),
    ran(4, 6, (*gpus(3), Amount("memory", "a100", 64 * GIB), Amount("cpu", "a100", 0.1)),
        shrinks=(Shrink(at(5), gpus(1)), Shrink(at(5.5), ()))),
    labels={"team": "vision"}, images=("example.com/train:1",), requests={"cpu": 0.1, "huge": 1e30},
    evictions={"Preempted": 2}, priority=-(2**31), message="Reached the count", worker_copy=True,
)  # fmt: skip


def test_a_record_comes_back_as_it_was_saved_and_a_second_save_replaces_it(url):
    waiting = make_record("vision/waits")
    fill(url, [RICH, waiting])
    with ledger(url) as store:
        assert store.load([RICH.uid, waiting.uid, "no-such"]) == {RICH.uid: RICH, waiting.uid: waiting}
        reopened = replace(RICH, runs=RICH.runs[:1], removed_at=None, removed_by=None)
        store.save([RICH, reopened])
        assert store.load_named("vision", RICH.name) == [reopened]
        assert store.load_named("other", RICH.name) == []
    assert sql(url, "SELECT (SELECT count(*) FROM workloads), (SELECT count(*) FROM runs)") == [(2, 1)]


def test_a_change_loads_and_writes_only_the_latest_runs(url):
    whole = make_record("a/old", *(ran(n, n + 0.5, ended_by="Preempted") for n in range(50)))
    fill(url, [whole])
    sql(url, "UPDATE runs SET delegated_to = 'untouched' WHERE number < 50")
    with ledger(url) as store:
        loaded = store.load([whole.uid], every_run=False)
        latest = loaded[whole.uid]
        assert (len(latest.runs), latest.unloaded_runs) == (8, 42)
        store.save([replace(latest, runs=(*latest.runs[:-1], ran(49, 51), ran(52, 53)))], loaded)
        runs = store.load([whole.uid])[whole.uid].runs
    assert runs == (*(replace(run, delegated_to="untouched") for run in whole.runs[:49]), ran(49, 51), ran(52, 53))


@pytest.mark.parametrize("change", [{"labels": {}}, {"intent": Intent("expired", 1, ("a",))}, {"runs": RICH.runs[:2]}])
def test_a_save_is_refused_if_anything_in_the_record_changed_since_it_was_loaded(url, change):
    fill(url, [RICH])
    with ledger(url) as store:
        loaded = store.load([RICH.uid])
        fill(url, [replace(RICH, **change)])
        with pytest.raises(OvertakenError):
            store.save([replace(RICH, message="later")], loaded)
        assert store.load([RICH.uid]) == {RICH.uid: replace(RICH, **change)}


def test_any_text_is_kept_as_text(url):
    text = "'); DROP TABLE runs; -- %s :name \\ \0 \n \U0001f680"
    long = "".join(f"{n * n:x}" for n in range(9000))
    odd = make_record("a/b", ran(0, 1, gpus(1, text), ended_by=text), message=text, labels={"k": text}, owner_name=long)
    with ledger(url, cluster="o'hare") as store:
        store.save([odd])
        assert store.load([odd.uid]) == {odd.uid: odd}


def test_a_save_that_fails_part_way_keeps_nothing(url):
    records = [make_record(f"a/n{n}", ran(0, 1)) for n in range(501)]
    with ledger(url) as store:
        with pytest.raises(OperationError):
            store.save([*records, make_record("a/bad", resource_version=None)])
        assert store.load([each.uid for each in records]) == {}
        store.save(records)
        assert len(store.load([each.uid for each in records])) == 501


def test_a_writer_lists_and_prunes_only_its_own_cluster_and_never_a_workload_that_exists(url):
    exists = make_record("a/exists", ran(0, 1), removed_at=None)
    old = [make_record(f"a/old{n}", ran(0, 1)) for n in range(520)]
    fill(url, [exists, make_record("a/recent", ran(0, 50)), *old], recorded=[(at(0), at(1)), (at(1.5), at(60))])
    fill(url, [make_record("b/old", ran(0, 1)), make_record("b/waits")], "other", recorded=[(at(0), at(1))])
    with ledger(url) as store:
        assert list(store.present()) == [Present(exists.uid, "a", exists.name, exists.ended_at is None)]
        assert [store.prune(at(10)) for _ in range(3)] == [500, 20, 0]
    assert sorted(sql(url, "SELECT cluster, owner_name FROM workloads")) == [
        ("other", "old"), ("other", "waits"), ("prod", "exists"), ("prod", "recent"),
    ]  # fmt: skip
    assert sql(url, "SELECT count(*) FROM runs") == [(3,)]
    assert sorted(sql(url, "SELECT cluster, ended_at FROM recordings")) == [("other", at(1)), ("prod", at(60))]


def test_noting_the_same_start_again_extends_a_period_of_recording(url):
    with ledger(url) as store, ledger(url, "other") as other:
        store.note_recording(at(0), at(1))
        store.note_recording(at(0), at(2))
        assert (store.recorded_until(), other.recorded_until()) == (at(2), None)
    assert sql(url, "SELECT * FROM recordings") == [("prod", at(0), at(2))]


def test_clusters_that_start_together_make_one_store(postgres):
    url = postgres.database()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: fill(url, [make_record(f"{name}/job")], name), "abc"))
    assert sql(url, "SELECT count(*) FROM workloads") == [(3,)]


def described(connection):
    if connection.dialect.name == "postgresql":  # The store reads JSON as text, and reflection needs it parsed.
        set_json_loads(json.loads, connection.connection.driver_connection)
    found = inspect(connection)
    tables = {
        name: [
            json.dumps(describe(name), default=str)
            for describe in (found.get_columns, found.get_pk_constraint, found.get_foreign_keys, found.get_indexes)
        ]
        for name in found.get_table_names()
    }
    return tables, {name: found.get_view_definition(name) for name in found.get_view_names()}


def test_the_migrations_make_the_tables_that_the_code_expects_and_that_a_new_store_gets(url):
    database = Database(lambda: url, writer=True)
    with database.transaction(writing=True) as connection:
        new = described(connection)
        for view in inspect(connection).get_view_names():
            connection.exec_driver_sql(f"DROP VIEW {view}")
        connection.exec_driver_sql(f"DROP TABLE {FORMAT_TABLE}")
        metadata.drop_all(connection)
        upgrade(connection)
        context = MigrationContext.configure(connection, opts={"version_table": FORMAT_TABLE})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == str(FORMAT)
        assert described(connection) == new
    database.close()


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_store_comes_to_have_the_tables_and_views_of_a_new_one(url, number, request, tmp_path):
    """An edit to a released format would otherwise reach only the stores that are made or migrated after it."""

    def schema_of(store):
        with closing(Database(lambda: store, writer=True)) as database, database.transaction() as connection:
            return described(connection)

    put_saved_store(url, number)
    new = request.getfixturevalue("postgres").database() if is_postgresql(url) else str(tmp_path / "new.db")
    assert schema_of(url) == schema_of(new)
