"""This reads and writes the periods in which each ClusterQueue had each nominal quota."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from kueue_gc.history.store.formats import Tables


class QuotaPeriod(NamedTuple):
    cluster: str
    cluster_queue: str
    flavor: str
    resource: str
    started_at: float
    ended_at: float | None  # This is None while the quota is in force.
    nominal: float
    cohort: str | None
    all_namespaces: bool  # The recorder's scope left no namespace out.


def read_quota_periods(connection: Connection, tables: Tables, clusters: Sequence[str]) -> list[QuotaPeriod]:
    """Gives the periods of these clusters, or of all if none is named, the oldest first."""
    table = tables.quota_periods
    statement = select(table).where(*([table.c.cluster.in_(clusters)] if clusters else [])).order_by(table.c.started_at)
    return [QuotaPeriod(**row) for row in connection.execute(statement).mappings()]
