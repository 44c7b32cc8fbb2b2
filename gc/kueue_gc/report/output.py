"""Writes a report or a comparison to stdout. Each format's libraries are imported only if it is chosen."""

import sys

from kueue_gc.console.formats import write_csv, write_json
from kueue_gc.console.text import complain
from kueue_gc.report.comparison import Comparison
from kueue_gc.report.report import Report


def write(result: Report | Comparison, output: str, every_row: bool) -> None:
    if output == "json":
        write_json(result.head(), result.entries(), sys.stdout.buffer)
    elif output == "csv":
        write_csv(result.COLUMNS, result.entries(), sys.stdout)
        for warning in result.warnings:  # Warnings go to stderr, as a spreadsheet has no place for them.
            complain(f"warning: {warning}")
    elif output == "html":
        from kueue_gc.report.page.render import write_page

        write_page(result, sys.stdout.buffer)
    else:
        from kueue_gc.report import table

        if isinstance(result, Comparison):
            table.write_comparison(result, every_row)
        else:
            table.write_report(result, every_row)
    sys.stdout.flush()
