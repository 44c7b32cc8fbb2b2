"""The tables of the current format. An older store reaches them by `migrations`; docs/history.md describes them.

Times are seconds since the epoch, so that the same arithmetic works on both databases.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.types import UserDefinedType

from kueue_gc.history.store.views import create_allocations_1

FORMAT = 1
FORMAT_TABLE = "kueue_gc_format"


class _Json(UserDefinedType[str]):
    """JSON for those who use SQL, and text for us: msgspec reads it straight into records."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "JSON"


JSON_TEXT = Text().with_variant(_Json(), "postgresql")
ROW_ID = BigInteger().with_variant(Integer(), "sqlite")

metadata = MetaData()

workloads = Table(
    "workloads",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("unwatched_since", Double),
    Column("removed_at", Double),
    Column("priority", BigInteger),
    Column("variant", Boolean, nullable=False),
    Column("worker_copy", Boolean, nullable=False),
    Column("uid", Text, nullable=False),
    Column("cluster", Text, nullable=False),  # empty without a clusterName
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("resource_version", Text, nullable=False),
    Column("owner_kind", Text),
    Column("owner_name", Text),
    Column("local_queue", Text),
    Column("cluster_queue", Text),
    Column("outcome", Text, nullable=False),
    Column("removed_by", Text),
    Column("reason", Text),
    Column("labels", JSON_TEXT, nullable=False),
    Column("evictions", JSON_TEXT, nullable=False),
    Column("requests", JSON_TEXT, nullable=False),
    Column("images", JSON_TEXT, nullable=False),
    Column("message", Text),
    Column("internal", JSON_TEXT),  # whatever a record has that no column holds
    Index("workloads_by_uid", "uid", unique=True),
    Index("workloads_by_name", "name"),
    Index("workloads_by_owner", "owner_name"),
    Index("workloads_by_creation", "created_at"),
    Index("workloads_by_end", "ended_at", "created_at"),
    Index("workloads_by_removal", "cluster", "removed_at"),
)

runs = Table(
    "runs",
    metadata,
    Column("workload_id", ROW_ID, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("admitted_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("number", Integer, primary_key=True),  # from 1
    Column("estimated", Boolean, nullable=False),
    Column("unseen", Boolean, nullable=False),
    Column("ended_by", Text),
    Column("preemptor_uid", Text),
    Column("preempted_by", Text),
    Column("cluster_queue", Text),
    Column("delegated_to", Text),
    Column("usage", JSON_TEXT, nullable=False),
    Column("shrinks", JSON_TEXT, nullable=False),
    Column("internal", JSON_TEXT),
    sqlite_with_rowid=False,
)

recordings = Table(
    "recordings",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("started_at", Double, primary_key=True),
    Column("ended_at", Double, nullable=False),
)

prunings = Table(
    "prunings",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("pruned_until", Double, nullable=False),  # the latest removal whose record has been dropped
)

deleting = Table(
    "deleting",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("reasons", JSON_TEXT, nullable=False),  # by UID, for the Workloads that the sweep under way may delete
)


def create(connection: Connection) -> None:
    """A new store, just as the migrations would make it. Alembic would stay in the daemon's memory, at 12 MB."""
    metadata.create_all(connection)
    connection.exec_driver_sql(create_allocations_1(connection.dialect.name))
    connection.exec_driver_sql(
        f"CREATE TABLE {FORMAT_TABLE} (version_num VARCHAR(32) NOT NULL, "
        f"CONSTRAINT {FORMAT_TABLE}_pkc PRIMARY KEY (version_num))"
    )
    connection.exec_driver_sql(f"INSERT INTO {FORMAT_TABLE} VALUES ('{FORMAT}')")
