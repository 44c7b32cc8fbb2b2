"""This keeps a store in PostgreSQL. The URL goes to libpq as it is, so sslmode and the like work as for psql."""

import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import Connection, NullPool, Table, create_engine, inspect, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.dml import Insert

from kueue_gc.config.history import postgresql_options
from kueue_gc.history.store.backend import LOCK_WAIT, NAME_IS_TAKEN, Risk, StoreError
from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE, metadata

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
# A writer needs these grants, and SELECT on the other tables.
_GRANTS = {
    "workloads": "SELECT, INSERT, UPDATE, DELETE",
    "runs": "SELECT, INSERT, DELETE",
    "stretches": "SELECT, INSERT, DELETE",
    "waits": "SELECT, INSERT, DELETE",
    "stretch_keys": "SELECT, INSERT, DELETE",
    "clusters": "SELECT, INSERT, UPDATE",
    "losses": "SELECT, INSERT, UPDATE",
    "recordings": "SELECT, INSERT, UPDATE, DELETE",
    "prunings": "SELECT, INSERT, UPDATE",
    "quota_periods": "SELECT, INSERT, UPDATE",
    "byte_resources": "SELECT, INSERT",
}
_MAY_CREATE = "SELECT has_schema_privilege(current_schema(), 'CREATE')"
_MAY_MIGRATE = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass('workloads')"
_MAY_NUMBER = "SELECT has_sequence_privilege(pg_get_serial_sequence('workloads', 'id'), 'USAGE, UPDATE')"
# Every user may see this much. A logical subscriber, which has a database, is not one that a failover promotes.
_HAS_STANDBY = """
SELECT EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL)
  OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical')
"""
# Only a write shows that the disk is full. This one needs no right and leaves nothing: the server holds the series in a
# temporary file of about a megabyte, on the database's own disk.
_FILL_A_TEMPORARY_FILE = (
    "SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = ''; SELECT count(*) FROM generate_series(1, 80000)"
)
_TEMPORARY_FILE_LIMIT = "SELECT setting::integer FROM pg_settings WHERE name = 'temp_file_limit'"  # It is in kB.


def _setting(connection: Connection, name: str) -> str:
    return str(connection.scalar(text("SELECT current_setting(:name)"), {"name": name}))


def _why_not_writable(connection: Connection) -> str | None:
    def ask(query: str, **values: str) -> Any:
        return connection.scalar(text(query), values)

    if ask("SELECT pg_is_in_recovery()"):
        return "it is a standby; connect to the primary"
    if _setting(connection, "default_transaction_read_only") == "on":
        return "default_transaction_read_only is on; turn it off for this user"
    if not ask("SELECT to_regclass(:table)", table=FORMAT_TABLE):
        return None if ask(_MAY_CREATE) else "the user may not create tables; grant it CREATE on its schema"
    if ask(f"SELECT version_num FROM {FORMAT_TABLE}") != str(FORMAT):
        may_migrate = ask(_MAY_MIGRATE) and ask(_MAY_CREATE)
        return None if may_migrate else "it has an older format; migrate it as the owner of its tables and schema"
    for table in metadata.tables:
        for right in _GRANTS.get(table, "SELECT").split(", "):  # Asked together, any one of them would pass.
            if not ask("SELECT has_table_privilege(:table, :right)", table=table, right=right):
                return f"the user lacks {right} on the table {table}; grant it"
    return None if ask(_MAY_NUMBER) else "the user lacks USAGE on the sequence workloads_id_seq; grant it"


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
        self._options: dict[str, Any] = _DEFAULTS | postgresql_options(url)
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

    def is_taken(self, connection: Connection) -> bool:
        """Only the schema in which the tables would be made counts, since it comes first in the search path."""
        tables = inspect(connection).get_table_names(connection.exec_driver_sql("SELECT current_schema()").scalar())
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

    def prepare_to_close(self, connection: Connection) -> bool:
        return True

    def close(self, connection: Connection) -> None:
        connection.close()

    def lock_for_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        # A writer reads the format as its transaction begins, and not again. With this lock it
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
            return "the server's disk is full; make room, or shorten history.keep, then `store prune` and VACUUM"
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return f"is locked by another session, and stayed so for {LOCK_WAIT}s"
        # Later lines hold hints for psql's users, or the statement.
        line = str(error).strip().partition("\n")[0]
        if isinstance(error, psycopg.errors.DuplicateTable):
            return f"{line}, and {NAME_IS_TAKEN}"
        cause = " ".join(line.rpartition("failed: ")[2].removeprefix("FATAL:").split())
        if "password" in cause:
            return f"{cause}; check the user and the password in its URL"
        return f"cannot connect: {cause}" if line.startswith("connection") else cause

    def check_writable(self, connection: Connection | None) -> None:
        assert connection, "Only a file can be missing."
        if why := _why_not_writable(connection):
            raise StoreError(self.name, f"cannot be written: {why}")
        # A role's temp_file_limit may forbid the file, which says nothing of the disk.
        if not 0 <= connection.exec_driver_sql(_TEMPORARY_FILE_LIMIT).scalar_one() < 2048:
            connection.exec_driver_sql(_FILL_A_TEMPORARY_FILE)

    def risks(self, connection: Connection) -> list[Risk]:
        found = []
        if _setting(connection, "fsync") == "off":
            found.append(Risk("fsync is off, so a crash of its machine can lose records", "Set fsync = on."))
        names_standbys = bool(_setting(connection, "synchronous_standby_names"))
        waits = names_standbys and _setting(connection, "synchronous_commit") not in ("off", "local")
        if not waits and (names_standbys or connection.exec_driver_sql(_HAS_STANDBY).scalar()):
            cause = "its replication is asynchronous, so a failover can lose the records of deleted Workloads"
            fix = (
                "Set synchronous_standby_names, and synchronous_commit = on for this user, or never promote a standby."
            )
            found.append(Risk(cause, fix))
        return found
