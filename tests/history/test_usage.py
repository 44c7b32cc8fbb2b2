"""The arithmetic of usage, against figures worked out by hand, and against the store's own SQL view."""

from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.config.history import HistorySettings
from kueue_gc.core.durations import parse_time
from kueue_gc.history.coverage import Coverage
from kueue_gc.history.lives.life import Amount, Shrink
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.reader import read_store
from kueue_gc.history.usage.tally import Tally
from kueue_gc.history.usage.usage import read_usage
from tests.history.stores import GIB, GPU, HOUR, START, at, fill, gpus, ledger, life, ran, sql

UTC = ZoneInfo("UTC")
SHRINKS = life("a/shrinks", ran(0, 3, gpus(3), shrinks=(Shrink(at(1), gpus(2)), Shrink(at(2), gpus(1)))))
VICTIM = life("a/victim", ran(1, 3, ended_by="Preempted"), ran(25, 26, gpus(4, "h100")), evictions={"Preempted": 1})


def tally(lives, by=(), since=0, until=100, zone=UTC):
    tally = Tally(by, at(since), at(until), zone)
    for each in lives:
        tally.add("prod", each, at(50))
    return tally.rows


@pytest.mark.parametrize(
    ("one", "since", "until", "hours"),
    [
        (VICTIM, 0, 100, 20),
        (VICTIM, 2, 25.5, 10),
        (VICTIM, 3, 25, 0),
        (SHRINKS, 0, 100, 6),
        (SHRINKS, 0.5, 1.5, 2.5),
        (life("a/runs", ran(48, None)), 0, 100, 16),
        (life("a/left-the-scope", ran(0, None), unwatched_since=at(1)), 0, 100, 8),
    ],
)
def test_each_run_is_clipped_to_the_period(one, since, until, hours):
    assert tally([one], since=since, until=until)[()].hours.get(GPU, 0) == hours


def test_bytes_count_in_gib_hours_and_each_resource_under_its_own_flavor():
    amounts = (Amount("cpu", "spot", 0.5), Amount(GPU, "a100", 1), Amount("hugepages-2Mi", "spot", 4 * GIB))
    rows = tally([life("a/b", ran(0, 2, amounts))], ["flavor"])
    assert {key: (row.hours, row.workloads) for key, row in rows.items()} == {
        ("spot",): ({"cpu": 1, "hugepages-2Mi": 8}, 1),
        ("a100",): ({GPU: 2}, 1),
    }


def test_a_wait_and_an_eviction_count_on_the_day_that_they_ended():
    rows = tally([VICTIM], ["day"])
    assert {key: (list(row.waits), dict(row.evictions)) for key, row in rows.items()} == {
        ("2026-03-02",): ([HOUR], {"Preempted": 1}),
        ("2026-03-03",): ([22 * HOUR], {}),
    }
    assert tally([VICTIM])[()].workloads == 1


def test_an_unseen_run_is_estimated_and_gives_no_wait():
    unseen = ran(1, 2, gpus(8, None), ended_by=None, estimated=True, unseen=True)
    row = tally([life("a/b", unseen, ran(2, 5), evictions={"Preempted": 2})])[()]
    assert (row.hours, row.estimated_hours) == ({GPU: 32}, {GPU: 8})
    assert (sum(row.evictions.values()), row.wait_percentiles(50)) == (2, [None])


def test_percentiles_are_by_nearest_rank():
    row = tally([life(f"a/n{n}", ran(n, 30)) for n in range(20, 0, -1)])[()]
    assert row.wait_percentiles(50, 95) == [10 * HOUR, 19 * HOUR]


def test_days_follow_the_time_zone_even_when_its_clocks_change():
    start = (parse_time("2026-03-28T22:00:00Z") - START) / HOUR
    lives = [life("a/b", ran(start, start + 26, gpus(1)))]
    rows = tally(lives, ["month", "day"], until=1000, zone=ZoneInfo("Europe/Berlin"))
    assert {key: row.hours[GPU] for key, row in rows.items()} == {
        ("2026-03", "2026-03-28"): 1, ("2026-03", "2026-03-29"): 23, ("2026-03", "2026-03-30"): 2,
    }  # fmt: skip


@given(st.lists(st.integers(0, 400), min_size=2, max_size=8, unique=True), st.integers(1, 99))
def test_hours_add_up_however_they_are_split(quarters, cut):
    moments = sorted(each / 4 for each in quarters)
    runs = [ran(start, end, gpus(2, f"f{start}")) for start, end in zip(moments[::2], moments[1::2], strict=False)]
    expected = sum(2 * run.seconds(0) / HOUR for run in runs)
    lives = [life("a/b", *runs)]
    parts = [tally(lives, ["day", "flavor"], until=cut), tally(lives, ["label:x"], since=cut)]
    assert sum(row.hours.get(GPU, 0) for rows in parts for row in rows.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("periods", "gaps"),
    [
        ([], [(100, 1000, 0)]),
        ([(0, 995)], []),
        ([(0, 900)], [(900, 1000, 0)]),
        ([(0, 50), (200, 300), (250, 280), (300.5, 400), (500, 999)], [(100, 200, 0), (400, 500, 0)]),
        ([(50, 50), (200, 200), (300, 300), (400, 999)], [(100, 400, 2)]),
    ],
)
def test_the_gaps_are_the_past_in_which_nobody_was_recording(periods, gaps):
    assert list(Coverage(1000, {"prod": periods}, {}).gaps("prod", 100, 5000)) == gaps


def test_gaps_beyond_a_hundred_are_summed_up():
    coverage = Coverage(9000, {"": [(n * 10 + 2, n * 10 + 10) for n in range(103)]}, {})
    warnings = list(coverage.warnings([], 0, 1030))
    assert (len(warnings), warnings[-1]) == (101, "Nobody was recording in 3 shorter gaps, of 6s in all.")


def usage_of(url, *by):
    with read_store(HistorySettings(url=url), at(100)) as reader:
        return read_usage(reader, RecordQuery(since=at(0), until=at(100)), by, UTC)


def test_usage_and_the_sql_view_count_each_run_once_and_no_further_than_it_was_recorded(url):
    def delegated(name):
        return life(f"{name}/job", ran(0, 1, delegated_to="worker"))

    lives = [SHRINKS, VICTIM, life("open/job", ran(8, None)), life("a/variant", ran(0, 9), variant=True)]
    fill(url, [*lives, delegated("both"), delegated("alone"), delegated("lost")], recorded=[(at(0), at(10))])
    copies = [life("both/job", ran(0, 1), uid="1", worker_copy=True), life("lost/job", uid="2", worker_copy=True)]
    fill(url, copies, "worker", recorded=[(at(0), at(100))])
    expected = {
        ("prod", "a"): 26,
        ("prod", "open"): 16,
        ("prod", "alone"): 8,
        ("prod", "lost"): 8,
        ("worker", "both"): 8,
    }
    usage = usage_of(url, "cluster", "namespace")
    assert {key: row.hours[GPU] for key, row in usage.rows} == expected
    assert usage.warnings == ["Nobody was recording cluster prod from 2026-03-02T10:00:00Z to 2026-03-06T04:00:00Z."]
    rows = sql(url, "SELECT cluster, namespace, sum(amount * (ended_at - started_at)) FROM allocations GROUP BY 1, 2")
    assert {(cluster, namespace): seconds / HOUR for cluster, namespace, seconds in rows} == expected


def test_usage_says_when_records_were_pruned_or_a_label_was_never_recorded(url):
    fill(url, [SHRINKS, VICTIM], recorded=[(at(0), at(100))])
    with ledger(url) as store:
        store.prune(at(10))
    assert usage_of(url, "label:team").warnings == [
        "Workloads that were removed from cluster prod by 2026-03-02T04:00:00Z are past history.keep, and missing.",
        "No record has the label team. Only labels in history.labels are recorded.",
    ]
