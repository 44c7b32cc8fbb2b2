import time
from dataclasses import replace
from itertools import chain
from typing import Any

from kueue_gc.app.history_source import HistorySource, collect_garbage_rarely, parse_query, reader_settings
from kueue_gc.app.options import Options
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.output import write_records


def history(options: Options, job: str | None, output: str, uid: str | None, limit: int | None, **filters: Any) -> None:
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
