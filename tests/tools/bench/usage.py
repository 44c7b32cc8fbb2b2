"""A year's usage, beside that of release 0.2.0 on a store of its own with the same records."""

import pytest

from kueue_gc.core.durations import format_time
from tests.history.stores import DAY, GIB, GPU, START
from tests.history.usage_of import give_quota, quota
from tests.lab.product import COMMAND, run
from tests.lab.releases import as_release
from tests.tools.bench.large_stores import DATABASES, large_store
from tests.tools.bench.size import measure

_RELEASE = "0.2.0"
_BY_TEAM = ("--by", "month,label:team")
_MANY_ROWS = ("--by", "day,label:team,label:example.com/project,flavor")


def _days(count):
    return "--since", format_time(START + 20 * DAY), "--until", format_time(START + (20 + count) * DAY)


def a_year(figures):
    """a year's usage over a million records ($BENCH_RECORDS), beside 0.2.0's, on SQLite and on PostgreSQL"""
    for name in DATABASES:
        with large_store(name, _RELEASE) as old_url, large_store(name) as new_url:
            _one_database(figures, name, old_url, new_url)


def _one_database(figures, name, old_url, new_url):
    release = ["env", *(f"{key}={value}" for key, value in as_release().items())]
    sizes = {GPU: 160, "cpu": 1280, "memory": 10240 * GIB}
    flavors = ("a100", "h100", "l4")
    give_quota(new_url, [quota("gpu", sizes[each], flavor=at, resource=each) for each in sizes for at in flavors])
    _check_that_they_agree(old_url, new_url)

    def usage(url, *args):
        return ["env", f"KUEUE_GC_HISTORY__URL={url}", COMMAND, "usage", *args]

    commands = {
        "by month and team, at 0.2.0": [*release, *usage(old_url, *_days(365), *_BY_TEAM)],
        "by month and team": usage(new_url, *_days(365), *_BY_TEAM),
        "--breakdown by queue": usage(new_url, *_days(365), "--breakdown", "--by", "clusterQueue"),
        "many rows, as CSV": usage(new_url, *_days(140), *_MANY_ROWS, "-o", "csv"),
        "many rows, as a table": usage(new_url, *_days(140), *_MANY_ROWS),
    }
    # They take turns, so that the machine's moods meet all alike.
    rounds = [{what: measure(*command) for what, command in commands.items()} for _ in figures.runs]
    peak, cpu, took = {}, {}, {}
    for what in commands:
        peaks, cpus, seconds, first_lines = zip(*(each[what] for each in rounds), strict=True)
        assert all(first_lines), what
        took[what] = figures.show(f"{name}: {what}", seconds, "s", 1)
        cpu[what], peak[what] = figures.show("  CPU", cpus, "s", 1), figures.show("  peak", peaks, "MB")
    rows = run("usage", *_days(140), *_MANY_ROWS, "-o", "csv", config={"history": {"url": new_url}}, timeout=900)
    figures.show(f"{name}: the number of those rows", [rows.stdout.count("\n") - 1], "")

    old, new, breakdown, csv, table = commands
    figures.target(f"{name}: a year's speed over 0.2.0's", took[old] / took[new], at_least=3)
    figures.target(f"{name}: the MB of a year", peak[new], at_most=200)
    figures.target(f"{name}: a breakdown's time over that of 0.2.0's year", took[breakdown] / took[old], at_most=1)
    figures.target(f"{name}: a long table's CPU over CSV's", cpu[table] / cpu[csv], at_most=1.2)
    figures.target(f"{name}: a long table's memory over CSV's", peak[table] / peak[csv], at_most=1.2)


def _check_that_they_agree(old_url, new_url):
    args = ("usage", *_days(40), *_BY_TEAM, "-o", "json")
    old = run(*args, config={"history": {"url": old_url}}, env=as_release(), timeout=900).json["rows"]
    new = run(*args, config={"history": {"url": new_url}}, timeout=900).json["rows"]
    assert old
    assert "evicted_hours" not in old[0]
    for before, after in zip(old, new, strict=True):
        assert {name: after[name] for name in before} == before | {"hours": pytest.approx(before["hours"])}
