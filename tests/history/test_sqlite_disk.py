"""A SQLite store meets a disk that is really full, or really read-only."""

import shutil
from contextlib import closing, suppress
from itertools import count

import pytest

from kueue_gc.core.errors import OperationError
from kueue_gc.doctor.history import check_history
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.reader import read_newest, read_store
from tests.core.planning import settings_of
from tests.history.recording.process import Process
from tests.history.simulated import Simulated
from tests.history.stores import DAY, START, at, fill, ledger, life, ran, sql
from tests.lab.mounts import make_read_only, mount_small_disk, with_own_mounts
from tests.lab.waiting import wait_for


def doctor(path):
    return check_history(settings_of({"history": {"url": str(path)}}))


def old_records(numbers, many):
    return [life(f"a/n{next(numbers)}", ran(0, 1), message="x" * 900) for _ in range(many)]


def fill_up_and_shorten_keep(folder, filler):
    mount_small_disk(folder, 8)
    path, numbers = folder / "history.db", count()
    first = Process(path, now=START + 10 * DAY)
    first.lists()
    for _ in range(6):
        first.store.save(old_records(numbers, 200))
    if filler == "another file":
        with suppress(OSError), (folder / "other").open("wb", buffering=0) as other:
            while True:
                other.write(bytes(4096))
    for many in (200, 20, 20, 1, 1):  # The recorder tries again after each failure, and takes what room is left.
        with pytest.raises(OperationError, match="full"):  # noqa: PT012
            while True:
                first.store.save(old_records(numbers, many))
    waiting = [Simulated(f"waiting-{n}") for n in range(50)]
    first.lists(*waiting)
    assert "the disk is full" in first.recorder.failure
    assert not first.recorder.prune()
    assert "the disk is full" in doctor(path).detail
    first.store.close()

    second = Process(path, now=first.now, history={"keep": "1d"}, backlog=first.backlog.for_next_recorder())
    second.recorder.start()
    try:
        wait_for(lambda: not second.backlog and not second.recorder.failure, "the backlog to be saved", 30)
    finally:
        second.recorder.close(60)
    assert all(second.life(each) for each in waiting)
    while second.store.prune(second.now - DAY):
        pass
    for _ in range(100):  # That is more log than the disk could hold, and none of these may fail.
        second.store.save(old_records(numbers, 10))
    assert doctor(path).grade == "ok"
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("filler", ["the store", "another file"])
def test_on_a_full_disk_a_shorter_keep_lets_recording_go_on(tmp_path, filler):
    with_own_mounts(fill_up_and_shorten_keep, tmp_path, filler)


def read_backups(folder):
    mount_small_disk(folder, 16)
    lives = [life("a/two", created=1), life("a/one", ran(0, 1))]
    fill(folder / "closed.db", lives)
    with ledger(folder / "live.db") as store:
        store.save(lives)
        sql(folder / "live.db", f"VACUUM INTO '{folder}/vacuumed.db'")
        for name, suffixes in (("snapshot", ("", "-wal", "-shm")), ("no-index", ("", "-wal"))):
            for suffix in suffixes:
                shutil.copy(folder / f"live.db{suffix}", folder / f"{name}.db{suffix}")
    make_read_only(folder)
    for name in ("vacuumed", "snapshot", "closed", "no-index"):
        path = folder / f"{name}.db"
        assert [each.life for each in read_newest(path.__str__, RecordQuery(), at(9))] == lives, name
        assert "cannot be written" in doctor(path).detail, name


def test_a_backup_is_read_from_a_read_only_mount_and_doctor_does_not_call_it_writable(tmp_path):
    with_own_mounts(read_backups, tmp_path)


def test_a_read_without_locks_fails_if_a_writer_came_meanwhile(tmp_path, monkeypatch):
    fill(path := tmp_path / "history.db", [life("a/one")])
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
