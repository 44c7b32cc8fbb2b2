import re
import time
from dataclasses import replace
from typing import Any

from kueue_gc.app.history_source import HistorySource, collect_garbage_rarely, parse_query, reader_settings
from kueue_gc.app.options import Options
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.usage.output import write_breakdown, write_usage_csv, write_usage_json, write_usage_table
from kueue_gc.history.usage.page.render import write_usage_page
from kueue_gc.history.usage.request import UsageRequest, parse_keys
from kueue_gc.history.usage.result import Usage

_DEFAULT_PERIOD = 30 * 86400


def usage(
    options: Options,
    output: str,
    by: tuple[str, ...],
    month: str | None,
    breakdown: bool,
    resource: str | None,
    **filters: Any,
) -> None:
    if month is not None:
        if filters["since"] is not None or filters["until"] is not None:
            raise ConfigError("--month: names the whole period, so leave out --since and --until")
        filters["since"], filters["until"] = _month_and_the_next(month)
    if resource == "":  # An unset shell variable must not mean "all".
        raise ConfigError("--resource: is empty; name one, such as nvidia.com/gpu")
    collect_garbage_rarely()
    settings, now, keys = reader_settings(options), time.time(), parse_keys(by)
    source = HistorySource(options, settings)
    zone = source.zone
    query = parse_query(options, filters, now, zone)
    until = now if query.until is None else query.until
    since = until - _DEFAULT_PERIOD if query.since is None else query.since
    query = replace(query, since=since, until=until)
    if breakdown and not by and query.selects_whole_queues:
        keys = ("clusterQueue",)
    request = UsageRequest(
        query=query, by=keys, zone=zone, resource=resource, with_quota=breakdown or output != "table"
    )
    write_usage(source.usage(request, now, for_page=output == "html"), output, breakdown, resource)


def _month_and_the_next(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(20[0-9][0-9])-(0[1-9]|1[0-2])", text)):
        raise ConfigError(f"--month: {text[:80]!r}; write it like 2026-12")
    year, month = map(int, match.groups())
    return text, f"{year + month // 12}-{month % 12 + 1:02}"


def write_usage(result: Usage, output: str, breakdown: bool, resource: str | None) -> None:
    if output == "html":
        write_usage_page(result, resource, breakdown)
    elif output == "json":
        write_usage_json(result)
    elif output == "csv":
        write_usage_csv(result, resource)
    elif breakdown:
        write_breakdown(result, resource)
    else:
        write_usage_table(result, resource)
