"""A SQLite store meets a disk that is really full or really read-only, and one that says it is a network's."""

import os
import shutil
from contextlib import closing
from itertools import count

import pytest

from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.history import check_history
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.recording.service import check_history as check_at_start
from kueue_gc.history.store import sqlite
from kueue_gc.history.store.reader import read_newest, read_store
from kueue_gc.history.store.writer import open_store
from tests.core.planning import settings_of
from tests.history.recording.process import Process
from tests.history.simulated import Simulated
from tests.history.store.test_formats import put_saved_store
from tests.history.stores import DAY, START, at, connect, fill, ledger, make_record, ran, sql
from tests.history.test_commands import ask
from tests.lab.mounts import make_read_only, mount_small_disk, with_own_mounts
from tests.lab.objects import finished_job
from tests.lab.product import run


def doctor(path):
    return check_history(settings_of({"history": {"url": str(path)}}))


def old_records(numbers, many):
    return [make_record(f"a/n{next(numbers)}", ran(0, 1), message="x" * 900) for _ in range(many)]


def fill_up_and_prune(folder):
    mount_small_disk(folder, 48)
    path, numbers = folder / "history.db", count()
    process = Process(path, now=START + 10 * DAY)
    process.lists()
    for _ in range(8):
        process.store.save(old_records(numbers, 200))
    (folder / "other").write_bytes(bytes(shutil.disk_usage(folder).free - 13 * 2**20))
    for many in (200, 20, 1):  # The recorder tries again after each failure, and takes what room is left.
        with pytest.raises(OperationError, match="full"):  # noqa: PT012
            while True:
                process.store.save(old_records(numbers, many))
    assert shutil.disk_usage(folder).free > 10 * 2**20  # It stopped with about a quarter of the disk to spare.
    (folder / "more").write_bytes(bytes(shutil.disk_usage(folder).free - 10 * 2**20))  # Its log had freed a little.
    waiting = [Simulated(f"waiting-{n}") for n in range(50)]
    process.lists(*waiting)
    assert "the disk is full" in process.recorder.failure
    assert "the disk is full" in doctor(path).detail

    ask(str(path), "store", "prune", "--yes", KUEUE_GC_HISTORY__KEEP="1d")

    process.until(11 * DAY)
    assert (process.recorder.failure, all(process.record(each) for each in waiting)) == (None, True)
    for _ in range(100):  # These take the room of the pruned records, and none may fail.
        process.store.save(old_records(numbers, 10))
    assert doctor(path).grade == "ok"
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_on_a_full_disk_store_prune_lets_recording_go_on(tmp_path):
    with_own_mounts(fill_up_and_prune, tmp_path)


def migrate_without_room(folder):
    """There is room for the migration's log, but not for the file to take that in as well."""
    mount_small_disk(folder, 32)
    sqlite._KEPT_FREE = 3 * 2**20  # The real figure would need a store that is slow to migrate.
    put_saved_store(url := str(folder / "history.db"), 2)
    with connect(url) as file:
        for _ in range(10):
            ((last,),) = file.execute("SELECT max(id) FROM workloads")
            file.executescript(_DOUBLE_THE_RECORDS.format(last=last))
    (folder / "other").write_bytes(bytes(shutil.disk_usage(folder).free - 4 * 2**20))

    with pytest.raises(OperationError, match="no room to migrate"), ledger(url) as store:
        store.identity()

    assert sql(url, "SELECT version_num FROM kueue_gc_format") == [("2",)]
    assert shutil.disk_usage(folder).free == 4 * 2**20
    (folder / "other").unlink()
    fill(url, [make_record("a/new")])
    assert sql(url, "SELECT count(*) FROM workloads") == [(20 * 2**10 + 1,)]


_DOUBLE_THE_RECORDS = """
CREATE TEMP TABLE w AS SELECT * FROM workloads; UPDATE w SET id = id + {last}, uid = uid || '-{last}';
CREATE TEMP TABLE r AS SELECT * FROM runs; UPDATE r SET workload_id = workload_id + {last};
INSERT INTO workloads SELECT * FROM w; INSERT INTO runs SELECT * FROM r; DROP TABLE w; DROP TABLE r;
"""


def test_a_migration_that_would_fill_the_disk_leaves_the_old_format_and_says_so(tmp_path):
    with_own_mounts(migrate_without_room, tmp_path)


def copy_without_room(folder):
    fill(source := folder / "history.db", old_records(count(), 500))
    (small := folder / "small").mkdir()
    mount_small_disk(small, 1)
    with pytest.raises(OperationError, match=r"backup\.db: its disk has no room") as caught:
        ask(str(source), "store", "copy", str(small / "backup.db"), "--yes")
    assert ("prune" in str(caught.value), list(small.iterdir())) == (False, [])


def test_a_backup_without_room_leaves_nothing_and_does_not_advise_erasing_records(tmp_path):
    with_own_mounts(copy_without_room, tmp_path)


def read_backups(folder):
    mount_small_disk(folder, 16)
    records = [make_record("a/two", created=1), make_record("a/one", ran(0, 1))]
    fill(folder / "closed.db", records)
    with ledger(folder / "live.db") as store:
        store.save(records)
        sql(folder / "live.db", f"VACUUM INTO '{folder}/vacuumed.db'")
        for name, suffixes in (("snapshot", ("", "-wal", "-shm")), ("no-index", ("", "-wal"))):
            for suffix in suffixes:
                shutil.copy(folder / f"live.db{suffix}", folder / f"{name}.db{suffix}")
    put_saved_store(str(folder / "old.db"), 1)
    old_uids = sorted(uid for (uid,) in sql(folder / "old.db", "SELECT uid FROM workloads"))
    make_read_only(folder)
    old_records_read = read_newest((folder / "old.db").__str__, RecordQuery(), at(9))
    assert sorted(each.record.uid for each in old_records_read) == old_uids != []
    for name in ("vacuumed", "snapshot", "closed", "no-index"):
        path = folder / f"{name}.db"
        assert [each.record for each in read_newest(path.__str__, RecordQuery(), at(9))] == records, name
        assert "cannot be written" in doctor(path).detail, name


def test_a_backup_is_read_from_a_read_only_mount_and_doctor_does_not_call_it_writable(tmp_path):
    with_own_mounts(read_backups, tmp_path)


def read_an_older_file_without_room(folder):
    put_saved_store(old := str(folder / "old.db"), 2)
    sql(old, f"UPDATE workloads SET message = '{'x' * 400_000}'")  # Less would stay in SQLite's cache.
    (small := folder / "small").mkdir()
    mount_small_disk(small, 1)
    result = run("history", env={"KUEUE_GC_HISTORY__URL": old, "TMPDIR": str(small)})
    assert (result.status, result.stderr.count("\n"), "TMPDIR" in result.stderr) == (1, 1, True), result
    assert list(small.iterdir()) == []


def test_a_reader_without_room_for_its_migrated_copy_says_where_to_make_some(tmp_path):
    with_own_mounts(read_an_older_file_without_room, tmp_path)


def test_a_read_without_locks_fails_if_a_writer_came_meanwhile(tmp_path, monkeypatch):
    fill(path := tmp_path / "history.db", [make_record("a/one")])
    monkeypatch.setattr("os.access", lambda *_: False)  # The reader sees the folder as a read-only mount.
    with pytest.raises(OperationError, match="changed while it was being read"), read_store(path.__str__, at(9)):
        fill(path, old_records(count(), 50))


def test_the_log_stays_short_while_a_pager_waits(tmp_path):
    numbers, path = count(), tmp_path / "history.db"
    with ledger(path) as store:
        store.save(old_records(numbers, 200))
        with closing(read_newest(path.__str__, RecordQuery(), at(9))) as records:
            next(records)
            for _ in range(200):
                store.save(old_records(numbers, 1))
            assert (tmp_path / "history.db-wal").stat().st_size < 5 * 2**20


@pytest.mark.parametrize("filesystem", ["nfs", "nfs4", "cifs", "smb3"])
def test_run_refuses_a_network_filesystem_and_the_copy_that_it_gives_works(tmp_path, monkeypatch, filesystem):
    """No test can mount one, so the kernel's list of mounts is staged."""
    fill(path := tmp_path / "history.db", [make_record("a/one", ran(0, 1))])
    device, settings = path.stat().st_dev, settings_of({"history": {"url": str(path)}})
    mounts = f"7 1 999:9 / /nfs rw - nfs s:/a rw\n8 1 {os.major(device)}:{os.minor(device)} / /a\\040b rw shared:1 - "
    monkeypatch.setattr(sqlite, "_MOUNTS", tmp_path / "mountinfo")
    sqlite._MOUNTS.write_text(f"{mounts}ext4 /dev/sda rw\n")
    check_at_start(settings)
    sqlite._MOUNTS.write_text(f"{mounts}{filesystem} server:/share rw\n")

    for start in (check_at_start, open_store):  # A reload meets only the second.
        with pytest.raises(ConfigError, match=f"KUEUE_GC_HISTORY__URL={path} kueue-gc store copy TARGET"):
            start(settings)
    assert (doctor(path).grade, doctor(tmp_path / "new.db").grade) == ("problem", "problem")
    ask(str(path), "store", "relabel", "-n", "a", "team=a", "--yes", KUEUE_GC_CLUSTER_NAME="prod")
    ask(str(path), "store", "copy", moved := str(tmp_path / "moved.db"), "--yes")
    assert ask(str(path), "history", "-o", "csv") == ask(moved, "history", "-o", "csv")


def test_an_armed_run_deletes_nothing_while_its_store_is_on_nfs(lab, namespace, tmp_path):
    lab.load(finished_job(namespace, "old", 30 * DAY))
    device, mounts = tmp_path.stat().st_dev, tmp_path / "mountinfo"
    staging = f"import pathlib, {sqlite.__name__} as sqlite; sqlite._MOUNTS = pathlib.Path({str(mounts)!r})"
    (tmp_path / "sitecustomize.py").write_text(staging)
    config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "history": {"url": str(tmp_path / "history.db")}}

    for filesystem, status, left in (("nfs4", 2, 1), ("ext4", 0, 0)):
        mounts.write_text(f"8 1 {os.major(device)}:{os.minor(device)} / / rw - {filesystem} source rw\n")
        result = run("run", "--once", config=config, kubeconfig=lab.kubeconfig, env={"PYTHONPATH": tmp_path})
        assert (result.status, len(lab.api.names("Workload", namespace))) == (status, left), result.stderr
