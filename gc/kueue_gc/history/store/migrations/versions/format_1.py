"""The first format. Stores of it exist, so a change to the tables is a new revision, never an edit here."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text
from sqlalchemy.dialects.postgresql import JSON

revision = "1"
down_revision = None

_JSON = Text().with_variant(JSON(), "postgresql")
_ID = BigInteger().with_variant(Integer(), "sqlite")

# One row for each resource of each stretch of a run in which its amounts stay the same, counted once.
_ALLOCATIONS = """
CREATE VIEW allocations AS
SELECT * FROM (
  SELECT w.cluster, w.namespace, w.name, w.uid, w.local_queue, r.cluster_queue, w.labels, r.number AS run,
         {resource} AS resource, {flavor} AS flavor, {amount} AS amount, r.estimated,
         {greatest}(r.admitted_at, {start}) AS started_at,
         {least}(coalesce({next_start}, 1e18), coalesce(
           r.ended_at, w.ended_at, w.unwatched_since,
           {greatest}(w.seen_at, coalesce((SELECT max(ended_at) FROM recordings WHERE cluster = w.cluster), 0))
         )) AS ended_at
  FROM workloads w JOIN runs r ON r.workload_id = w.id, {stretches}
  WHERE NOT w.variant AND (r.delegated_to IS NULL OR NOT EXISTS (
    SELECT 1 FROM workloads c JOIN runs ON runs.workload_id = c.id
    WHERE c.name = w.name AND c.namespace = w.namespace AND c.worker_copy AND c.cluster <> w.cluster
      AND c.created_at <= coalesce(w.ended_at, 1e18) AND coalesce(c.ended_at, 1e18) >= w.created_at
  ))
) AS stretches WHERE ended_at > started_at
"""
_DIALECTS = {
    "sqlite": {
        "stretches": "json_each('[[0,' || r.usage || ']' || CASE r.shrinks WHEN '[]' THEN ']' "
        "ELSE ',' || substr(r.shrinks, 2) END) s, json_each(s.value, '$[1]') a",
        "start": "json_extract(s.value, '$[0]')",
        "next_start": "json_extract(r.shrinks, '$[' || s.key || '][0]')",
        "resource": "json_extract(a.value, '$[0]')",
        "flavor": "json_extract(a.value, '$[1]')",
        "amount": "json_extract(a.value, '$[2]')",
        "greatest": "max",
        "least": "min",
    },
    "postgresql": {
        "stretches": "jsonb_array_elements(jsonb_build_array(jsonb_build_array(0, r.usage)) || "
        "CAST(r.shrinks AS jsonb)) WITH ORDINALITY s(value, place), jsonb_array_elements(s.value -> 1) a(value)",
        "start": "CAST(s.value ->> 0 AS double precision)",
        "next_start": "CAST(r.shrinks -> CAST(s.place - 1 AS integer) ->> 0 AS double precision)",
        "resource": "a.value ->> 0",
        "flavor": "a.value ->> 1",
        "amount": "CAST(a.value ->> 2 AS double precision)",
        "greatest": "greatest",
        "least": "least",
    },
}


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
    op.execute(_ALLOCATIONS.format(**_DIALECTS[op.get_bind().dialect.name]))
