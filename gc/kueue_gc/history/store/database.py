"""The connection to a store opens on first use, checks the format, and turns every failure into one line."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import msgspec
from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from kueue_gc.config.history import is_postgresql
from kueue_gc.history.store.backend import Backend, NoStoreYet, Risk, StoreError
from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE, create, recordings

ANSWER_WITHIN = 20.0  # Each of the recorder's transactions may take this many seconds.
_STILL_RECORDING = 30  # A daemon that recorded this many seconds ago is taken to be running.

AroundMigration = Callable[[], AbstractContextManager[None]]  # A migration, which has no time limit, runs inside this.


def backend_for(url: str) -> Backend:
    if is_postgresql(url):
        from kueue_gc.history.store.postgresql import PostgresqlBackend

        return PostgresqlBackend(url)
    from kueue_gc.history.store.sqlite import SqliteBackend

    return SqliteBackend(url)


class Database:
    """Only a writer creates or migrates a store. After a failure, the next transaction connects afresh.

    A migration stops every daemon of an earlier release that records into the store. So a writer that is only a
    `visitor`, such as `run --once`, refuses to migrate while one does.
    """

    def __init__(
        self,
        read_url: Callable[[], str],
        writer: bool,
        limit: float | None = ANSWER_WITHIN,
        visitor: bool = False,
        migrating: AroundMigration = nullcontext,
    ) -> None:
        self._migrating = migrating
        self._read_url, self._writer, self._limit, self._visitor = read_url, writer, limit, visitor
        self.format = FORMAT  # A reader may find an older format, which this has during its transaction.
        self.backend = backend_for(read_url())
        self._connection: Connection | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._explaining_failures():
            connection = self._connection or self._open()
            with self.backend.transaction(connection, writing, self._limit):
                # Another process may have migrated the store since it was opened, or restored an older one.
                if writing or not self._writer:
                    self.format = self._stored_format(connection)
                if writing and self.format != FORMAT:
                    raise StoreError(self.backend.name, f"has gone back to format {self.format}")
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
        self.backend.rescue()
        self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(SQLAlchemyError):
                self.backend.close(connection)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.backend.rescue():
                self._disconnect()
            if isinstance(error, DBAPIError) and error.orig:
                raise StoreError(self.backend.name, self.backend.describe(error.orig)) from None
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
            backend.prepare_to_write(connection)
            if found not in (None, FORMAT) and self._visitor:
                self._refuse_if_in_use(connection)
            if found != FORMAT:
                with self._migrating() if found else nullcontext():
                    self._migrate(connection)
        elif found is None:
            raise NoStoreYet(backend.name)
        return connection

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
            return self._stored_format(connection)
        if self.backend.is_taken(connection):
            raise StoreError(
                self.backend.name, "is not a kueue-gc store, but holds other tables; it was left untouched"
            )
        return None

    def _stored_format(self, connection: Connection) -> int:
        found = str(connection.exec_driver_sql(f"SELECT version_num FROM {FORMAT_TABLE}").scalar())
        if found not in map(str, range(1, FORMAT + 1)):
            problem = f"has format {found}, from a newer release, and this one reads up to {FORMAT}; upgrade kueue-gc"
            raise StoreError(self.backend.name, problem)
        return int(found)
