"""Usage over a large store, beside that of the last release on a store of its own with the same records."""

from contextlib import contextmanager

import pytest

from kueue_gc.core.durations import format_time
from tests.history.stores import DAY, GIB, GPU, START, sql
from tests.history.usage.usage_of import give_quota, quota
from tests.lab.product import COMMAND, run
from tests.lab.releases import LAST_RELEASE, as_release
from tests.tools.bench.large_stores import DATABASES, large_store
from tests.tools.bench.records import DAYS
from tests.tools.bench.size import measure

_BY_TEAM = ("--by", "month,label:team")
_MANY_ROWS = ("--by", "day,label:team,label:example.com/project,flavor")


def a_year(figures):
    """usage over a million records ($BENCH_RECORDS), beside the last release's, on SQLite and on PostgreSQL"""
    for name in DATABASES:
        with large_store(name, LAST_RELEASE) as old_url, large_store(name) as new_url:
            _check_that_they_agree(old_url, new_url)
            _beside_the_release(figures, name, old_url, new_url)
            with _quota(new_url):
                _the_costliest_forms(figures, name, new_url)


def _beside_the_release(figures, name, old_url, new_url):
    release = ["env", *(f"{key}={value}" for key, value in as_release().items())]
    for period, days, speed in (("a year", 365, 2), ("a month", 30, 1)):
        args, what = (*_days(days), *_BY_TEAM), f"{name}: {period} by month and team"
        commands = [*release, *_usage(old_url, *args)], _usage(new_url, *args)
        # They take turns, so that the machine's moods meet both alike.
        old, new = zip(*([measure(*command) for command in commands] for _ in figures.runs), strict=True)
        old_seconds, _, old_peak = _show(figures, f"{what}, at {LAST_RELEASE}", old)
        seconds, _, peak = _show(figures, what, new)
        figures.target(f"{name}: {period}'s speed over {LAST_RELEASE}'s", old_seconds / seconds, at_least=speed)
        if period == "a year":
            figures.target(f"{name}: {period}'s memory over {LAST_RELEASE}'s", peak / old_peak, at_most=1)


def _the_costliest_forms(figures, name, url):
    """Each runs once, to keep the benchmark short."""

    def once(what, *args):
        return _show(figures, f"{name}: {what}", [measure(*_usage(url, *args))])

    whole = ("--since", format_time(START), "--until", format_time(START + DAYS * DAY))
    seconds, _, _ = once(f"a page of {DAYS} days by day and team", *whole, "--by", "day,label:team", "-o", "html")
    figures.target(f"{name}: that page's seconds, of the 25 that the history API allows", seconds, at_most=20)
    _, csv_cpu, csv_peak = once("many rows, as CSV", *_days(90), *_MANY_ROWS, "-o", "csv")
    _, cpu, peak = once("many rows, as a table", *_days(90), *_MANY_ROWS)
    figures.target(f"{name}: a long table's CPU over CSV's", cpu / csv_cpu, at_most=1.2)
    figures.target(f"{name}: a long table's memory over CSV's", peak / csv_peak, at_most=1.2)


def _check_that_they_agree(old_url, new_url):
    args = ("usage", *_days(40), *_BY_TEAM, "-o", "json")
    old = run(*args, config={"history": {"url": old_url}}, env=as_release(), timeout=900).json["rows"]
    new = run(*args, config={"history": {"url": new_url}}, timeout=900).json["rows"]
    assert old
    assert "not_started" not in old[0]
    for before, after in zip(old, new, strict=True):
        for figure, value in before.items():
            assert after[figure] == (pytest.approx(value) if figure.endswith("hours") else value), figure


@contextmanager
def _quota(url):
    sizes = {GPU: 160, "cpu": 1280, "memory": 10240 * GIB}
    give_quota(
        url, [quota("gpu", sizes[each], flavor=at, resource=each) for each in sizes for at in ("a100", "h100", "l4")]
    )
    try:
        yield
    finally:
        sql(url, "DELETE FROM quota_periods")  # Other benchmarks share the store.


def _days(count):
    return "--since", format_time(START + 20 * DAY), "--until", format_time(START + (20 + count) * DAY)


def _usage(url, *args):
    return ["env", f"KUEUE_GC_HISTORY__URL={url}", COMMAND, "usage", *args]


def _show(figures, what, measured):
    """Gives the medians of the seconds, the CPU's seconds and the peak megabytes."""
    peaks, cpus, seconds, first_lines = zip(*measured, strict=True)
    assert all(first_lines), what
    return figures.show(what, seconds, "s", 1), figures.show("  CPU", cpus, "s", 1), figures.show("  peak", peaks, "MB")
