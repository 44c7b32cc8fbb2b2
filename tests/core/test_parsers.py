"""Durations, selectors, schedules, annotations and quantities."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.config.schedule import parse_schedule
from kueue_gc.core.annotations import parse_keep
from kueue_gc.core.durations import NEVER, format_duration, parse_duration, parse_ttl
from kueue_gc.core.quantities import format_quantity, parse_quantity
from kueue_gc.core.selectors import parse_selector
from kueue_gc.daemon.schedule import trigger_for


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("250ms", 0.25), ("0s", 0), ("2w1d", 15 * 86400),
        ("24H", 86400), ("1H30M", 5400), ("7 days", 7 * 86400), (" 1 hour 30 minutes ", 5400), ("Never", NEVER),
    ],
)  # fmt: skip
def test_a_duration_means_the_obvious_thing(text, seconds):
    assert parse_ttl(text) == seconds


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("30", "30s, 30m, 30h or 30d"), ("0", "0s"), ("1M", "minutes or months"), ("1 month", "unknown unit"),
        ("1y", "unknown unit"), ("-1h", "not a duration"), ("1h30", "not a duration"), ("", "not a duration"),
        ("1,5h", "not a duration"), ("999999w", "100 years"),
    ],
)  # fmt: skip
def test_a_doubtful_duration_is_refused_with_advice(text, advice):
    with pytest.raises(ValueError, match=advice):
        parse_ttl(text)


@given(st.integers(0, 10**11))
def test_a_formatted_duration_reads_back(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == pytest.approx(milliseconds / 1000, abs=1e-6)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True), ("a=1", True), ("a == 1", True), ("a=2", False), ("a!=1", False), ("z!=1", True), ("a", True),
        ("!a", False), ("!z", True), ("a in (1, 2)", True), ("a notin (1,2)", False), ("z notin (1)", True),
        ("z in (1)", False), ("example.com/b=", True), ("a in (1,2),z", False), ("a>0,a<2", True), ("a>1", False),
    ],
)  # fmt: skip
def test_a_selector_matches_as_in_kubernetes(selector, matches):
    assert parse_selector(selector).matches({"a": "1", "example.com/b": ""}) is matches


@pytest.mark.parametrize("selector", ["a=1,", ",", "a=1 b=2", "a: 1", "a in ()", "a in (1", "a=*", "=1", "a=1;b=2"])
def test_a_broken_selector_is_refused(selector):
    with pytest.raises(ValueError, match="not a selector term"):
        parse_selector(selector)


def runs(schedule, zone="UTC", count=3):
    """The next runs after Thursday 1 January 2026, 00:00:30 UTC."""
    trigger, now, times = trigger_for(schedule, zone), datetime(2026, 1, 1, 0, 0, 30, tzinfo=UTC), []
    for _ in range(count):
        now = trigger.get_next_fire_time(None, now).astimezone(UTC) + timedelta(seconds=1)
        times.append(now.strftime("%m-%d %H:%M"))
    return ", ".join(times)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("*/15 * * * *", "01-01 00:15, 01-01 00:30, 01-01 00:45"),
        ("50/5 1 * * *", "01-01 01:50, 01-01 01:55, 01-02 01:50"),
        ("@hourly", "01-01 01:00, 01-01 02:00, 01-01 03:00"),
        ("0 3 * * 0", "01-04 03:00, 01-11 03:00, 01-18 03:00"),
        ("0 3 * * 7", "01-04 03:00, 01-11 03:00, 01-18 03:00"),
        ("0 3 ? * MON-tue", "01-05 03:00, 01-06 03:00, 01-12 03:00"),
        ("0 3 2 * 1", "01-02 03:00, 01-05 03:00, 01-12 03:00"),  # the 2nd, or a Monday
        ("0 0 31 feb-may *", "03-31 00:00, 05-31 00:00, 03-31 00:00"),
    ],
)
def test_a_cron_line_means_what_it_means_to_a_cron_job(schedule, expected):
    assert runs(schedule) == expected


def test_a_cron_line_is_in_the_configured_zone():
    assert runs("0 9 1 1,7 *", "Europe/Berlin", 2) == "01-01 08:00, 07-01 07:00"


@pytest.mark.parametrize("schedule", ["60 * * * *", "* * * *", "0 0 * * * *", "*/0 * * * *", "0 0 30 2 *", "0s", "5"])
def test_a_broken_schedule_is_refused(schedule):
    with pytest.raises(ValueError, match=r"'.+'"):
        parse_schedule(schedule)


@pytest.mark.parametrize(
    ("text", "amount", "shown"),
    [("500m", "0.5", "500m"), ("16Gi", 2**34, "16Gi"), ("1e3", 1000, "1000"), ("1E", 10**18, str(10**18)), (2, 2, "2")],
)
def test_a_quantity_is_read_exactly(text, amount, shown):
    assert parse_quantity(text) == Decimal(amount)
    assert format_quantity(parse_quantity(text)) == shown


WORDS = [
    *"0159.,-*/?!=()<> \n@hmsdwM",
    "in",
    "notin",
    "never",
    "true",
    "mon",
    "jan",
    "a",
    "e",
    "Gi",
    "\u0663",
    "\u00b2",
]
texts = st.text() | st.lists(st.sampled_from(WORDS), max_size=12).map("".join)
cron_fields = st.sampled_from(["*", "1", "*/7", "2-5", "?", "7"]) | texts


@pytest.mark.parametrize("parse", [parse_ttl, parse_selector, parse_schedule, parse_keep, parse_quantity])
@given(text=texts | st.tuples(*[cron_fields] * 5).map(" ".join))
def test_any_text_gives_a_value_or_a_clear_error(parse, text):
    try:
        outcome = parse(text)
    except ValueError as error:
        outcome = error
    if isinstance(outcome, ValueError):
        # Our own messages quote the text or say what to write. Python's say "invalid literal".
        assert any(word in str(outcome) for word in ("write", " is ", "names a date"))
    else:
        assert outcome is not None
