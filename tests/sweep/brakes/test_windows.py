from datetime import UTC, datetime

import pytest
from apscheduler.triggers.cron import CronTrigger
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.core.durations import format_time, parse_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.sweep.brakes.catalog import WindowBrake, Windows
from tests.core.planning import settings_of

BERLIN = "Europe/Berlin"  # in 2026 it skips 02:00 on 29 March and repeats it on 25 October


def with_windows(zone, *windows):
    listed = [{"schedule": schedule, "duration": duration} for schedule, duration in windows]
    return settings_of({"timeZone": zone, "brakes": {"windows": listed}})


@pytest.mark.parametrize(
    ("zone", "schedule", "duration", "opens", "closes", "opens_again"),
    [
        pytest.param("UTC", "0 22 * * *", "4h", "01-05T22:00", "01-06T02:00", "01-06T22:00", id="midnight"),
        pytest.param("UTC", "0 22 * * fri", "56h", "01-09T22:00", "01-12T06:00", "01-16T22:00", id="a weekend"),
        pytest.param("UTC", "0 0 13 * 0", "1h", "01-11T00:00", "01-11T01:00", "01-13T00:00", id="day or weekday"),
        pytest.param("Asia/Tokyo", "0 1 * * mon", "1h", "01-04T16:00", "01-04T17:00", "01-11T16:00", id="local day"),
        pytest.param(BERLIN, "0 1 * * *", "4h", "03-29T00:00", "03-29T04:00", "03-29T23:00", id="across the skip"),
        pytest.param(BERLIN, "0 1 * * *", "4h", "10-24T23:00", "10-25T03:00", "10-26T00:00", id="across the repeat"),
        pytest.param(BERLIN, "30 2 * * *", "20m", "03-29T01:30", "03-29T01:50", "03-30T00:30", id="skipped"),
        pytest.param(BERLIN, "30 2 * * *", "20m", "10-25T00:30", "10-25T00:50", "10-26T01:30", id="repeated"),
        pytest.param(BERLIN, "30 * * * *", "20m", "10-25T00:30", "10-25T00:50", "10-25T01:30", id="every hour"),
    ],
)
def test_a_window_opens_by_the_wall_clock_and_lasts_an_elapsed_time(
    zone, schedule, duration, opens, closes, opens_again
):
    at = Windows(with_windows(zone, (schedule, duration))).at
    opens, closes, opens_again = (parse_time(f"2026-{each}:00Z") for each in (opens, closes, opens_again))
    assert [at(each).is_open for each in (opens - 0.1, opens, closes - 0.1, closes)] == [False, True, True, False]
    assert (at(opens - 60).until, at(closes).until) == (opens, opens_again)


def test_the_next_opening_is_found_although_it_is_years_away():
    spell = Windows(with_windows("UTC", ("0 0 29 2 *", "1h"))).at(parse_time("2096-03-01T00:00:00Z"))
    assert format_time(spell.held_back.next_window) == "2104-02-29T00:00:00Z"


def test_without_windows_it_is_always_open():
    assert Windows(settings_of({})).at(0).held_back is None


SCHEDULES = st.builds(
    "{} {} {} * {}".format,
    st.sampled_from(["0", "45", "*/20"]),
    st.sampled_from(["0", "2", "23", "1-3", "*"]),
    st.sampled_from(["*", "1", "25-31"]),
    st.sampled_from(["*", "sun", "1-5"]),
)
MOMENTS = st.builds(
    lambda day, minutes: parse_time(f"2026-{day}T00:00:00Z") + minutes * 60,
    st.sampled_from(["01-01", "03-29", "10-25", "04-05", "09-06"]),
    st.integers(-1500, 1500),
)


def next_by_another_library(schedule, zone, since):
    minute, hour, day, _, weekday = schedule.replace("1-5", "mon-fri").split()
    either = [{key: value} for key, value in (("day", day), ("day_of_week", weekday)) if value != "*"] or [{}]
    triggers = [CronTrigger(minute=minute, hour=hour, timezone=zone, **days) for days in either]
    return min(each.get_next_fire_time(None, since).timestamp() for each in triggers)


@given(SCHEDULES, st.integers(1, 3000), MOMENTS)
def test_it_is_open_just_when_another_scheduler_would_have_fired_within_the_duration(schedule, minutes, now):
    since = datetime.fromtimestamp(now - minutes * 60 + 1, UTC)
    fires = next_by_another_library(schedule, "Asia/Kolkata", since)
    spell = Windows(with_windows("Asia/Kolkata", (schedule, f"{minutes}m"))).at(now)
    assert spell.is_open == (fires <= now)
    assert spell.is_open or spell.until == fires


@given(
    st.sampled_from([BERLIN, "America/Santiago", "Australia/Lord_Howe"]),
    st.lists(st.tuples(SCHEDULES, st.sampled_from(["10m", "1h", "26h"])), min_size=1, max_size=2),
    MOMENTS,
    st.lists(st.integers(-300, 300), max_size=6),
)
def test_the_brake_agrees_with_a_fresh_look_at_each_window_however_the_clock_jumps(zone, windows, now, jumps):
    apart = [Windows(with_windows(zone, each)) for each in windows]
    brake = WindowBrake(with_windows(zone, *windows), lambda: now)
    for minutes in (0, *jumps):
        now += minutes * 60
        assert (brake.holding() is None) == any(each.at(now).is_open for each in apart)


@pytest.mark.parametrize(
    ("brakes", "says"),
    [
        ({"windows": [{"schedule": "24h", "duration": "1h"}]}, "write a cron line"),
        ({"windows": [{"schedule": "0 1 * * *"}]}, "duration"),
        ({"windows": [{"schedule": "0 1 * * *", "duration": "0s"}]}, "from 1s to 366d"),
        ({"maxDuePercent": 10}, "set maxDue too"),
        ({"maxDue": 1, "maxDuePercent": 100}, "maxDuePercent"),
        ({"maxDue": -1}, "maxDue"),
    ],
)
def test_a_brake_that_could_not_work_is_refused(brakes, says):
    with pytest.raises(ConfigError, match=says):
        settings_of({"brakes": brakes})
