"""This reads and writes the periods in which each ClusterQueue had each nominal quota."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from kueue_gc.history.records.quota import QuotaSnapshot
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.tables import quota_periods

_LONGEST_NAME = 400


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

    @property
    def pool(self) -> tuple[str, str, str]:
        return self.cluster_queue, self.flavor, self.resource


def read_quota_periods(connection: Connection, clusters: Sequence[str]) -> list[QuotaPeriod]:
    """Gives the periods of these clusters, or of all if none is named, the oldest first."""
    table = quota_periods
    statement = select(table).where(*([table.c.cluster.in_(clusters)] if clusters else [])).order_by(table.c.started_at)
    return [QuotaPeriod(**row) for row in connection.execute(statement).mappings()]


def save_quota(database: Database, cluster: str, snapshot: QuotaSnapshot) -> None:
    """Ends each period whose quota is no longer in force, and begins one for each quota that is new."""
    new = {period.pool: period for period in _periods_of(cluster, snapshot)}
    unreadable = {name for name, queue in snapshot.queues.items() if queue.nominal is None}
    in_force = select(quota_periods).where(quota_periods.c.cluster == cluster, quota_periods.c.ended_at.is_(None))
    with database.transaction(writing=True) as connection:
        ended = []
        for row in connection.execute(in_force.with_for_update()).mappings().all():
            old = QuotaPeriod(**row)
            pool, at = old.pool, max(snapshot.at, old.started_at)  # Another leader's clock may have been ahead.
            if pool in new and new[pool]._replace(started_at=old.started_at) == old:
                del new[pool]
            elif old.cluster_queue not in unreadable:
                ended.append(old._replace(ended_at=at))
                if pool in new:
                    new[pool] = new[pool]._replace(started_at=at)
        # A period that ends in the second in which it began is overwritten by the one that follows it.
        upsert = database.backend.upsert(quota_periods, [column.name for column in quota_periods.primary_key])
        for periods in (ended, list(new.values())):
            if periods:
                connection.execute(upsert, [period._asdict() for period in periods])


def _periods_of(cluster: str, snapshot: QuotaSnapshot) -> Iterator[QuotaPeriod]:
    for name, queue in snapshot.queues.items():
        for (flavor, resource), nominal in (queue.nominal or {}).items():
            yield QuotaPeriod(
                cluster=cluster,
                cluster_queue=name,
                flavor=flavor,
                # PostgreSQL refuses a NUL in text, and a long value in an index. Kueue does not check this name.
                resource=resource.replace("\0", "\ufffd")[:_LONGEST_NAME],
                started_at=snapshot.at,
                ended_at=None,
                nominal=nominal,
                cohort=queue.cohort,
                all_namespaces=snapshot.all_namespaces,
            )
