"""Writes the page. The charts are drawn here, so they show where scripts do not run; the script fills the table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, BinaryIO

import msgspec
from markupsafe import Markup

from kueue_gc.console.page.shell import write_html
from kueue_gc.console.text import printable
from kueue_gc.core.decision import Action, Reason
from kueue_gc.core.durations import NEVER, format_age, format_duration, format_time
from kueue_gc.core.explanation import MEANINGS
from kueue_gc.core.policy import Match, Retention
from kueue_gc.core.records import Workload
from kueue_gc.report.comparison import CHANGES, Comparison, detail_of, reason_of
from kueue_gc.report.report import NO_RULE, Report, stays_for_ever

DAYS = 30

_DAY = 86400
_NAMESPACES = 8
_AGES = {"0-1d": _DAY, "1-3d": 3 * _DAY, "3-7d": 7 * _DAY, "7-30d": 30 * _DAY, "30-90d": 90 * _DAY, "older": NEVER}


@dataclass
class Bar:
    label: str = ""
    note: str = ""
    rows: dict[str, str] = field(default_factory=dict)  # A click on the bar lists the rows that have these values.
    delete: int = 0
    keep: int = 0
    delete_bytes: int = 0

    @property
    def total(self) -> int:
        return self.delete + self.keep

    def count(self, action: Action, workload: Workload) -> None:
        if action is Action.DELETE:
            self.delete += 1
            self.delete_bytes += workload.size
        else:
            self.keep += 1


def by_namespace(fates: Iterable[tuple[Action, Workload]], most: Callable[[Bar], int]) -> list[Bar]:
    found: dict[str, Bar] = {}
    for action, workload in fates:
        name = workload.namespace
        (found.get(name) or found.setdefault(name, Bar(name, rows={"namespace": name}))).count(action, workload)
    bars = sorted(found.values(), key=lambda bar: (-most(bar), -bar.total, bar.label))
    if len(bars) <= _NAMESPACES + 1:
        return bars
    rest = bars[_NAMESPACES:]
    others = Bar(
        f"{len(rest):,} more",
        delete=sum(bar.delete for bar in rest),
        keep=sum(bar.keep for bar in rest),
        delete_bytes=sum(bar.delete_bytes for bar in rest),
    )
    return [*bars[:_NAMESPACES], others]


def by_reason(report: Report) -> list[Bar]:
    bars = {reason: Bar(reason, MEANINGS[reason], {"reason": reason}) for reason in Reason}
    for verdict in report.verdicts:
        bars[verdict.reason].count(verdict.action, verdict.workload)
    return sorted((bar for bar in bars.values() if bar.total), key=lambda bar: (-bar.delete, -bar.keep))


def by_age(report: Report) -> list[Bar]:
    """Counts by the time since each finished, or else since it was created. One that cannot be read has no age."""
    bars = [(Bar(label), limit) for label, limit in _AGES.items()]
    for verdict in report.verdicts:
        if since := verdict.workload.finished_at or verdict.workload.created_at:
            age = report.plan.at - since
            next(bar for bar, limit in bars if age < limit).count(verdict.action, verdict.workload)
    return [bar for bar, _ in bars]


def falling_due(report: Report) -> list[Bar]:
    """Counts what is kept now and due later, for each 24 hours after the plan's moment."""
    at = report.plan.at
    first = date.fromisoformat(str(format_time(at))[:10])
    days = (first + timedelta(days=min(day + 1, (date.max - first).days)) for day in range(DAYS))
    bars = [Bar(f"{day.day} {day:%b}") for day in days]
    for verdict in report.verdicts:
        if verdict.action is Action.KEEP and verdict.due_at is not None and 0 < verdict.due_at - at <= DAYS * _DAY:
            bars[-int((at - verdict.due_at) // _DAY) - 1].count(Action.DELETE, verdict.workload)
    return bars


@dataclass(frozen=True)
class RuleLine:
    bar: Bar
    matches: str
    keeps: str


def by_rule(report: Report) -> list[RuleLine]:
    """Gives every rule, in the config's order, since one that matched nothing is most likely a mistake."""
    policy = report.plan.policy
    bars: defaultdict[str | None, Bar] = defaultdict(Bar)
    for verdict in report.verdicts:
        bars[verdict.rule].count(verdict.action, verdict.workload)
    lines = []
    holds = [(each.rule, each.match, "a hold: for ever") for each in policy.holds]
    others = [(each.rule, each.match, ", ".join(_keeps(each))) for each in (*policy.rules, policy.default)]
    for rule, match, keeps in (*holds, *others):
        if report.filter.rules and (rule or NO_RULE) not in report.filter.rules:
            continue
        bar = bars[rule]
        bar.label, bar.rows = rule or "No rule", {"rule": rule or ""}
        if rule:
            lines.append(RuleLine(bar, "; ".join(_matches(match)) or "everything", keeps))
        else:
            orphans = format_duration(policy.orphans_after.value)
            lines.append(RuleLine(bar, "whatever is left, and every orphan", f"{keeps}; orphans {orphans}"))
    return lines


def _matches(match: Match) -> Iterator[str]:
    for what, values in (
        ("namespaces", match.namespaces),
        ("a selector on", tuple(dict.fromkeys(term.key for term in match.selector.terms))),
        ("a Namespace selector on", tuple(dict.fromkeys(term.key for term in match.namespace_selector.terms))),
        ("LocalQueues", match.local_queues),
        ("ClusterQueues", match.cluster_queues),
        ("owners", match.owner_kinds),
        ("outcomes", match.outcomes),
    ):
        if values:
            yield f"{what} {', '.join(values)}"


def _keeps(retention: Retention) -> Iterator[str]:
    finished, failed = (
        "for ever" if each.value == NEVER else format_duration(each.value)
        for each in (retention.after_succeeded, retention.after_failed)
    )
    yield finished if failed == finished else f"{finished}, failed {failed}"
    for words, count in (("at least", retention.keep_last), ("at most", retention.keep_at_most)):
        if count:
            yield f"{words} {count.value:,} per {retention.group_by.value}"


def by_move(comparison: Comparison) -> list[Bar]:
    moves = Counter((pair.action, reason_of(pair.before), reason_of(pair.after)) for pair in comparison.changes)
    return [
        Bar(
            after,
            f"was {before}",
            {"action": CHANGES[action], "reason": after, "was": before},
            *((count, 0) if action is Action.DELETE else (0, count)),
        )
        for (action, before, after), count in moves.most_common()
    ]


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
        "namespaces": by_namespace(((each.action, each.workload) for each in report.verdicts), lambda bar: bar.delete),
        "reasons": by_reason(report),
        "ages": by_age(report),
        "days": falling_due(report),
        "for_ever": report.stays_for_ever(),
        "format_age": format_age,
        "rules": by_rule(report),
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
        "namespaces": by_namespace(
            ((pair.action, pair.workload) for pair in comparison.changes), lambda bar: bar.total
        ),
        "moves": by_move(comparison),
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
