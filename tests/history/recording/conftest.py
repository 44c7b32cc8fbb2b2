import sqlite3
from contextlib import closing

import pytest

from kueue_gc.history.store.database import Database
from kueue_gc.history.store.writer import StoreWriter
from tests.history.recording.process import Process


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "history.db"
    with closing(StoreWriter(Database(lambda: str(path), writer=True), None)) as store:
        store.recorded_until()
    return path


@pytest.fixture
def start(tmp_path, empty_store):
    with closing(sqlite3.connect(empty_store)) as source, closing(sqlite3.connect(tmp_path / "history.db")) as copy:
        source.backup(copy)
    started = []

    def start(**options):
        started.append(Process(tmp_path / "history.db", **options))
        return started[-1]

    yield start
    for each in started:
        each.store.close()
