from typing import Any

import click

from kueue_gc.app.history_options import collect_garbage_rarely, filter_options, parse_query, reader_settings
from kueue_gc.app.options import Options, common_options, output_option
from kueue_gc.core.errors import ConfigError, OperationError


@click.command(short_help="Show what happened to a job, also once its Workload is gone.")
@click.argument("job", metavar="[NAMESPACE/NAME]", required=False)
@common_options
@output_option("table", "json", "csv")
@filter_options
@click.option("--uid", metavar="UID", help="The one record of the Workload with this UID.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="The newest N. A table has 50 without it.")
def history(options: Options, job: str | None, output: str, uid: str | None, limit: int | None, **filters: Any) -> None:
    """Show one job's timeline, or list the newest records.

    NAME is the Workload's or its owner's. It reads the store in history.url, or else the cluster's history API with
    your own rights.

    \b
    Examples:
      kueue-gc history vision/train
      kueue-gc history -n vision --outcome failed --since 7d
      kueue-gc history -l team=vision --since 2026-01-01 --until 2026-02-01 -o csv
    """
    import time
    from dataclasses import replace
    from itertools import chain

    from kueue_gc.app.history_source import HistorySource
    from kueue_gc.history.output import write_records

    collect_garbage_rarely()
    settings, now = reader_settings(options), time.time()
    source = HistorySource(options, settings)
    zone = source.zone
    query = parse_query(options, filters, now, zone)
    filtered = query != type(query)(namespaces=query.namespaces)
    if job is not None:
        namespace, slash, name = job.rpartition("/")
        if not (name and job.isprintable()) or "/" in namespace or (slash and not namespace):
            raise ConfigError(f"{job!r} does not name a job; write NAMESPACE/NAME")
        query = replace(query, name=name, namespaces=(namespace,) if namespace else query.namespaces)
    if uid is not None:
        if not (uid.strip() and uid.isprintable()):
            raise ConfigError("--uid: is empty, or is not plain text")
        query, job = replace(query, uid=uid.strip()), job or f"the UID {uid}"
    records = source.newest(query, now, limit)
    first = next(records, None)
    if job and not first:
        hint = " that matches the filters" if filtered else "; `kueue-gc history` lists the newest"
        raise OperationError(f"history has no record of {job}{hint}")
    write_records(chain([first] if first else [], records), output, limit, named=bool(job), zone=zone)
