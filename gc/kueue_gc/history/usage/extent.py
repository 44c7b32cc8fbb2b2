"""Words what a result covers: its period, its filters, how much of it was recorded, and why it may be empty."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from kueue_gc.core.selectors import Term
from kueue_gc.history.coverage import Coverage
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.result import Extent
from kueue_gc.history.wording import length_text, moment_text

_NEARLY_ALL = 0.95
_DAY = 86400


def extent_of(
    query: RecordQuery, since: float, until: float, zone: ZoneInfo, coverage: Coverage, unknown_labels: Sequence[str]
) -> Extent:
    """No run in the period has any of `unknown_labels`, although the query selects by them."""
    recorded = {each: coverage.recorded_seconds(each, since, until) for each in coverage.clusters(query.clusters)}
    worst, filters = min(recorded, key=recorded.__getitem__), _filters(query)
    if since >= coverage.now:
        why_empty = "This period has not begun yet."
    elif unknown_labels:
        why_empty = f"No record in this period has the label {', '.join(unknown_labels)}."
    elif not any(recorded.values()):
        why_empty = "Nothing was recorded in this period."
    else:
        why_empty = f"Nothing {'that matches ' if filters else ''}held quota in this period."
    where = f" for cluster {worst}" if len(recorded) > 1 else ""
    return Extent(
        period=_period_text(since, until, zone),
        filters=filters,
        unrecorded_seconds=max(0.0, until - since - recorded[worst]),
        shortfall=_shortfall(recorded[worst], until - since, until > coverage.now, where),
        why_empty=why_empty,
    )


def _period_text(since: float, until: float, zone: ZoneInfo) -> str:
    day, month = Calendar(zone, "day").window_of(since), Calendar(zone, "month").window_of(since)
    if (day.start, day.end) == (since, until):
        return day.date
    if (month.start, month.end) == (since, until):
        return f"{datetime.fromtimestamp(since, zone):%B %Y}"
    return " to ".join(moment_text(each, zone)[: -len(":00")] for each in (since, until))


def _shortfall(recorded: float, length: float, goes_on: bool, where: str) -> str | None:
    if recorded >= _NEARLY_ALL * length:
        return None
    if not recorded:
        return f"None of this period was recorded{where}."
    if recorded >= 2 * _DAY:
        part = f"{round(recorded / _DAY, 1):g} of these {round(length / _DAY, 1):g} days were"
    else:
        part = f"{length_text(recorded)} of this period of {length_text(length)} was"
    return f"Only {part} recorded{where}{', and the period is not over' if goes_on else ''}."


def _filters(query: RecordQuery) -> list[str]:
    named = {
        "cluster": () if query.cluster_is_implied else query.clusters,
        "namespace": query.namespaces,
        "queue": query.queues,
        "outcome": query.outcomes,
    }
    phrases = [f"{what} {' or '.join(values)}" for what, values in named.items() if any(values)]
    return [*phrases, *map(_term_text, query.selector.terms)]


def _term_text(term: Term) -> str:
    values = " or ".join(sorted(term.values))
    return {
        "exists": f"any {term.key}",
        "absent": f"no {term.key}",
        "in": f"{term.key} {values}",
        "notin": f"{term.key} other than {values}",
    }.get(term.operator, f"{term.key} {term.operator} {values}")
