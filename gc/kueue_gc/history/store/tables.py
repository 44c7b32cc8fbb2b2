"""These are the tables of the current format. An older store reaches them by `migrations`.

docs/store.md describes the public ones. Times are seconds since the epoch, so that the same
arithmetic works on both databases.
"""

import uuid
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    insert,
    text,
)
from sqlalchemy.types import UserDefinedType

from kueue_gc.history.store.views import create_views_2, create_views_3

FORMAT = 3
FORMAT_TABLE = "kueue_gc_format"


class _Json(UserDefinedType[str]):
    """The column is JSON for those who use SQL. It is text to us, since msgspec reads it straight into records."""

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
    Column("cluster", Text, nullable=False),  # This is empty without a clusterName.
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
    Column("internal", JSON_TEXT),  # This has whatever no other column holds.
    Column("check_retries", Integer),
    Column("removed_by_certain", Boolean),
    Column("intent", JSON_TEXT),
    Column("reservations", JSON_TEXT),
    Index("workloads_by_uid", "uid", unique=True),
    Index("workloads_by_name", "name"),
    Index("workloads_by_owner", "owner_name"),
    Index("workloads_by_creation", "created_at"),
    Index("workloads_by_end", "ended_at", "created_at"),
    Index("workloads_by_removal", "cluster", "removed_at"),
    Index("workloads_by_namespace", "namespace", "created_at"),
)

runs = Table(
    "runs",
    metadata,
    Column("workload_id", ROW_ID, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("admitted_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("number", Integer, primary_key=True),  # The first run has the number 1.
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
    Column("local_queue", Text),
    Column("reserved_at", Double),
    Column("evicted_at", Double),
    Column("stopped_seconds", Double),  # It was stopped for this much of the wait before the run.
    Column("unready_seconds", Double),  # While the run lasts, a period still open is left out.
    Column("preemption_reason", Text),
    Column("unready", JSON_TEXT),
    sqlite_with_rowid=False,
)

# These three hold what `records/stretches.py` works out from a record, and its classes describe the columns.
stretch_keys = Table(
    "stretch_keys",
    metadata,
    Column("id", Integer, Identity(), primary_key=True),
    Column("digest", BigInteger, nullable=False),  # A writer finds a key by this hash of all but its cluster.
    Column("cluster", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("local_queue", Text),
    Column("cluster_queue", Text),
    Column("labels", JSON_TEXT, nullable=False),
    Column("usage", JSON_TEXT, nullable=False),
    Column("state", Text, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("evicted", Boolean, nullable=False),
    Column("knows_readiness", Boolean, nullable=False),
    Column("knows_reservation", Boolean, nullable=False),
    Column("knows_retries", Boolean, nullable=False),
    Column("eviction_reason", Text),
    Column("not_granted", JSON_TEXT, nullable=False),
    Index("stretch_keys_by_digest", "cluster", "digest"),
)

stretches = Table(
    "stretches",
    metadata,
    Column("workload_id", ROW_ID, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),  # One that lasts counts as far as its cluster was recorded, or its Workload seen.
    Column("wait", Double),
    Column("run", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),  # This only tells the rows of one run apart.
    Column("key_id", Integer, ForeignKey("stretch_keys.id"), nullable=False),
    Column("evictions", Integer),
    Column("check_retries", Integer),
    Column("multikueue", Boolean, nullable=False),
    Index("stretches_by_key", "key_id"),
    sqlite_with_rowid=False,
)

_NEVER_ADMITTED = text("first_admitted_at IS NULL")

waits = Table(
    "waits",
    metadata,
    Column("workload_id", ROW_ID, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("first_admitted_at", Double),
    Column("number", Integer, primary_key=True),
    Column("key_id", Integer, ForeignKey("stretch_keys.id"), nullable=False),
    Column("multikueue", Boolean, nullable=False),
    Index("waits_by_key", "key_id"),
    Index("waits_never_admitted", "ended_at", sqlite_where=_NEVER_ADMITTED, postgresql_where=_NEVER_ADMITTED),
    sqlite_with_rowid=False,
)

clusters = Table(
    "clusters",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("uid", Text),  # The UID of the cluster's kube-system.
    Column("keep", Double),  # In seconds. It is null until a writer stores one, and infinite for never.
    Column("daemon_seen_at", Double),  # A daemon last saved its progress then.
    Column("label_keys", Text),  # The keys of the labels that the daemon records, as JSON.
)

# The records of these periods were saved, and then lost in a failover or a restore.
losses = Table(
    "losses",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("started_at", Double, primary_key=True),
    Column("ended_at", Double, nullable=False),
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
    Column("pruned_until", Double, nullable=False),  # This is the latest removal whose record has been dropped.
)

forgettings = Table(
    "forgettings",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("forgotten_until", Double, nullable=False),  # This is the latest end of a record that `store forget` erased.
)

quota_periods = Table(
    "quota_periods",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("cluster_queue", Text, primary_key=True),
    Column("flavor", Text, primary_key=True),
    Column("resource", Text, primary_key=True),
    Column("started_at", Double, primary_key=True),
    Column("ended_at", Double),  # This is null while the quota is in force.
    Column("nominal", Double, nullable=False),
    Column("cohort", Text),
    Column("all_namespaces", Boolean, nullable=False),  # The recorder's scope left no namespace out.
)

# Kueue has written the amounts of these resources with a binary suffix, such as Gi.
byte_resources = Table("byte_resources", metadata, Column("resource", Text, primary_key=True))

# Its one row tells this store from every other, and from a copy of it.
store_identity = Table("store_identity", metadata, Column("id", Text, primary_key=True))


def create(connection: Connection) -> None:
    """Makes a new store just as the migrations would, but without Alembic, which takes 12 MB of the daemon's memory."""
    metadata.create_all(connection, checkfirst=False)  # A check would take a table in another schema for ours.
    connection.execute(insert(store_identity), {"id": str(uuid.uuid4())})
    for statement in (*create_views_2(connection.dialect.name), *create_views_3(connection.dialect.name)):
        connection.exec_driver_sql(statement)
    connection.exec_driver_sql(
        f"CREATE TABLE {FORMAT_TABLE} (version_num VARCHAR(32) NOT NULL, "
        f"CONSTRAINT {FORMAT_TABLE}_pkc PRIMARY KEY (version_num))"
    )
    connection.exec_driver_sql(f"INSERT INTO {FORMAT_TABLE} VALUES ('{FORMAT}')")
