"""Writes the page. The charts are drawn here, so they show where scripts do not run; the script fills the table."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from markupsafe import Markup

from kueue_gc.console.page.shell import write_html
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_age, format_time
from kueue_gc.report.comparison import CHANGES, Comparison, detail_of, reason_of
from kueue_gc.report.for_ever import stays_for_ever
from kueue_gc.report.page import figures
from kueue_gc.report.report import Report

_SHARED = ("namespace", "action", "reason", "rule", "detail", "was", "stays")  # These have the same few texts.


def write_page(result: Report | Comparison, out: BinaryIO) -> None:
    if isinstance(result, Comparison):
        report, name, values = result.before, "comparison.html", _comparison(result)
    else:
        report, name, values = result, "report.html", _report(result)
    values |= {"result": result, "cluster": report.cluster, "at": format_time(report.plan.at)}
    values["only_namespaces"] = " or ".join(report.plan.policy.scope.only)
    write_html("kueue_gc.report.page", name, values, out, script="page.js")


def _report(report: Report) -> dict[str, Any]:
    def entries() -> Iterator[dict[str, Any]]:
        for verdict in report.verdicts:
            yield report.entry(verdict) | {"stays": "for ever" if stays_for_ever(verdict, report.plan) else None}

    return {
        "summary": report.summary(),
        "namespaces": figures.by_namespace(
            ((each.action, each.workload) for each in report.verdicts), lambda bar: bar.delete
        ),
        "reasons": figures.by_reason(report),
        "ages": figures.by_age(report),
        "days": figures.falling_due(report),
        "for_ever": report.stays_for_ever(),
        "format_age": format_age,
        "rules": figures.by_rule(report),
        "rows": _rows(entries()),
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    def entries() -> Iterator[dict[str, Any]]:
        for pair in comparison.changes:
            entry, was = comparison.entry(pair), reason_of(pair.before)
            old_rule = f", under rule {pair.before.rule}" if pair.before and pair.before.rule else ""
            yield (entry | (entry["after"] or {"rule": None, "due_at": None})) | {
                "action": CHANGES[pair.action],
                "reason": reason_of(pair.after),
                "detail": f"{detail_of(entry)} (was {was}{old_rule})",
                "was": was,
            }

    return {
        "summary": comparison.summary,
        "namespaces": figures.by_namespace(
            ((pair.action, pair.workload) for pair in comparison.changes), lambda bar: bar.total
        ),
        "moves": figures.by_move(comparison),
        "rows": _rows(entries()),
    }


def _rows(entries: Iterable[dict[str, Any]]) -> Iterator[Markup]:
    """Yields the table as JSON, in pieces. A row gives each text that repeats as its place in `texts`."""
    texts: dict[str, int] = {}
    yield Markup('{"rows":[')
    for index, entry in enumerate(entries):
        shared = (texts.setdefault(entry.get(key) or "", len(texts)) for key in _SHARED)
        row = [printable(entry["name"]), printable(entry["owner"] or ""), entry["due_at"], entry["bytes"], *shared]
        yield _json(row, ",\n" if index else "\n")
    yield _json([printable(text) for text in texts], '\n],"texts":') + "}"


def _json(value: object, before: str) -> Markup:
    # Only a < can end a script element or change how it is parsed.
    return Markup(before + msgspec.json.encode(value).decode().replace("<", "\\u003c"))
