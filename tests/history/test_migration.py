"""A store of format 1 becomes one of format 2 whole or not at all, and its other users come to no harm."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from kueue_gc.core.errors import OperationError
from kueue_gc.history.lives import fold
from kueue_gc.history.lives.life import RemovedBy
from kueue_gc.history.store.tables import FORMAT
from tests.history.stores import at, connect, ledger, sql
from tests.history.test_commands import ask
from tests.history.test_formats import ROOT, USAGE, put_saved_store
from tests.lab.waiting import wait_for

WAITS = "uid-speech-waits"
KILLED_BEFORE_THE_COMMIT = """
import os, signal, sys
from kueue_gc.history.store import migrations
from kueue_gc.history.store.tables import FORMAT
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
    return (
        ask(url, "history", "-o", "json"),
        ask(url, *USAGE),
        ask(url, "usage", "--since", "2026-03-01", *USAGE[3:5], "--by", "localQueue", "-o", "json"),
    )


def test_readers_leave_format_1_as_it_is_and_give_what_they_give_after_the_migration(url):
    put_saved_store(url, 1)
    before, allocations = answers(url), sorted(sql(url, "SELECT uid, local_queue, amount, ended_at FROM allocations"))
    assert format_of(url) == 1

    migrate(url)

    assert (format_of(url), answers(url)) == (FORMAT, before)
    assert sorted(sql(url, "SELECT uid, local_queue, amount, ended_at FROM allocations")) == allocations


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

    gone = fold.vanished(intended, at(99), None)
    assert (gone.uid, gone.removed_by, gone.removed_by_certain, gone.reason) == (WAITS, "kueue-gc", False, "orphaned")
    assert (gone_before.removed_by, gone_before.intent) == (RemovedBy.OTHER, None)


def test_old_hours_stay_with_their_queue_when_the_job_moves_later(url):
    put_saved_store(url, 1)
    with ledger(url) as store:
        loaded = store.load(["uid-a-left"], every_run=False)
        store.save([replace(loaded["uid-a-left"], local_queue="other")], loaded)
    assert sql(url, "SELECT local_queue FROM allocations WHERE uid = 'uid-a-left'") == [("main",)]


def test_a_kill_in_mid_migration_leaves_format_1_whole(url):
    put_saved_store(url, 1)
    before = answers(url)

    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, url], cwd=ROOT)

    assert (killed.returncode, format_of(url), answers(url)) == (-signal.SIGKILL, 1, before)
    assert sql(url, "SELECT count(*) FROM deleting") == [(1,)]
    migrate(url)
    assert (format_of(url), answers(url)) == (FORMAT, before)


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


def test_grants_and_users_own_views_survive_and_reach_the_new_tables(postgres):
    url = postgres.database()
    put_saved_store(url, 1)
    for role in ('"Finance 100%"', "only_hours"):
        sql(url, f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
    sql(url, 'GRANT SELECT ON ALL TABLES IN SCHEMA public TO "Finance 100%"; GRANT SELECT ON allocations TO only_hours')
    sql(url, "CREATE VIEW bill AS SELECT namespace, sum(amount) FROM allocations GROUP BY 1")
    bill, before = sorted(sql(url, "SELECT * FROM bill")), answers(url)

    migrate(url)

    finance, only_hours = (postgres.url(url.split("/")[-1], "x", user) for user in ("Finance%20100%25", "only_hours"))
    assert (sorted(sql(url, "SELECT * FROM bill")), answers(finance)) == (bill, before)
    assert sql(finance, "SELECT count(*) FROM quotas") == [(0,)]
    assert sql(only_hours, "SELECT count(*) > 0, has_table_privilege('quotas', 'SELECT') FROM allocations") == [
        (True, False)
    ]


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
