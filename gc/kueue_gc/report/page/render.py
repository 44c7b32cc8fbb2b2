"""Writes the page. The charts are drawn here, so they show where scripts do not run; the script fills the table."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources import files
from typing import Any, BinaryIO

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kueue_gc import __version__
from kueue_gc.core.durations import format_time
from kueue_gc.observe.comparison import CHANGES, Comparison, detail_of, reason_of
from kueue_gc.observe.page import figures
from kueue_gc.observe.report import Report
from kueue_gc.observe.text import format_bytes, printable

_PACKAGE = "kueue_gc.observe.page"
_SHARED = ("namespace", "action", "reason", "rule", "detail")  # the same few texts, over and over


def write_page(result: Report | Comparison, out: BinaryIO) -> None:
    templates = Environment(
        loader=PackageLoader(_PACKAGE, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters |= {"number": "{:,}".format, "bytes": format_bytes, "share": _share}
    style, script = (files(_PACKAGE).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    if isinstance(result, Comparison):
        report, name, values = result.before, "comparison.html", _comparison(result)
    else:
        report, name, values = result, "report.html", _report(result)
    page = templates.get_template(name).generate(
        values,
        result=result,
        cluster=report.cluster,
        at=format_time(report.plan.at),
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        # Should escaping ever fail, nothing but this style and this script can run, and nothing can be fetched.
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    out.writelines(piece.encode() for piece in page)


def _report(report: Report) -> dict[str, Any]:
    return {
        "summary": report.summary(),
        "namespaces": figures.by_namespace(
            ((each.action, each.workload) for each in report.verdicts), lambda bar: bar.delete
        ),
        "reasons": figures.by_reason(report),
        "ages": figures.by_age(report),
        "days": figures.falling_due(report),
        "rules": figures.by_rule(report),
        "rows": _rows(report.entries()),
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    def entries() -> Iterator[dict[str, Any]]:
        for pair in comparison.changes:
            entry = comparison.entry(pair)
            yield (entry | (entry["after"] or {"rule": None, "due_at": None})) | {
                "action": CHANGES[pair.action],
                "reason": reason_of(pair.after),
                "detail": f"{detail_of(entry)} (was {reason_of(pair.before)})",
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
    """The table as JSON, in pieces. A row gives each text that repeats as its place in `texts`."""
    texts: dict[str, int] = {}
    yield Markup('{"rows":[')
    for index, entry in enumerate(entries):
        shared = (texts.setdefault(entry[key] or "", len(texts)) for key in _SHARED)
        row = [printable(entry["name"]), printable(entry["owner"] or ""), entry["due_at"], entry["bytes"], *shared]
        yield _json(row, ",\n" if index else "\n")
    yield _json([printable(text) for text in texts], '\n],"texts":') + "}"


def _json(value: object, before: str) -> Markup:
    # Only a < can end a script element or change how it is parsed.
    return Markup(before + msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _share(count: int, whole: int) -> float:
    """A percentage for drawing: what is not zero stays visible."""
    return round(max(100 * count / whole, 0.8), 2) if count else 0
