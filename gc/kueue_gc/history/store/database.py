"""The connection to a store opens on first use, checks the format, and turns every failure into one line."""

import shlex
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import msgspec
from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.store.backend import Backend, DiskFull, NoStoreYet, OlderFormat, Risk, StoreError
from kueue_gc.history.store.sqlite import SqliteBackend, network_filesystem, path_of
from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE, create, recordings

ANSWER_WITHIN = 20.0  # Each of the recorder's transactions may take this many seconds.
_STILL_RECORDING = 30  # A daemon that recorded this many seconds ago is taken to be running.

AroundMigration = Callable[[], AbstractContextManager[None]]  # A migration, which has no time limit, runs inside this.


def backend_for(url: str) -> Backend:
    if is_postgresql(url):
        from kueue_gc.history.store.postgresql import PostgresqlBackend

        return PostgresqlBackend(url)
    return SqliteBackend(url)


def check_can_record(settings: Settings) -> None:
    """Raises ConfigError for a store that `run` must not record into. Other commands may still use it."""
    url = settings.history.read_url()
    if is_postgresql(url):
        if not settings.cluster_name:
            raise ConfigError(NEEDS_CLUSTER_NAME)
    elif filesystem := network_filesystem(path := path_of(url)):
        move = f"; `KUEUE_GC_HISTORY__URL={shlex.quote(str(path))} kueue-gc store copy TARGET` moves it there"
        raise ConfigError(
            f"history store {path}: is on {filesystem}, where SQLite can lose records. Set history.url to a TARGET "
            f"that is a file on block storage or a postgresql:// URL{move if path.exists() else ''}"
        )


def _sqlite_code(error: BaseException) -> int:
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF


class Database:
    """Every transaction sees the current format. After a failure, the next one connects afresh.

    Only a writer creates or migrates a store. A migration stops every daemon of the older format that records into
    it, so a writer that is no daemon itself sets `spare_daemon`, and refuses to migrate while one does.

    A reader of an older SQLite file works on a migrated temporary copy. That can take minutes, so a reader with a time
    `limit` raises OlderFormat instead, as does every reader of an older PostgreSQL.
    """

    def __init__(
        self,
        read_url: Callable[[], str],
        writer: bool,
        limit: float | None = ANSWER_WITHIN,
        spare_daemon: bool = False,
        migrating: AroundMigration = nullcontext,
    ) -> None:
        self._read_url, self._writer, self._limit = read_url, writer, limit
        self._spare_daemon, self._migrating = spare_daemon, migrating
        self.stored_format = FORMAT  # This is older while a reader works on a copy.
        self.backend = backend_for(read_url())
        self._connection: Connection | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._explaining_failures():
            connection = self._connection or self._open()
            with self.backend.transaction(connection, writing, self._limit):
                # Another process may have migrated the store since it was opened, or restored an older one.
                if (writing or not self._writer) and (found := self._read_format(connection)) != FORMAT:
                    raise StoreError(self.backend.name, f"has gone back to format {found}")
                yield connection

    def check_writable(self) -> list[Risk]:
        """Raises what a writer would meet, and returns the ways in which the store could lose its commits."""
        with self._explaining_failures():
            try:
                self._connection = connection = self._connection or self.backend.connect(writing=False)
            except NoStoreYet:
                self.backend.check_writable(None)
                return []
            with self.backend.transaction(connection, False, self._limit):
                self.backend.check_writable(connection)
                risks = self.backend.risks(connection)
        self.close()
        return risks

    def close(self) -> None:
        self._disconnect(force=True)

    def _disconnect(self, force: bool) -> None:
        if self._connection and (self.backend.prepare_to_close(self._connection) or force):
            connection, self._connection = self._connection, None
            with suppress(SQLAlchemyError):
                self.backend.close(connection)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._disconnect(force=False)
            if isinstance(cause := getattr(error, "orig", error), sqlite3.Error) or isinstance(error, DBAPIError):
                kind = DiskFull if _sqlite_code(error) == sqlite3.SQLITE_FULL else StoreError
                raise kind(self.backend.name, self.backend.describe(cause)) from None
            if isinstance(error, msgspec.DecodeError):
                raise StoreError(self.backend.name, f"a record is damaged: {error}") from None
            # An error without a file's name is from whatever the caller does, such as writing to a closed pipe.
            if isinstance(error, OSError) and error.filename:
                raise StoreError(self.backend.name, f"cannot be opened: {error.strerror}") from None
            raise

    def _open(self) -> Connection:
        self.backend = backend = backend_for(self._read_url())
        self._connection = connection = backend.connect(self._writer)
        with backend.transaction(connection, False, ANSWER_WITHIN):
            found = self._format(connection)
        if self._writer:
            if found not in (None, FORMAT) and self._spare_daemon:
                self._refuse_if_in_use(connection)
            backend.prepare_to_write(connection)
            if found is None:
                self._migrate(connection)
            elif found != FORMAT:
                problem = "no room to migrate it, so it is unchanged; free as much as the file takes, and 32 MiB more"
                with self._migrating(), self._needing_room(problem):
                    self._migrate(connection)
        elif found is None:
            raise NoStoreYet(backend.name)
        elif found != FORMAT:
            if self._limit or not isinstance(backend, SqliteBackend):
                raise OlderFormat(backend.name, found)
            self.stored_format = found
            return self._migrated_copy(backend, connection)
        return connection

    def _migrated_copy(self, backend: SqliteBackend, connection: Connection) -> Connection:
        with self._needing_room("no room for a migrated copy; set TMPDIR to a folder with room"):
            self._connection = copy = backend.temporary_copy(connection)
            self._migrate(copy)
        return copy

    @contextmanager
    def _needing_room(self, problem: str) -> Iterator[None]:
        """The usual advice for a full disk is `store prune`, which itself has to migrate first."""
        try:
            yield
        except (DiskFull, sqlite3.Error, DBAPIError) as error:
            lacks_room = _sqlite_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
            if not (lacks_room or isinstance(error, DiskFull)):
                raise
            raise StoreError(self.backend.name, f"has an older format, and there is {problem}") from None

    def _refuse_if_in_use(self, connection: Connection) -> None:
        is_a_daemons = recordings.c.ended_at > recordings.c.started_at  # A single sweep records only a moment.
        is_recent = recordings.c.ended_at > time.time() - _STILL_RECORDING
        with self.backend.transaction(connection, False, ANSWER_WITHIN):
            cluster = connection.scalar(select(recordings.c.cluster).where(is_a_daemons, is_recent).limit(1))
        if cluster is not None:
            daemon = f"the daemon of cluster {cluster}" if cluster else "a daemon"
            raise StoreError(
                self.backend.name,
                f"has an older format, and {daemon} is recording into it; upgrade that daemon first, "
                f"or wait {_STILL_RECORDING}s if it has just stopped",
            )

    def _migrate(self, connection: Connection) -> None:
        with self.backend.transaction(connection, True, None):
            self.backend.lock_for_migration(connection)
            found = self._format(connection)  # Another writer may have come first.
            if found is None:
                create(connection)
            elif found != FORMAT:
                from kueue_gc.history.store.migrations import upgrade

                upgrade(connection)

    def _format(self, connection: Connection) -> int | None:
        """Gives None for a database that is free to become a store."""
        if FORMAT_TABLE in inspect(connection).get_table_names():
            return self._read_format(connection)
        if self.backend.is_taken(connection):
            raise StoreError(
                self.backend.name, "is not a kueue-gc store, but holds other tables; it was left untouched"
            )
        return None

    def _read_format(self, connection: Connection) -> int:
        found = str(connection.exec_driver_sql(f"SELECT version_num FROM {FORMAT_TABLE}").scalar())
        if found not in map(str, range(1, FORMAT + 1)):
            problem = f"has format {found}, from a newer release, and this one reads up to {FORMAT}; upgrade kueue-gc"
            raise StoreError(self.backend.name, problem)
        return int(found)
