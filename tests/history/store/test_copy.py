"""`store copy`, between both kinds of store."""

import json
import math
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.store.copying import Copy
from kueue_gc.history.store.tables import metadata
from tests.history.recording.test_commands import config, record, uid_of
from tests.history.store.test_formats import USAGE, put_saved_store
from tests.history.stores import GPU, at, fill, give_entry, ledger, make_record, ran, sql
from tests.history.test_commands import LIVES, ask
from tests.history.usage.usage_of import column, give_quota, quota, usage_of
from tests.lab import objects
from tests.lab.product import Daemon, run
from tests.lab.releases import as_release

KILLED_AFTER_SOME_ROWS = """
import os, sys
from kueue_gc.history.store.copying import Copy
Copy(sys.argv[1], sys.argv[2], None).apply(lambda copied: os.kill(os.getpid(), 9))
"""
SIGNALLED_IN_MID_WRITE = """
import os, sys
from sqlalchemy import Engine, event
from kueue_gc.app.main import main
number = int(sys.argv.pop())
@event.listens_for(Engine, "before_cursor_execute")
def signal_at_the_runs(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO runs"):
        os.kill(os.getpid(), number)
main()
"""


@pytest.fixture
def source(tmp_path):
    path = str(tmp_path / "source.db")
    fill(path, LIVES, recorded=[(at(0), at(48))])
    return path


def answers(url):
    """The two databases' sums of hours can differ by microseconds."""
    usage = json.loads(ask(url, *USAGE), parse_float=lambda text: round(float(text), 6))
    return [json.loads(ask(url, "history", "-o", "json"))["workloads"], usage]


def contents(url):
    """Gives every row of every table, in whatever format."""
    tables = (
        "pg_tables WHERE schemaname = current_schema()" if is_postgresql(url) else "sqlite_master WHERE type = 'table'"
    )
    names = sql(url, f"SELECT {'tablename' if is_postgresql(url) else 'name'} FROM {tables}")
    return {name: sorted(map(repr, sql(url, f"SELECT * FROM {name}"))) for (name,) in names}


def identity(url):
    return sql(url, "SELECT id FROM store_identity")


def test_to_postgresql_and_on_to_a_new_file_gives_the_same_history_and_usage(tmp_path, postgres):
    first, second, third = str(tmp_path / "first.db"), postgres.database(), str(tmp_path / "a b?#%[.db")
    put_saved_store(first, 2)
    give_entry(first, "prod", uid="its-uid", keep=math.inf)
    for statement in (
        "INSERT OR REPLACE INTO forgettings VALUES ('prod', 5)",
        "INSERT OR REPLACE INTO losses VALUES ('prod', 1, 2)",
        "INSERT OR REPLACE INTO prunings VALUES ('prod', 4)",
        "INSERT OR REPLACE INTO byte_resources VALUES ('example.com/disk')",
    ):
        sql(first, statement)
    give_quota(first, [quota("other", 4)])
    count = len(answers(first)[0])

    assert f"This copies {count} records" in ask(first, "store", "copy", second, "--yes")
    assert f"Copied {count} records." in ask(second, "store", "copy", third, "--yes")

    assert answers(first) == answers(second) == answers(third)
    assert len({identity(each)[0] for each in (first, second, third)}) == 3
    assert [each.name for each in tmp_path.glob("a b*")] == [Path(third).name]
    ask(first, "store", "copy", backup := str(tmp_path / "backup.db"), "--yes")
    before, after = contents(first), contents(backup)
    for table in metadata.tables.keys() - {"store_identity", "stretch_keys", "stretches", "waits"}:
        assert after[table] == before[table] != [], table
    assert contents(third)["clusters"] == before["clusters"]
    assert with_their_keys(third) == with_their_keys(backup) == with_their_keys(first)


def with_their_keys(path):
    """Gives the stretches and the waits without the ids, which a copy numbers itself."""
    found = []
    for table in (metadata.tables["stretches"], metadata.tables["waits"]):
        own = ", ".join(f"t.{each.name}" for each in table.c if not each.name.endswith("_id"))
        keys = ", ".join(f"k.{each.name}" for each in metadata.tables["stretch_keys"].c if each.name != "id")
        joined = f"{table.name} t JOIN stretch_keys k ON k.id = key_id JOIN workloads w ON w.id = workload_id"
        found.append(sorted(map(repr, sql(path, f"SELECT w.uid, {own}, {keys} FROM {joined}"))))
    assert all(found)
    return found


@pytest.mark.parametrize("number", [1, 2])
def test_the_backup_of_an_older_file_keeps_its_format_so_that_it_is_a_way_back(tmp_path, number):
    put_saved_store(old := str(tmp_path / "old.db"), number)
    before = contents(old)

    ask(old, "store", "copy", backup := str(tmp_path / "backup.db"), "--yes")

    assert contents(old) == before
    assert contents(backup) | {"store_identity": None} == before | {"store_identity": None}
    assert number == 1 or identity(backup) != identity(old)
    assert [each.name for each in tmp_path.glob("backup*")] == ["backup.db"]


def test_an_older_file_is_restored_into_postgresql_as_a_migration_would_leave_it(tmp_path, postgres):
    put_saved_store(old := str(tmp_path / "old.db"), 1)
    reasons = json.dumps({"uid-speech-waits": "orphaned", "uid-speech-broke": "expired"})
    sql(old, f"UPDATE deleting SET reasons = '{reasons}' WHERE cluster = 'prod'")
    before, target = contents(old), postgres.database()

    ask(old, "store", "copy", target, "--yes")

    assert contents(old) == before
    with ledger(old) as migrated, ledger(target) as copied:
        assert list(copied.load_with_intents()) == list(migrated.load_with_intents()) == ["uid-speech-waits"]
    assert answers(target) == answers(old)
    queues = "SELECT uid, number, runs.local_queue FROM workloads JOIN runs ON workload_id = id"
    assert sorted(sql(target, queues)) == sorted(sql(old, queues))


def test_a_store_of_other_clusters_takes_the_copy_and_then_new_records(source, url):
    fill(url, [make_record("x/theirs", ran(0, 2))], cluster="east")
    its_own = identity(url)

    ask(source, "store", "copy", url, "--yes")
    fill(url, [make_record("x/later", ran(0, 1))])

    assert column(usage_of(url, "cluster"), "hours", GPU) == {"east": 16, "prod": 28 + 8}
    assert identity(url) == its_own


def test_runs_whose_record_was_deleted_by_hand_are_left_behind(tmp_path):
    source, target = str(tmp_path / "source.db"), str(tmp_path / "copy.db")
    fill(source, [make_record(f"a/{name}", ran(0, 1)) for name in ("first", "deleted", "last")])
    sql(source, "DELETE FROM workloads WHERE owner_name = 'deleted'")  # SQLite's own shell does not cascade either.

    assert "Copied 2 records." in ask(source, "store", "copy", target, "--yes")
    assert sql(target, "SELECT workload_id FROM runs") == [(1,), (3,)]


def test_a_copy_never_merges(source, url, tmp_path):
    fill(url, [], recorded=[(at(50), at(60))])
    fill(url, LIVES[-1:], cluster="east")
    unnamed = str(tmp_path / "unnamed.db")
    fill(unnamed, LIVES, cluster=None, recorded=[(at(0), at(48))])
    before = contents(url)

    with pytest.raises(OperationError, match="already has cluster prod"):
        ask(source, "store", "copy", url, "--yes")
    with pytest.raises(OperationError, match="already has cluster east"):
        ask(unnamed, "store", "copy", url, "--cluster-name", "east", "--yes")
    with pytest.raises(OperationError, match="some of these records, in cluster east"):
        ask(unnamed, "store", "copy", url, "--cluster-name", "west", "--yes")
    assert contents(url) == before


def test_a_target_that_changes_while_the_question_waits_is_refused(source, url):
    copy = Copy(source, url, None)
    fill(url, [make_record("x/theirs")])

    with pytest.raises(OperationError, match=r"already has cluster prod|made by something else"):
        copy.apply()
    assert sql(url, "SELECT namespace FROM workloads") == [("x",)]


def test_the_name_goes_to_records_that_have_none_and_joins_those_that_have_it(source, url):
    fill(source, [make_record("x/early", ran(-10, -9), created=-10)], cluster=None, recorded=[(at(-10), at(-1))])
    give_quota(source, [quota("gpu", 8, start=-10, cluster=""), quota("gpu", 16)])
    if is_postgresql(url):
        with pytest.raises(ConfigError, match="--cluster-name"):
            ask(source, "store", "copy", url, "--yes")
        assert contents(url) == {}

    ask(source, "store", "copy", url, "--cluster-name", "prod", "--yes")

    assert sql(url, "SELECT cluster, count(*) FROM workloads GROUP BY 1") == [("prod", 5)]
    usage = usage_of(url, "cluster", "clusterQueue", since=-10, until=10)
    assert column(usage, "quota_hours", GPU)["prod", "gpu"] == 9 * 8 + 10 * 16  # Nobody recorded one hour.


def test_a_kill_leaves_no_part_of_a_copy_and_the_command_can_be_run_again(source, url, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_SOME_ROWS, source, url])

    assert killed.returncode == -signal.SIGKILL
    assert sql(url, "SELECT id FROM workloads") == [] if is_postgresql(url) else not Path(url).exists()
    ask(source, "store", "copy", url, "--yes")
    assert list(tmp_path.glob("*draft*")) == []
    assert answers(url) == answers(source)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_gives_one_line_and_a_failure_and_leaves_no_draft(source, url, tmp_path, number):
    command = [sys.executable, "-c", SIGNALLED_IN_MID_WRITE, "store", "copy", url, "--yes", str(int(number))]
    ended = subprocess.run(command, env={"KUEUE_GC_HISTORY__URL": source}, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr.count("\n")) == (128 + number, 1), ended.stderr
    assert list(tmp_path.glob("history*")) == []
    assert not is_postgresql(url) or sql(url, "SELECT id FROM workloads") == []


def test_a_copy_is_of_one_moment_and_holds_few_records_at_a_time(url, tmp_path):
    target = str(tmp_path / "copy.db")
    fill(url, [make_record(f"a/n{n}", ran(0, 1), message="x" * 4000) for n in range(4000)])
    copy = Copy(url, target, None)

    def the_daemon_saves(copied):
        if copied == 500:
            fill(
                url,
                [make_record("a/n3999", ran(0, 1), ran(2, 3)), make_record("a/new", ran(0, 1))],
                recorded=[(at(0), at(3))],
            )

    tracemalloc.start()
    try:
        copy.apply(the_daemon_saves)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    counts = [sql(target, f"SELECT count(*) FROM {table}")[0][0] for table in ("workloads", "runs", "recordings")]
    assert counts == [4000, 4000, 0]
    assert peak < 4000 * 4000


def test_what_is_no_other_store_is_refused_and_left_alone(source, tmp_path):
    (tmp_path / "notes.txt").write_text("These are somebody's notes. " * 100)
    (tmp_path / "link.db").symlink_to(source)
    before = contents(source)

    for target, error in {
        "notes.txt": "not a kueue-gc store",
        "link.db": "the store itself",
        "absent/new.db": "does not exist",
        "": "is a folder",
    }.items():
        with pytest.raises((ConfigError, OperationError), match=error):
            ask(source, "store", "copy", str(tmp_path / target), "--yes")
    with pytest.raises(OperationError, match="nothing has been recorded"):
        ask(str(tmp_path / "none.db"), "store", "copy", str(tmp_path / "new.db"), "--yes")

    assert contents(source) == before
    assert (tmp_path / "notes.txt").read_text() == "These are somebody's notes. " * 100
    assert not [*tmp_path.glob("none*"), *tmp_path.glob("new*")]


def test_it_asks_first_and_shows_no_password(source, postgres):
    url = postgres.database()
    secret = f"{url}{'&' if '?' in url else '?'}sslpassword=hunter2"
    settings = {"history": {"url": source}}

    unanswered = run("store", "copy", secret, config=settings)
    assert (unanswered.status, contents(url)) == (1, {})
    assert unanswered.stderr == "kueue-gc: nothing was changed; --yes skips the question\n"
    agreed = run("store", "copy", secret, config=settings, stdin="y\n")
    assert (agreed.status, answers(url)) == (0, answers(source))
    misused = [run("store", "copy", *args, config=settings) for args in ((source, secret), (f"x{secret}",))]
    assert [each.status for each in misused] == [2, 2]
    assert "hunter2" not in repr([unanswered, agreed, misused])


def test_a_daemon_that_is_switched_to_the_copy_carries_on_and_counts_nothing_twice(lab, namespace, postgres, tmp_path):
    file, database = str(tmp_path / "history.db"), postgres.database()
    owner, collected = objects.finished_job(namespace, "collected", ago=86400)
    running = objects.job(namespace, "running", "running")
    kept = objects.workload(running)
    lab.load(owner, collected, running, kept, objects.finished_job(namespace, "recent", ago=60))
    runs = "SELECT uid, number, admitted_at, runs.ended_at FROM workloads JOIN runs ON workload_id = id"

    with Daemon(config(namespace, file, clusterName=None), lab.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted")
        daemon.wait_for(lambda: record(file, collected).removed_at, "the delete to be recorded")
        ask(file, "store", "copy", database, "--cluster-name", "prod", "--yes")
    before = sorted(sql(file, runs))
    with Daemon(config(namespace, database), lab.kubeconfig) as daemon:
        _, later = pair = objects.finished_job(namespace, "later", ago=60)
        lab.load(pair)
        daemon.wait_for(lambda: record(database, later), "a new record")
        assert not daemon.logs(level="error") + daemon.logs("history_under_another_name")

    assert len(before) == 3
    assert sorted(each for each in sql(database, runs) if each[0] != uid_of(later)) == before
    assert sql(database, "SELECT cluster, count(*) FROM workloads GROUP BY 1") == [("prod", 4)]
    assert (record(database, kept).outcome, record(database, collected).removed_by) == ("running", "kueue-gc")


@pytest.mark.e2e
def test_beside_the_last_releases_daemon_nothing_migrates_and_a_backup_is_a_way_back(lab, namespace, tmp_path):
    file, backup = str(tmp_path / "history.db"), str(tmp_path / "backup.db")
    settings = config(namespace, file, dryRun=True)
    lab.load(objects.finished_job(namespace, "one", ago=60))

    with Daemon(settings, lab.kubeconfig, env=as_release()) as daemon:
        daemon.wait_for_log("sweep_finished")
        daemon.wait_for(lambda: sql(file, "SELECT 1 FROM recordings WHERE ended_at > started_at"), "it to record")
        swept = run("run", "--once", config=settings, kubeconfig=lab.kubeconfig)
        relabelled = run("store", "relabel", "-n", namespace, "team=a", "--yes", config=settings)
        ask(file, "store", "copy", backup, "--yes")
        assert not daemon.logs(level="error")

    assert all("upgrade that daemon first" in each.stdout + each.stderr for each in (swept, relabelled))
    assert sql(file, "SELECT * FROM kueue_gc_format") == [("2",)]
    read_back = run("history", "-o", "json", config=config(namespace, backup), env=as_release())
    assert [each["namespace"] for each in read_back.json["workloads"]] == [namespace]
