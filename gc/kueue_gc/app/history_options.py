"""Turns the flags that `history` and `usage` share into a query."""

import atexit
import gc
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kueue_gc.app.options import OUTCOMES, Options
from kueue_gc.core.errors import ConfigError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from kueue_gc.config.settings import Settings
    from kueue_gc.history.query import RecordQuery

_TIME_FORMS = "write it like 2026-01-05T10:00:00Z, 2026-01-05 or 7d; 2026-01 and '2026-01-05 10:00' work too"


def collect_garbage_rarely() -> None:
    """Searching the libraries' objects for cycles, as they load and at exit, takes a seventh of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def reader_settings(options: Options) -> "Settings":
    """A reader sees every cluster of a store, so it need not name one as a writer must."""
    return options.load({"clusterName": "any"})


def parse_query(options: Options, flags: Mapping[str, Any], now: float, zone: "ZoneInfo") -> "RecordQuery":
    from kueue_gc.core.selectors import parse_selector
    from kueue_gc.history.lives.life import LifeOutcome
    from kueue_gc.history.query import RecordQuery

    # An unset shell variable must not mean "all".
    words = {
        flag: [part.strip() for each in flags[flag] for part in each.split(",")]
        for flag in ("queue", "outcome", "cluster", "selector")
    }
    for flag, given in words.items():
        if not all(each and each.isprintable() for each in given):
            raise ConfigError(f"--{flag}: has a value that is empty, or is not plain text")
    try:
        outcomes = tuple(LifeOutcome(word.lower()) for word in words["outcome"])
    except ValueError:
        raise ConfigError(f"--outcome: must be {OUTCOMES}") from None
    try:
        selector = parse_selector(",".join(flags["selector"]))
    except ValueError as error:
        raise ConfigError(f"--selector: {error}") from None
    since, until = parse_period(flags["since"], flags["until"], now, zone)
    return RecordQuery(
        clusters=tuple(words["cluster"]),
        namespaces=options.namespaces,
        queues=tuple(words["queue"]),
        outcomes=outcomes,
        selector=selector,
        since=since,
        until=until,
    )


def parse_period(
    since_text: str | None, until_text: str | None, now: float, zone: "ZoneInfo"
) -> tuple[float | None, float | None]:
    since, until = _moment("since", since_text, now, zone), _moment("until", until_text, now, zone)
    if since is not None and since >= (now if until is None else until):
        raise ConfigError("--since: must be earlier than " + ("now" if until is None else "--until"))
    return since, until


def _moment(flag: str, text: str | None, now: float, zone: "ZoneInfo") -> float | None:
    from datetime import datetime

    from kueue_gc.core.durations import parse_duration, parse_time
    from kueue_gc.history.query import LAST_MOMENT

    if text is None:
        return None
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            moment = datetime.fromisoformat(f"{text}-01").replace(tzinfo=zone).timestamp()
        elif re.fullmatch(r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d)?)?", text):
            moment = datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()
        elif re.match(r"\d{4}-", text):
            moment = parse_time(text)
        else:
            moment = now if text == "now" else now - parse_duration(text)
    except (ValueError, OverflowError):
        raise ConfigError(f"--{flag}: {text[:80]!r}; {_TIME_FORMS}") from None
    return min(max(moment, 0), LAST_MOMENT)
