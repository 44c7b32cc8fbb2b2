"""`explain` answers for a name that no Workload has: from history, or else from the job of that name."""

import json
import time
from functools import partial

import click

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import get_record
from kueue_gc.api.query import Query
from kueue_gc.app.history_source import HistorySource
from kueue_gc.app.named_job import NamedJob, decode_job, likeliest, why_it_has_no_workload
from kueue_gc.app.options import Options
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.console.terminal import open_console, say
from kueue_gc.core.errors import OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.history.api.client import NotServedError
from kueue_gc.history.entries import SCHEMA, entry
from kueue_gc.history.lives.life import Life
from kueue_gc.history.output import show_timelines
from kueue_gc.history.query import RecordQuery, StoredLife
from kueue_gc.history.store.backend import NoStoreYet

_NO_RECORD = "History has no record of it"


def explain_without_workload(options: Options, settings: Settings, namespace: str, name: str, output: str) -> None:
    """Shows the newest record of that name in this cluster, or raises OperationError with what else is known."""
    job = _find_job(options.connect(settings), to_policy(settings, (namespace,)), namespace, name)
    try:
        source = HistorySource(options, settings)
        record, why_not = _newest_record(source, settings, namespace, name), _NO_RECORD
    except NoStoreYet:
        record, why_not = None, _NO_RECORD
    except NotServedError:
        record, why_not = None, "This cluster does not serve history; an admin can turn on historyApi.enabled"
    except OperationError as error:
        record, why_not = None, f"History could not be read: {error}"

    if record is None or (job and _is_of_an_earlier_job(record.life, job)):
        raise OperationError(_without_record(namespace, name, job, why_not))
    if output == "json":
        click.echo(json.dumps({"schema": SCHEMA, "gone": True, **entry(*record)}, indent=2))
    else:
        say(open_console(), "This Workload is gone. This is its record in history.", "dim")
        show_timelines([record], source.zone)


def _find_job(cluster: Cluster, policy: Policy, namespace: str, name: str) -> NamedJob | None:
    """Looks among the kinds of owner that the cluster serves and the caller may read."""
    found = []
    for kind in policy.owner_rules:
        try:
            query = Query(cluster.discovery.resource(kind), partial(decode_job, policy, kind), namespace)
            found.append(get_record(cluster.client.without_retries(), query, name))
        except ClusterError as error:
            if isinstance(error, StoppedError) or error.is_unreachable:
                raise
    return likeliest(found)


def _newest_record(source: HistorySource, settings: Settings, namespace: str, name: str) -> StoredLife | None:
    own_cluster = (settings.cluster_name or "",) if settings.history.enabled else ()
    query = RecordQuery(name=name, namespaces=(namespace,), clusters=own_cluster)
    return next(source.newest(query, time.time(), 1), None)


def _is_of_an_earlier_job(life: Life, job: NamedJob) -> bool:
    """A job is often submitted again under its old name, and the old one's record says nothing of the new one."""
    if job.state.done:
        return life.removed_at is not None and life.removed_at < job.created_at
    return life.created_at < job.created_at


def _without_record(namespace: str, name: str, job: NamedJob | None, why_not: str) -> str:
    if job is None:
        return (
            f"there is no Workload {namespace}/{name}, and no job of that name was found; "
            f"`kubectl get workloads -n {namespace}` lists those that exist. {why_not}"
        )
    return f"{why_it_has_no_workload(job)}. {why_not}" if job.state.done else why_it_has_no_workload(job)
