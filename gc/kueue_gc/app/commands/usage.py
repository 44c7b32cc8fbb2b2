from typing import TYPE_CHECKING, Any

import click

from kueue_gc.app.history_options import collect_garbage_rarely, filter_options, parse_query, reader_settings
from kueue_gc.app.options import Options, common_options, output_option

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
@filter_options
@click.option(
    "--breakdown",
    is_flag=True,
    help="Split one resource's hours into evicted, unready, borrowed and unused. By ClusterQueue unless told.",
)
@click.option(
    "--resource", metavar="NAME", help="What --breakdown and the page show. Without it, the most used accelerator."
)
def usage(
    options: Options, output: str, by: tuple[str, ...], breakdown: bool, resource: str | None, **filters: Any
) -> None:
    """Show resource-hours of admitted quota, for the last 30 days unless told.

    -o html charts what each ClusterQueue held against its quota, and what evictions and unready pods took.

    It reads the store in history.url, or else the cluster's history API with your own rights.

    \b
    Examples:
      kueue-gc usage --since 7d --by label:team
      kueue-gc usage --since 2026-01-01 --until 2026-04-01 --by month,namespace,flavor -o csv
      kueue-gc usage --breakdown
      kueue-gc usage --by label:team -o html > usage.html
    """
    import time
    from dataclasses import replace

    from kueue_gc.app.history_source import HistorySource
    from kueue_gc.history.usage.keys import parse_keys
    from kueue_gc.history.usage.request import UsageRequest

    collect_garbage_rarely()
    settings, now = reader_settings(options), time.time()
    source = HistorySource(options, settings)
    zone, keys = source.zone, parse_keys(by)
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


def write_usage(result: "Usage", output: str, breakdown: bool, resource: str | None) -> None:
    from kueue_gc.history.usage.output import write_usage_csv, write_usage_json
    from kueue_gc.history.usage.page.render import write_usage_page
    from kueue_gc.history.usage.tables import write_breakdown, write_usage_table

    if output == "html":
        write_usage_page(result, resource, breakdown)
    elif output == "table" and breakdown:
        write_breakdown(result, resource)
    else:
        {"table": write_usage_table, "json": write_usage_json, "csv": write_usage_csv}[output](result)
