"""When a SQLite store's files are removed or replaced, no delete goes out whose record a new process would not find."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from kueue_gc.core.errors import OperationError
from kueue_gc.history.store import sqlite
from kueue_gc.sweep.brakes.brake import HeldBackError
from tests.history.recording.sweeps import Batch
from tests.history.simulated import Simulated, raw
from tests.history.stores import connect, fill, ledger, make_record, sql

_NAMES = """
import json, sqlite3, sys
file = sqlite3.connect(sys.argv[1])
assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
print(json.dumps([name for name, in file.execute("SELECT name FROM workloads")]))
"""


def in_a_new_process(code, path):
    done = subprocess.run([sys.executable, "-I", "-S", "-c", code, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def found_after_a_kill(path):
    """Another process makes the copy, since closing a file here would drop SQLite's locks on it."""
    copy = path.parent / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    subprocess.run(["cp", *path.parent.glob("history.db*"), copy], check=True)
    return set(json.loads(in_a_new_process(_NAMES, copy / path.name)))


def log_of(path):
    return Path(f"{path}-wal")


def index_of(path):
    return Path(f"{path}-shm")


def replace_with_another_store(path):
    fill(other := path.with_name("other.db"), [make_record(f"b/n{n}", message="x" * 3000) for n in range(20)])
    other.replace(path)


# Each fault has what the error says, and whether the earlier records outlast it.
FAULTS = {
    "log removed": (lambda path: log_of(path).unlink(), "history.db-wal was removed", True),
    "log and index removed": (lambda path: [log_of(path).unlink(), index_of(path).unlink()], "was removed", True),
    "index removed": (lambda path: index_of(path).unlink(), "history.db-shm was removed", True),
    "file removed": (lambda path: path.unlink(), "history.db was removed or replaced", False),
    "file replaced": (replace_with_another_store, "history.db was removed or replaced", False),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_stops_the_deletes_until_a_new_process_would_find_their_records(start, fault):
    happen, problem, keeps_records = FAULTS[fault]
    gone, due, process = Simulated("gone").finish(), Simulated("due").finish(), start()
    process.lists(gone, due)
    process.watches(gone.touch(), deleted=True)
    process.until(100)

    happen(process.path)
    with pytest.raises(HeldBackError):
        Batch(process, due).begin(due)
    assert problem in process.recorder.failure

    with capture_logs() as logs:
        process.until(200)
    process.lists_if_asked(due)
    assert Batch(process, due).begin(due) is None
    assert found_after_a_kill(process.path) & {"gone", "due"} == ({"gone", "due"} if keeps_records else {"due"})
    assert [each["event"] for each in logs] == ["history_lost"] * (not keeps_records) + ["history_available"]


@pytest.mark.parametrize("fault", ["log removed", "file replaced"])
def test_a_fault_in_the_middle_of_a_write_fails_it(tmp_path, fault):
    fill(path := tmp_path / "history.db", [make_record("a/one")])
    with ledger(path) as store:
        store.save([make_record("a/two")])
        with pytest.raises(OperationError, match=FAULTS[fault][1]), store._database.transaction(True) as connection:  # noqa: PT012
            connection.exec_driver_sql("UPDATE workloads SET message = 'new'")
            FAULTS[fault][0](path)
        store.save([make_record("a/three")])
        assert "job-three-1f3c2" in found_after_a_kill(path)


def test_a_fault_during_the_commit_fails_the_write(tmp_path):
    with ledger(path := tmp_path / "history.db") as store:
        store.save([make_record("a/one")])
        file = store._database._connection.connection.driver_connection
        file.set_trace_callback(lambda statement: statement == "COMMIT" and log_of(path).unlink())
        with pytest.raises(OperationError, match="was removed"):
            store.save([make_record("a/two")])


def test_a_removed_log_is_held_on_to_until_a_reader_lets_it_be_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT", 0.05)
    fill(path := tmp_path / "history.db", [])
    with ledger(path) as store, connect(path) as reader:
        store.save([make_record("a/one")])
        reader.execute("BEGIN").execute("SELECT * FROM workloads").fetchall()
        store.save([make_record("a/two")])
        log_of(path).unlink()
        for _ in range(2):
            with pytest.raises(OperationError, match="was removed"):
                store.save([make_record("a/three")])
        reader.execute("COMMIT")
        with suppress(OperationError):
            store.identity()
        store.save([make_record("a/three")])
        assert len(found_after_a_kill(path)) == 3


def test_a_moved_file_is_held_on_to_until_a_reader_lets_it_be_made_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT", 0.05)
    fill(path := tmp_path / "history.db", [])
    with ledger(path) as store:
        store.save([make_record("a/one")])
        with connect(path) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM workloads").fetchall()
            store.save([make_record("a/two")])
            path.rename(moved := tmp_path / "moved.db")
            with pytest.raises(OperationError, match="was removed"):
                store.save([make_record("a/three")])
        with suppress(OperationError):
            store.identity()
        store.save([make_record("a/three")])
        assert found_after_a_kill(path) == {"job-three-1f3c2"}
    assert sorted(json.loads(in_a_new_process(_NAMES, moved))) == ["job-one-1f3c2", "job-two-1f3c2"]


def test_an_emptied_file_fails_the_write(tmp_path):
    with ledger(path := tmp_path / "history.db") as store:
        store.save([make_record("a/one")])
        os.truncate(path, 0)
        with pytest.raises(OperationError, match="removed or replaced"):
            store.save([make_record("a/two")])


def test_the_checks_keep_sqlites_locks_and_mind_no_other_writer_or_checkpoint(tmp_path):
    (tmp_path / "link.db").symlink_to(path := tmp_path / "history.db")
    with ledger(tmp_path / "link.db") as store:
        for mode in ("PASSIVE", "RESTART", "TRUNCATE"):
            store.save([make_record(f"a/{mode}")])
            fill(path, [make_record(f"b/{mode}")])
            sql(path, f"PRAGMA wal_checkpoint({mode})")
        with store._database.transaction(writing=True):
            write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
            with pytest.raises(AssertionError, match="database is locked"):
                in_a_new_process(write, path)
        store.save([make_record("a/last")])
        assert len(json.loads(in_a_new_process(_NAMES, path))) == 7
        store.save([make_record("a/after")])  # The other process would have removed the log, had it found no lock.


def test_a_store_that_goes_back_without_any_error_is_noticed_and_filled_again(start):
    """A pooler can hide a failover in this way."""
    first, second, process = Simulated("first"), Simulated("second"), start()
    process.lists(first)
    process.until(100)
    ((until,),) = sql(process.path, "SELECT ended_at FROM recordings")
    process.now += 0.5
    process.handler.saw(process.workloads, raw(second.object))
    process.recorder.commit()
    sql(process.path, "DELETE FROM workloads WHERE name = 'second'")
    sql(process.path, f"UPDATE recordings SET ended_at = {until}")

    with capture_logs() as logs:
        process.until(200)
    process.lists_if_asked(first, second)

    assert [(each["event"], each["since"]) for each in logs] == [("history_lost", "2026-03-02T00:01:40Z")]
    assert process.record(second)
    assert process.periods() == [(0, 100), (200, 200)]
