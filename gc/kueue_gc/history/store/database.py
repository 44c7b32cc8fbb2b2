"""The connection to a store. It opens on first use, checks the format, and turns every failure into one line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from kueue_gc.config.history import is_postgresql
from kueue_gc.history.store.backend import Backend, NoStoreYet, StoreError
from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE, create

ANSWER_WITHIN = 20.0  # seconds, for each of the recorder's transactions


def backend_for(url: str) -> Backend:
    if is_postgresql(url):
        from kueue_gc.history.store.postgresql import PostgresqlBackend

        return PostgresqlBackend(url)
    from kueue_gc.history.store.sqlite import SqliteBackend

    return SqliteBackend(url)


class Database:
    """Only a writer creates or migrates a store. After a failure, the next transaction connects afresh."""

    def __init__(self, read_url: Callable[[], str], writer: bool, limit: float | None = ANSWER_WITHIN) -> None:
        self._read_url, self._writer, self._limit = read_url, writer, limit
        self.backend = backend_for(read_url())
        self._connection: Connection | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._explaining_failures():
            connection = self._connection or self._open()
            with self.backend.transaction(connection, writing, self._limit):
                if writing:  # a newer release may have migrated it since it was opened
                    self._stored_format(connection)
                yield connection

    def check_writable(self) -> None:
        with self._explaining_failures():
            try:
                self._connection = connection = self._connection or self.backend.connect(writing=False)
            except NoStoreYet:
                self.backend.check_writable(None)
                return
            with self.backend.transaction(connection, False, self._limit):
                self.backend.check_writable(connection)
        self.close()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(SQLAlchemyError):
                connection.close()

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, DBAPIError) and error.orig:
                raise StoreError(self.backend.name, self.backend.describe(error.orig)) from None
            if isinstance(error, msgspec.DecodeError):
                raise StoreError(self.backend.name, f"a record is damaged: {error}") from None
            # One without a file's name is from whatever the caller does with the records, such as a closed pipe.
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
            if found != FORMAT:
                self._migrate(connection)
        elif found is None:
            raise NoStoreYet(backend.name)
        elif found != FORMAT:
            raise StoreError(backend.name, f"has the older format {found}; `kueue-gc run` of this release upgrades it")
        return connection

    def _migrate(self, connection: Connection) -> None:
        with self.backend.transaction(connection, True, None):
            self.backend.lock_for_migration(connection)
            found = self._format(connection)  # again, as another writer may have come first
            if found is None:
                create(connection)
            elif found != FORMAT:
                from kueue_gc.history.store.migrations import upgrade

                upgrade(connection)

    def _format(self, connection: Connection) -> int | None:
        """None for a database that is free to become a store."""
        tables = inspect(connection).get_table_names()
        if FORMAT_TABLE in tables:
            return self._stored_format(connection)
        if self.backend.is_taken(tables):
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
