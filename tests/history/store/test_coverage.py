"""Which time counts as recorded, and what is said of the rest."""

import tracemalloc
from contextlib import ExitStack

import pytest

from kueue_gc.history.store.reader import read_store
from tests.history.stores import START, at, fill, make_record, ran, sql
from tests.history.usage.usage_of import usage_of


@pytest.fixture
def coverage(tmp_path):
    """Gives the coverage of a store with these periods, and these rows of other tables."""
    with ExitStack() as stack:

        def coverage(now, periods, cluster="", **rows):
            fill(url := str(tmp_path / "history.db"), [], cluster, periods)
            for table, row in rows.items():
                sql(url, f"INSERT INTO {table} VALUES {(cluster, *row)}")
            return stack.enter_context(read_store(lambda: url, now)).coverage

        yield coverage


@pytest.mark.parametrize(
    ("periods", "gaps"),
    [
        ([], [(100, 1000)]),
        ([(0, 995)], []),
        ([(0, 900)], [(900, 1000)]),
        ([(0, 50), (200, 300), (250, 280), (300.5, 400), (500, 999)], [(100, 200), (400, 500)]),
        ([(50, 50), (200, 200), (300, 300), (400, 999)], [(100, 400)]),
    ],
)
def test_the_gaps_are_the_past_in_which_nobody_was_recording(coverage, periods, gaps):
    assert list(coverage(1000, periods).recorded("", 100, 5000).gaps()) == gaps


def test_a_gap_has_the_count_of_its_single_sweeps(coverage):
    (warning,) = coverage(1000, [(50, 50), (200, 200), (300, 300), (400, 999)]).gap_warnings("", 100, 5000)
    assert warning.endswith("except for 2 single sweeps.")


def test_gaps_beyond_a_hundred_are_summed_up(coverage):
    periods = [(n * 1000 + 200, n * 1000 + 1000) for n in range(103)]
    warnings = list(coverage(900_000, periods).gap_warnings("", 0, 103_000))
    assert (len(warnings), warnings[-1]) == (101, "Nobody was recording in 3 shorter gaps, of 600s in all.")


def test_gaps_of_under_a_minute_share_one_line(coverage):
    found = coverage(9000, [(0, 100), (110, 200), (259, 300), (360, 9000)])
    assert list(found.gap_warnings("", 0, 9000)) == [
        "Nobody was recording from 1970-01-01T00:05:00Z to 1970-01-01T00:06:00Z.",
        "Nobody was recording in 2 shorter gaps, of 69s in all.",
    ]
    assert list(found.gap_warnings("", 0, 200)) == ["Nobody was recording in 1 short gap, of 10s in all."]


def test_pruned_time_and_the_future_do_not_count_as_recorded(coverage):
    assert coverage(1000, [(0, 500), (600, 1000)], prunings=[200]).recorded("", 100, 5000).seconds() == 700


def test_records_that_a_failover_lost_have_a_warning_of_their_own_and_are_no_harmless_gap(url):
    fill(url, [make_record("a/b", ran(0, 1))], recorded=[(at(0), at(2)), (at(2) + 25, at(100))])
    sql(url, f"INSERT INTO losses VALUES ('prod', {at(2)}, {at(2) + 20})")
    (warning,) = usage_of(url).warnings
    assert ("lost" in warning, "2026-03-02T02:00:00Z to 2026-03-02T02:00:20Z" in warning) == (True, True)
    assert usage_of(url, since=3).warnings == []


def test_the_moments_of_many_single_sweeps_stay_in_the_database(url):
    fill(url, [make_record("a/b", ran(0, 1))])
    usage_of(url)
    minutes = "WITH RECURSIVE minutes(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM minutes WHERE n < 49999)"
    sql(url, f"{minutes} INSERT INTO recordings SELECT 'prod', {START} + 60 * n, {START} + 60 * n FROM minutes")
    tracemalloc.start()
    try:
        (warning,) = usage_of(url, until=1000, now=1000).warnings
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (warning.endswith("except for 50,000 single sweeps."), peak < 3e6) == (True, True)
