"""Asks a store for its usage, and gives a store quota."""

from zoneinfo import ZoneInfo

from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.quota import QuotaPeriod
from kueue_gc.history.store.reader import read_store
from kueue_gc.history.store.tables import quota_periods
from kueue_gc.history.usage.read import read_usage
from kueue_gc.history.usage.request import UsageRequest
from tests.history.stores import GPU, at

UTC = ZoneInfo("UTC")


def usage_of(url, *by, since=0, until=100, now=100, zone=UTC, only=None, **request):
    """The times are in hours from START, and `only` has the query's filters."""
    query = RecordQuery(since=at(since), until=at(until), **only or {})
    with read_store(lambda: url, at(now)) as reader:
        return read_usage(reader, UsageRequest(query=query, by=by, zone=zone, **request))


def column(usage, name, resource=None):
    """Gives one figure of each row, by the row's key. A key of one value stands for itself."""
    return {
        row.key[0] if len(row.key) == 1 else row.key: row.of(name, resource) if resource else row.figures[name]
        for row in usage.rows
    }


def quota(queue, nominal, start=0, end=None, flavor="a100", resource=GPU, cluster="prod", all_namespaces=True):
    return QuotaPeriod(cluster, queue, flavor, resource, at(start), at(end), nominal, "research", all_namespaces)


def give_quota(url, periods):
    database = Database(lambda: str(url), writer=True)
    with database.transaction(writing=True) as connection:
        connection.execute(quota_periods.insert(), [each._asdict() for each in periods])
    database.close()
