import sys

import click

from kueue_gc.app.options import Options, at_option, common_options, dump_option, output_option


@click.command()
@common_options
@output_option("table", "json")
@at_option
@dump_option
@click.option("--all", "every_row", is_flag=True, help="List every Workload in the table.")
def report(options: Options, output: str, at: float | None, dumps: tuple[str, ...], every_row: bool) -> None:
    """Show what would be deleted, and why the rest stay. Never writes."""
    from kueue_gc.app.planning import fail_if_degraded, read_report
    from kueue_gc.observe.report import write_json

    result = read_report(options, options.settings(), at, dumps)
    if output == "json":
        write_json(result, sys.stdout.buffer)
    else:
        from kueue_gc.observe.report_table import write_table

        write_table(result, every_row)
    fail_if_degraded(result.plan)
