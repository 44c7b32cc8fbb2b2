"""This keeps a store in PostgreSQL. The URL goes to libpq as it is, so sslmode and the like work as for psql."""

import os
import re
import socket
import ssl
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader
from sqlalchemy import Connection, NullPool, Table, create_engine
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.dml import Insert

from kueue_gc.history.store.backend import LOCK_WAIT, StoreError
from kueue_gc.history.store.tables import FORMAT_TABLE, metadata

_DEFAULTS = {"connect_timeout": 5, "application_name": "kueue-gc", "client_encoding": "utf8"}
_MIGRATION_LOCK = int.from_bytes(b"kueue-gc")  # Any number will do that other programs are unlikely to pick.
# A writer that is cut off must not leave its locks to the next leader. A delete relies on a commit being on disk.
_START_WRITING = (
    "SET LOCAL idle_in_transaction_session_timeout = '30s'; "
    "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'"
)
# The planner cannot know that Workloads end soon after they start, and would read all records for one month.
_START_READING = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; " + "; ".join(
    f"SET LOCAL {setting} = off" for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
)
_MAY_WRITE = """
SELECT NOT pg_is_in_recovery() AND coalesce(
  has_table_privilege(to_regclass('workloads'), 'INSERT'), has_schema_privilege(current_schema(), 'CREATE'), false)
"""


def _default_roots(options: dict[str, Any]) -> dict[str, str | None]:
    """Gives libpq the machine's own roots where it must verify the server, and would otherwise have no CA at all."""
    # With any other mode, a CA would make libpq verify a server that it used to accept.
    verifies = options.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full"
    has_ca = "sslrootcert" in options or "PGSSLROOTCERT" in os.environ
    # Path.expanduser would raise for a user with no home, as in a container.
    own_file = Path(os.path.expanduser("~/.postgresql/root.crt"))  # noqa: PTH111
    if not verifies or has_ca or own_file.exists():
        return {}
    return {"sslrootcert": ssl.get_default_verify_paths().cafile}


class PostgresqlBackend:
    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
            if not re.fullmatch("[0-9,]*", str(self._options.get("port", ""))):
                raise ValueError
        except (psycopg.Error, ValueError):  # libpq's own message would quote the URL, password and all.
            problem = "its URL is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE; write % in a password as %25"
            raise StoreError("in PostgreSQL", problem) from None
        self._options |= _default_roots(self._options)
        host, port, database = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{':' if port else ''}{port}/{database}"

    def connect(self, writing: bool) -> Connection:
        def open_socket() -> psycopg.Connection[Any]:
            # Nothing is prepared or set for the session, so that a pooler can stand in between.
            connection = psycopg.connect(**self._options, prepare_threshold=None)
            # With another encoding, one character that it lacks, in any Workload, would fail every batch.
            if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
                connection.close()
                raise StoreError(self.name, f"has the encoding {encoding}; create the database with ENCODING 'UTF8'")
            connection.adapters.register_loader("json", TextLoader)
            return connection

        engine = create_engine(
            "postgresql+psycopg://", creator=open_socket, poolclass=NullPool, use_native_hstore=False
        )
        return engine.connect()

    def is_taken(self, tables: Collection[str]) -> bool:
        return any(name in tables for name in metadata.tables)

    def prepare_to_write(self, connection: Connection) -> None:
        pass

    @contextmanager
    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> Iterator[None]:
        with self._hanging_up_after(limit, connection), connection.begin():
            start = _START_WRITING if writing else _START_READING
            if limit and not writing:  # The server would otherwise work on after we have hung up.
                start += f"; SET LOCAL statement_timeout = '{limit + 1:.0f}s'"
            connection.exec_driver_sql(f"{start}; SET LOCAL lock_timeout = '{LOCK_WAIT}s'")
            yield

    @contextmanager
    def _hanging_up_after(self, limit: float | None, connection: Connection) -> Iterator[None]:
        """libpq has no timeout for a server that holds the connection open and says nothing."""
        if limit is None:
            yield
            return
        driver: Any = connection.connection.driver_connection
        expired = threading.Event()
        with socket.socket(fileno=os.dup(driver.fileno())) as line:

            def hang_up() -> None:
                expired.set()
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

            timer = threading.Timer(limit, hang_up)
            timer.daemon = True
            timer.start()
            try:
                yield
            except DBAPIError:
                if expired.is_set():
                    raise StoreError(self.name, f"did not answer within {limit:g}s") from None
                raise
            finally:
                timer.cancel()

    def lock_for_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        # A writer of an earlier release reads the format as its transaction begins, and not again. With this lock it
        # either commits before the migration, or finds the new format and writes nothing.
        if connection.exec_driver_sql(f"SELECT to_regclass('{FORMAT_TABLE}')").scalar():
            connection.exec_driver_sql(f"LOCK TABLE {FORMAT_TABLE} IN ACCESS EXCLUSIVE MODE")

    def upsert(self, table: Table, key: list[str]) -> Insert:
        statement = insert(table)
        changed = {each.name: each for each in statement.excluded if each.name not in (*key, "id")}
        if not changed:
            return statement.on_conflict_do_nothing(index_elements=key)
        return statement.on_conflict_do_update(index_elements=key, set_=changed)

    def describe(self, error: BaseException) -> str:
        if isinstance(error, psycopg.errors.DiskFull):
            return "the server's disk is full; make room, or shorten history.keep"
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return f"is locked by another session, and stayed so for {LOCK_WAIT}s"
        # Later lines hold hints for psql's users, or the statement.
        line = str(error).strip().partition("\n")[0]
        cause = " ".join(line.rpartition("failed: ")[2].removeprefix("FATAL:").split())
        if "password" in cause:
            return f"{cause}; check the user and the password in its URL"
        return f"cannot connect: {cause}" if line.startswith("connection") else cause

    def check_writable(self, connection: Connection | None) -> None:
        if connection and not connection.exec_driver_sql(_MAY_WRITE).scalar():
            raise StoreError(self.name, "cannot be written; connect to the primary, as the owner of the database")
