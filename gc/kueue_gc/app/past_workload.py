"""`explain` answers from history for a Workload that is gone."""

import json
import time
from zoneinfo import ZoneInfo

import click

from kueue_gc.app.history_source import newest_records
from kueue_gc.app.options import Options
from kueue_gc.config.settings import Settings
from kueue_gc.console.terminal import open_console, say
from kueue_gc.core.errors import OperationError
from kueue_gc.history.entries import SCHEMA, entry
from kueue_gc.history.output import show_timelines
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.remote.client import NotServedError
from kueue_gc.history.store.backend import NoStoreYet


def explain_from_history(options: Options, settings: Settings, namespace: str, name: str, output: str) -> bool:
    """Shows the newest record of that name in this cluster, and returns False if there is none."""
    own_cluster = (settings.cluster_name or "",) if settings.history.enabled else ()
    query = RecordQuery(name=name, namespaces=(namespace,), clusters=own_cluster)
    try:
        record = next(newest_records(options, settings, query, time.time(), 1), None)
    except (NoStoreYet, NotServedError):
        return False
    except OperationError as error:
        raise OperationError(f"there is no Workload {namespace}/{name}, and no answer from {error}") from None
    if record is None:
        return False
    if output == "json":
        click.echo(json.dumps({"schema": SCHEMA, "gone": True, **entry(*record)}, indent=2))
    else:
        say(open_console(), "This Workload is gone. This is its record in history.", "dim")
        show_timelines([record], ZoneInfo(settings.time_zone))
    return True
