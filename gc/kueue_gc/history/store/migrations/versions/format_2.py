"""The second format adds the journal's intents, the store's identity, truer runs and the queues' quota.

Once it is released, a change to the tables is a new revision, never an edit here.
"""

import json
import time
import uuid

from alembic import op
from sqlalchemy import Boolean, Column, Connection, Double, Integer, Text, text
from sqlalchemy.dialects.postgresql import JSON

from kueue_gc.history.store.views import create_views_2

revision = "2"
down_revision = "1"

_JSON = Text().with_variant(JSON(), "postgresql")
_NEW_TABLES = ("store_identity", "quota_periods", "byte_resources", "forgettings")
_NEW_VIEWS = ("quotas",)
_GRANTS_ON_WORKLOADS = """
SELECT granted.privilege_type,
       CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END
FROM pg_class, aclexplode(relacl) AS granted WHERE pg_class.oid = to_regclass('workloads')
"""
_OWNER_OF_WORKLOADS = "SELECT relowner::regrole::text FROM pg_class WHERE oid = to_regclass('workloads')"


def upgrade() -> None:
    connection = op.get_bind()
    _add_columns()
    _create_tables()
    op.create_index("workloads_by_namespace", "workloads", ["namespace", "created_at"])
    connection.execute(text("INSERT INTO store_identity VALUES (:id)"), {"id": str(uuid.uuid4())})
    # Each run gets its record's queue now, so that old hours stay where they were if the job moves later.
    op.execute("UPDATE runs SET local_queue = (SELECT local_queue FROM workloads WHERE id = runs.workload_id)")
    _open_intents(connection)
    for statement in create_views_2(connection.dialect.name):
        connection.exec_driver_sql(statement)
    if connection.dialect.name == "postgresql":
        _share_as_workloads_is_shared(connection)


def _add_columns() -> None:
    op.add_column("workloads", Column("check_retries", Integer))
    op.add_column("workloads", Column("removed_by_certain", Boolean))
    op.add_column("workloads", Column("intent", _JSON))
    op.add_column("workloads", Column("reservations", _JSON))
    op.add_column("runs", Column("local_queue", Text))
    op.add_column("runs", Column("reserved_at", Double))
    op.add_column("runs", Column("evicted_at", Double))
    op.add_column("runs", Column("stopped_seconds", Double))
    op.add_column("runs", Column("unready_seconds", Double))
    op.add_column("runs", Column("preemption_reason", Text))
    op.add_column("runs", Column("unready", _JSON))


def _create_tables() -> None:
    op.create_table("store_identity", Column("id", Text, primary_key=True))
    op.create_table(
        "quota_periods",
        Column("cluster", Text, primary_key=True),
        Column("cluster_queue", Text, primary_key=True),
        Column("flavor", Text, primary_key=True),
        Column("resource", Text, primary_key=True),
        Column("started_at", Double, primary_key=True),
        Column("ended_at", Double),
        Column("nominal", Double, nullable=False),
        Column("cohort", Text),
        Column("all_namespaces", Boolean, nullable=False),
    )
    op.create_table("byte_resources", Column("resource", Text, primary_key=True))
    op.create_table(
        "forgettings",
        Column("cluster", Text, primary_key=True),
        Column("forgotten_until", Double, nullable=False),
    )


def _open_intents(connection: Connection) -> None:
    """Format 1 listed what a sweep was about to delete. Each of those that may still exist gets an intent."""
    update = text("UPDATE workloads SET intent = :intent WHERE uid = :uid AND removed_at IS NULL")
    for reasons in connection.scalars(text("SELECT CAST(reasons AS text) FROM deleting")).all():
        for uid, reason in json.loads(reasons).items():
            connection.execute(update, {"uid": uid, "intent": json.dumps([reason, time.time(), [""]])})
    op.drop_table("deleting")


def _share_as_workloads_is_shared(connection: Connection) -> None:
    """Readers, and other clusters' writers, get the same rights to what is new. PostgreSQL quotes the roles' names."""
    grants = connection.execute(text(_GRANTS_ON_WORKLOADS)).all()
    owner = connection.scalar(text(_OWNER_OF_WORKLOADS))
    for name in (*_NEW_TABLES, *_NEW_VIEWS):
        statements = [f"GRANT {privilege} ON {name} TO {role}" for privilege, role in grants]
        for statement in (f"ALTER TABLE {name} OWNER TO {owner}", *statements):
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
