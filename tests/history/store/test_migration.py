"""An older store gets the current format whole or not at all, and its other users come to no harm."""

import json
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest
from msgspec.structs import replace
from sqlalchemy import insert, select

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.errors import OperationError
from kueue_gc.history.records import apply
from kueue_gc.history.records.record import RemovedBy, Stop
from kueue_gc.history.store.database import Database, backend_for
from kueue_gc.history.store.rows import run_row, workload_row
from kueue_gc.history.store.saving import rewrite_stretches
from kueue_gc.history.store.tables import FORMAT, runs, workloads
from tests.history.store.test_formats import ROOT, USAGE, put_saved_store
from tests.history.stores import at, connect, fill, ledger, make_record, ran, sql, stored_hours
from tests.history.test_commands import ask
from tests.history.usage.test_properties import random_life
from tests.lab import objects
from tests.lab.product import Daemon
from tests.lab.releases import as_release
from tests.lab.waiting import wait_for

WAITS = "uid-speech-waits"
KILLED_BEFORE_THE_COMMIT = """
import os, signal, sys
from kueue_gc.history.store import migrations
from tests.history.stores import ledger
upgrade = migrations.upgrade
migrations.upgrade = lambda connection: (upgrade(connection), os.kill(os.getpid(), signal.SIGKILL))
with ledger(sys.argv[1]) as store:
    store.identity()
"""


def format_of(url):
    return int(sql(url, "SELECT version_num FROM kueue_gc_format")[0][0])


def migrate(url, **options):
    with ledger(url, **options) as store:
        return store.identity()


def answers(url):
    return ask(url, "history", "-o", "json"), ask(url, *USAGE)


def contents(url):
    """Gives every row, whatever the format."""
    tables = "pg_tables WHERE schemaname = current_schema()"
    query = f"SELECT tablename FROM {tables}" if is_postgresql(url) else "SELECT tbl_name FROM sqlite_master"
    return {name: sorted(map(repr, sql(url, f"SELECT * FROM {name}"))) for (name,) in sql(url, query)}


def allocations(url):
    return sorted(sql(url, "SELECT * FROM allocations"), key=lambda row: repr((row[3], *row[7:10], row[12] * 1.0)))


OLDER_FORMATS = pytest.mark.parametrize("number", range(1, FORMAT))


@OLDER_FORMATS
def test_the_view_has_the_same_rows_after_the_migration(url, number):
    put_saved_store(url, number)
    before = allocations(url)
    migrate(url)
    assert (format_of(url), allocations(url)) == (FORMAT, before)


@OLDER_FORMATS
def test_a_reader_leaves_an_older_file_as_it_is_and_gives_what_it_gives_after_the_migration(tmp_path, number):
    put_saved_store(url := str(tmp_path / "history.db"), number)
    before = answers(url)
    assert format_of(url) == number
    migrate(url)
    assert answers(url) == before


def test_the_migration_writes_the_hours_that_a_recorder_would(url):
    put_saved_store(url, 2)
    chance = random.Random(0)
    stopped = (Stop(at(1), at(2), None), Stop(at(3), None, None))
    records = [
        *(random_life(chance, number) for number in range(100)),
        make_record("a/stops", stops=stopped, check_retries=2),
    ]
    with closing(backend_for(url).connect(writing=True)) as connection:
        for number, each in enumerate(records, start=1000):
            connection.execute(insert(workloads), workload_row(each, "prod") | {"id": number})
            for place, run in enumerate(each.runs, start=1):
                connection.execute(insert(runs), run_row(run, number, place))
        connection.commit()

    migrate(url)

    migrated, keys = stored_hours(url), sql(url, "SELECT count(*) FROM stretch_keys")
    with closing(Database(lambda: url, writer=True)) as database, database.transaction(writing=True) as connection:
        rewrite_stretches(connection, connection.scalars(select(workloads.c.id)).all())
    assert (stored_hours(url), sql(url, "SELECT count(*) FROM stretch_keys")) == (migrated, keys)
    assert len(migrated) > 300


def test_what_format_1_did_not_record_is_null_and_a_run_has_its_records_queue(url):
    put_saved_store(url, 1)
    migrate(url)
    records = json.loads(ask(url, "history", "-o", "json"))["workloads"]
    runs = [(record, run) for record in records for run in record["runs"]]

    assert {each[key] for each in records for key in ("stopped_seconds", "check_retries", "removed_by_certain")} == {
        None
    }
    assert {run[key] for _, run in runs for key in ("reserved_at", "unready_seconds", "preemption_reason")} == {None}
    assert {run["local_queue"] == record["local_queue"] for record, run in runs} == {True}


def test_what_a_sweep_was_about_to_delete_becomes_open_intents(url):
    put_saved_store(url, 1)
    reasons = json.dumps({WAITS: "orphaned", "uid-speech-broke": "expired"})
    sql(url, f"UPDATE deleting SET reasons = '{reasons}' WHERE cluster = 'prod'")

    with ledger(url) as store:
        (intended,) = store.load_with_intents().values()
        gone_before = store.load(["uid-speech-broke"])["uid-speech-broke"]

    gone = apply.vanished(intended, at(99), None)
    assert (gone.uid, gone.removed_by, gone.removed_by_certain, gone.reason) == (WAITS, "kueue-gc", False, "orphaned")
    assert (gone_before.removed_by, gone_before.intent) == (RemovedBy.OTHER, None)


def test_old_hours_stay_with_their_queue_when_the_job_moves_later(url):
    put_saved_store(url, 1)
    with ledger(url) as store:
        loaded = store.load(["uid-a-left"], every_run=False)
        store.save([replace(loaded["uid-a-left"], local_queue="other")], loaded)
    assert sql(url, "SELECT local_queue FROM allocations WHERE uid = 'uid-a-left'") == [("main",)]


@OLDER_FORMATS
def test_a_kill_in_mid_migration_leaves_the_old_format_whole(url, number):
    put_saved_store(url, number)
    before = contents(url)

    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, url], cwd=ROOT)

    assert (killed.returncode, format_of(url), contents(url)) == (-signal.SIGKILL, number, before)
    migrate(url)
    assert format_of(url) == FORMAT


def test_each_store_has_an_identity_of_its_own_that_lasts(url, tmp_path):
    put_saved_store(url, 1)
    assert migrate(url) == migrate(url) != migrate(tmp_path / "new.db")


@pytest.mark.parametrize(("ago", "lasted", "refused"), [(5, 600, True), (300, 600, False), (5, 0, False)])
def test_a_single_sweep_does_not_migrate_a_store_that_a_daemon_is_recording_into(url, ago, lasted, refused):
    put_saved_store(url, 1)
    until = time.time() - ago
    sql(url, f"INSERT INTO recordings VALUES ('east', {until - lasted}, {until})")
    if refused:
        with pytest.raises(OperationError, match="cluster east is recording into it; upgrade that daemon first"):
            migrate(url, spare_daemon=True)
    else:
        migrate(url, spare_daemon=True)
    assert format_of(url) == (1 if refused else FORMAT)


@OLDER_FORMATS
def test_users_own_views_survive(url, number):
    put_saved_store(url, number)
    sql(url, "CREATE VIEW bill AS SELECT namespace, sum(amount) FROM allocations WHERE amount >= 1 GROUP BY 1")
    bill = dict(sql(url, "SELECT * FROM bill"))
    migrate(url)
    assert dict(sql(url, "SELECT * FROM bill")) == pytest.approx(bill)


@pytest.mark.parametrize("own", ["VIEW waits AS SELECT uid FROM workloads", "TABLE clusters (name text)"])
def test_a_users_own_table_with_a_name_that_the_migration_needs_is_named_and_left_alone(url, own):
    put_saved_store(url, 2)
    sql(url, f"CREATE {own}")
    kind, name, *_ = own.split()
    before = contents(url)

    with pytest.raises(OperationError, match=rf"{name}.*rename yours"):
        migrate(url)

    assert contents(url) == before
    sql(url, f"DROP {kind} {name}")
    migrate(url)
    assert format_of(url) == FORMAT


@OLDER_FORMATS
def test_grants_survive_and_reach_the_new_tables(postgres, number):
    url = postgres.database()
    put_saved_store(url, number)
    finance, only_hours, writer = (f"{name}{number}" for name in ("Finance 100%", "only_hours", "writer"))
    for role, rights in (
        (finance, "SELECT ON ALL TABLES IN SCHEMA public"),
        (only_hours, "SELECT ON allocations"),
        (writer, "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public"),
    ):
        sql(url, f"""CREATE ROLE "{role}" LOGIN PASSWORD 'x'; GRANT {rights} TO "{role}" """)
    sql(url, f"GRANT USAGE ON workloads_id_seq TO {writer}")

    migrate(url)

    def url_of(role):
        return postgres.url(url.split("/")[-1], "x", quote(role))

    assert answers(url_of(finance)) == answers(url)
    may_read = "has_table_privilege('stretch_keys', 'SELECT')"
    assert sql(url_of(only_hours), f"SELECT count(*) > 0, {may_read} FROM allocations") == [(True, False)]
    fill(url_of(writer), [make_record("new/job", ran(0, 1))], "east")
    assert sql(url, "SELECT cluster FROM allocations WHERE namespace = 'new'") == [("east",)]


def test_a_roles_statement_timeout_does_not_stop_the_migration(postgres):
    url = postgres.database()
    put_saved_store(url, 2)
    sql(url, f"ALTER DATABASE {url.split('/')[-1]} SET statement_timeout = '1s'")
    with connect(url) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN; LOCK TABLE runs")  # One statement of the migration waits for this, as if it were long.
        migration = pool.submit(migrate, url)
        wait_for(lambda: migration.done() or sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"), "it to wait")
        time.sleep(1.2)
        other.execute("COMMIT")
        migration.result()
    assert format_of(url) == FORMAT


def test_the_migration_waits_for_an_older_writer_that_has_checked_the_format(postgres):
    url = postgres.database()
    put_saved_store(url, 1)
    with connect(url) as older, ThreadPoolExecutor() as pool:
        older.execute("BEGIN; SELECT version_num FROM kueue_gc_format")
        migration = pool.submit(migrate, url)
        wait_for(lambda: migration.done() or sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"), "it to wait")
        older.execute(f"""UPDATE deleting SET reasons = '{{"{WAITS}": "orphaned"}}'; COMMIT""")
        migration.result()
    with ledger(url) as store:
        assert list(store.load_with_intents()) == [WAITS]


@pytest.mark.e2e
def test_the_last_releases_daemon_stops_deleting_when_another_cluster_migrates_and_catches_up_once_upgraded(
    lab, namespace, postgres
):
    url = postgres.database()
    config = {
        "clusterName": "old", "dryRun": False, "schedule": "1s", "scope": {"namespaces": [namespace]},
        "retention": {"afterFinished": "0s"}, "history": {"url": url}, "audit": {"enabled": False},
    }  # fmt: skip

    lab.load(objects.finished_job(namespace, "before", ago=3600))
    with Daemon(config, lab.kubeconfig, env=as_release()) as old:
        old.wait_for_log("workload_deleted")
        old.wait_for(lambda: sql(url, "SELECT 1 FROM workloads WHERE removed_at IS NOT NULL"), "its record to close")
        assert format_of(url) < FORMAT
        migrate(url, cluster="new")
        migrated = contents(url)
        lab.load(objects.finished_job(namespace, "after", ago=3600))
        old.wait_for(lambda: "from a newer release" in old.stderr, "it to notice")
        old.wait_for_log("sweep_finished", count=len(old.logs("sweep_finished")) + 2)
        assert (len(lab.api.list("Workload", namespace)), contents(url)) == (1, migrated)

    with Daemon(config, lab.kubeconfig) as upgraded:
        upgraded.wait_for_log("workload_deleted")
        assert upgraded.terminate() == 0
    removed = sorted(sql(url, "SELECT owner_name, removed_by, removed_by_certain FROM workloads"))
    assert removed == [("after", "kueue-gc", True), ("before", "kueue-gc", True)]
