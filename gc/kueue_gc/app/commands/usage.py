import re
from typing import TYPE_CHECKING, Any

import click

from kueue_gc.app.history_options import collect_garbage_rarely, filter_options, parse_query, reader_settings
from kueue_gc.app.options import Options, common_options, output_option
from kueue_gc.core.errors import ConfigError

if TYPE_CHECKING:
    from kueue_gc.history.usage.result import Usage

_DEFAULT_PERIOD = 30 * 86400


@click.command(short_help="Show who used how many GPU-hours, and how long they waited.")
@common_options
@output_option("table", "json", "csv", "html")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY,...",
    help="cluster, namespace (the default), localQueue, clusterQueue, flavor, day, month or label:<key>.",
)
@click.option("--month", metavar="YYYY-MM", help="That month, in place of --since and --until.")
@filter_options
@click.option(
    "--breakdown",
    is_flag=True,
    help="Split one resource's hours into evicted, unready, borrowed and unused. By ClusterQueue unless told.",
)
@click.option(
    "--resource",
    metavar="NAME",
    help="Show only this one's hours, except in JSON. Without it, --breakdown and the page take the lead accelerator.",
)
def usage(
    options: Options,
    output: str,
    by: tuple[str, ...],
    month: str | None,
    breakdown: bool,
    resource: str | None,
    **filters: Any,
) -> None:
    """Show resource-hours of admitted quota, for the last 30 days unless told.

    -o html charts what each ClusterQueue held against its quota, and what evictions and unready pods took.

    It reads the store in history.url, or else the cluster's history API with your own rights.

    \b
    Examples:
      kueue-gc usage --since 7d --by label:team
      kueue-gc usage --month 2026-12 --by label:team --resource nvidia.com/gpu -o csv
      kueue-gc usage --since 2026-01-01 --until 2026-04-01 --by month,namespace,flavor -o csv
      kueue-gc usage --breakdown
      kueue-gc usage --by label:team -o html > usage.html
    """
    import time
    from dataclasses import replace

    from kueue_gc.app.history_source import HistorySource
    from kueue_gc.history.usage.request import UsageRequest, parse_keys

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


def write_usage(result: "Usage", output: str, breakdown: bool, resource: str | None) -> None:
    from kueue_gc.history.usage.output import write_breakdown, write_usage_csv, write_usage_json, write_usage_table
    from kueue_gc.history.usage.page.render import write_usage_page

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
