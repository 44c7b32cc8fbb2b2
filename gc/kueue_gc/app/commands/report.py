import sys

import click

from kueue_gc.app.options import Options, at_option, common_options, output_option
from kueue_gc.cluster.errors import ClusterError


@click.command()
@common_options
@output_option("table", "json")
@at_option
@click.option("--all", "every_row", is_flag=True, help="List every Workload in the table.")
def report(options: Options, output: str, at: float | None, every_row: bool) -> None:
    """Show what would be deleted, and why the rest stay. Never writes."""
    from kueue_gc.app.collector import failure_of
    from kueue_gc.app.planning import read_report
    from kueue_gc.observe.report import write_json

    result = read_report(options, options.settings(), at)
    if output == "json":
        write_json(result, sys.stdout.buffer)
    else:
        from kueue_gc.observe.report_table import write_table

        write_table(result, every_row)
    if failure := failure_of(result.plan, None):
        raise ClusterError(failure)
