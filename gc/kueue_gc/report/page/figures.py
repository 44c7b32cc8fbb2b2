"""This works out the numbers behind the page's charts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta

from kueue_gc.core.decision import Action, Reason
from kueue_gc.core.durations import NEVER, format_duration, format_time
from kueue_gc.core.explanation import MEANINGS
from kueue_gc.core.policy import Match, Retention
from kueue_gc.core.records import Workload
from kueue_gc.report.comparison import CHANGES, Comparison, reason_of
from kueue_gc.report.filters import NO_RULE
from kueue_gc.report.report import Report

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
