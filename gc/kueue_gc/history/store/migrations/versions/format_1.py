"""The first format. Stores of it exist, so a change to the tables is a new revision, never an edit here."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text
from sqlalchemy.dialects.postgresql import JSON

from kueue_gc.history.store.views import create_allocations_1

revision = "1"
down_revision = None

_JSON = Text().with_variant(JSON(), "postgresql")
_ID = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "workloads",
        Column("id", _ID, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("seen_at", Double, nullable=False),
        Column("ended_at", Double),
        Column("unwatched_since", Double),
        Column("removed_at", Double),
        Column("priority", BigInteger),
        Column("variant", Boolean, nullable=False),
        Column("worker_copy", Boolean, nullable=False),
        Column("uid", Text, nullable=False),
        Column("cluster", Text, nullable=False),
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
        Column("labels", _JSON, nullable=False),
        Column("evictions", _JSON, nullable=False),
        Column("requests", _JSON, nullable=False),
        Column("images", _JSON, nullable=False),
        Column("message", Text),
        Column("internal", _JSON),
    )
    op.create_index("workloads_by_uid", "workloads", ["uid"], unique=True)
    op.create_index("workloads_by_name", "workloads", ["name"])
    op.create_index("workloads_by_owner", "workloads", ["owner_name"])
    op.create_index("workloads_by_creation", "workloads", ["created_at"])
    op.create_index("workloads_by_end", "workloads", ["ended_at", "created_at"])
    op.create_index("workloads_by_removal", "workloads", ["cluster", "removed_at"])
    op.create_table(
        "runs",
        Column("workload_id", _ID, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
        Column("admitted_at", Double, nullable=False),
        Column("ended_at", Double),
        Column("number", Integer, primary_key=True),
        Column("estimated", Boolean, nullable=False),
        Column("unseen", Boolean, nullable=False),
        Column("ended_by", Text),
        Column("preemptor_uid", Text),
        Column("preempted_by", Text),
        Column("cluster_queue", Text),
        Column("delegated_to", Text),
        Column("usage", _JSON, nullable=False),
        Column("shrinks", _JSON, nullable=False),
        Column("internal", _JSON),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "recordings",
        Column("cluster", Text, primary_key=True),
        Column("started_at", Double, primary_key=True),
        Column("ended_at", Double, nullable=False),
    )
    op.create_table(
        "prunings",
        Column("cluster", Text, primary_key=True),
        Column("pruned_until", Double, nullable=False),
    )
    op.create_table(
        "deleting",
        Column("cluster", Text, primary_key=True),
        Column("reasons", _JSON, nullable=False),
    )
    op.execute(create_allocations_1(op.get_bind().dialect.name))
