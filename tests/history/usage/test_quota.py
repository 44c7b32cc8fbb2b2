"""A queue's quota, borrowed and unused hours, and what is said where they may be wrong."""

import pytest

from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.records.record import RecordOutcome
from tests.history.stores import GPU, HOUR, at, fill, gpus, ledger, make_record, ran, sql
from tests.history.usage.usage_of import column, give_quota, quota, usage_of

BUSY = [make_record("a/long", ran(0, 10)), make_record("b/burst", ran(4, 6))]


@pytest.fixture
def store(tmp_path):
    """The queue `gpu` has 10 GPUs, and holds 8 for ten hours and 16 for two of them. The queue `idle` has 6."""
    fill(url := str(tmp_path / "history.db"), BUSY, recorded=[(at(0), at(100))])
    give_quota(url, [quota("gpu", 10), quota("idle", 6)])
    return url


def figures(usage):
    names = ("hours", "quota_hours", "borrowed_hours", "unused_hours")
    return {key: tuple(column(usage, name, GPU)[key] for name in names) for key in column(usage, "hours")}


def test_a_queue_can_both_borrow_and_leave_quota_unused_and_an_idle_one_has_a_row(store):
    usage = usage_of(store, "clusterQueue", until=10)
    assert (figures(usage), usage.warnings) == ({"gpu": (96, 100, 12, 16), "idle": (0, 60, 0, 60)}, [])


def test_the_series_has_what_each_queue_held_against_its_quota(store):
    busy, idle = usage_of(store, "namespace", since=3, until=5, series_unit="hour").series
    assert (busy.cluster, busy.cluster_queue, busy.cohort, idle.cluster_queue) == ("prod", "gpu", "research", "idle")
    assert [(step.since, step.quota, step.held, step.borrowed, step.unused) for step in busy.steps] == [
        (at(3), 10, 8, 0, 2),
        (at(4), 10, 16, 6, 0),
    ]


@pytest.mark.parametrize(
    ("by", "asked"),
    [
        (["namespace"], {}),
        (["flavor"], {}),
        (["clusterQueue", "namespace"], {}),
        (["clusterQueue"], {"only": {"namespaces": ("a",)}}),
        (["clusterQueue"], {"only": {"queues": ("main",)}}),
        (["clusterQueue"], {"only": {"outcomes": (RecordOutcome.SUCCEEDED,)}}),
        (["clusterQueue"], {"only": {"selector": parse_selector("!team")}}),
        (["clusterQueue"], {"only": {"created_since": at(0)}}),
        (["clusterQueue"], {"with_quota": False}),
    ],
)
def test_rows_that_may_lack_some_of_a_queues_runs_have_no_quota(store, by, asked):
    assert {row[1:] for row in figures(usage_of(store, *by, **asked)).values()} == {(None, None, None)}


def test_a_filter_on_clusters_or_cluster_queues_keeps_the_figures(store):
    usage = usage_of(store, "clusterQueue", until=10, only={"queues": ("g*",), "clusters": ("prod",)})
    assert figures(usage) == {"gpu": (96, 100, 12, 16)}


def test_quota_counts_only_from_when_it_was_first_recorded_and_until_now(url):
    fill(url, [*BUSY, make_record("c/d", ran(0, 1, cluster_queue="unknown"))], recorded=[(at(0), at(100))])
    give_quota(url, [quota("gpu", 10, start=5, end=8), quota("gpu", 4, start=8)])
    usage = usage_of(url, "clusterQueue", until=50, now=10)
    assert figures(usage) == {"gpu": (96, 38, 14, 4), "unknown": (8, None, None, None)}
    assert [warning.partition(", so ")[0] for warning in usage.warnings] == [
        "This period is not over",
        "No quota was recorded for ClusterQueue unknown in this period",
        "The quota of ClusterQueue gpu was first recorded at 2026-03-02T05:00:00Z",
    ]
    assert sql(url, "SELECT sum(nominal * (ended_at - started_at)) FROM quotas") == [((30 + 4 * 92) * HOUR,)]


def prune(url):
    with ledger(url) as store:
        store.prune(at(8))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda url: give_quota(url, [quota("part", 1, all_namespaces=False)]), "the scope leaves namespaces out"),
        (lambda url: sql(url, f"INSERT INTO forgettings VALUES ('prod', {at(1)})"), "records were forgotten"),
        (lambda url: fill(url, [make_record("c/d", ran(0, 1, gpus(1, None)))]), "some estimated runs have no flavor"),
    ],
)
def test_a_warning_says_when_unused_hours_may_be_too_high(store, spoil, reason):
    spoil(store)
    usage = usage_of(store, "clusterQueue")
    assert usage.warnings[0] == f"unused_hours may be too high, and borrowed_hours too low, because {reason}."
    assert column(usage, "quota_hours", GPU)["gpu"] == 1000


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda url: sql(url, f"UPDATE recordings SET ended_at = {at(5)}"), (96, 50, 6, 8)),
        (lambda url: sql(url, f"UPDATE recordings SET started_at = {at(5)}"), (96, 950, 6, 908)),
        (prune, (80, 930, 0, 906)),
    ],
)
def test_time_that_was_not_recorded_or_was_pruned_is_neither_used_nor_unused(store, spoil, expected):
    spoil(store)
    usage = usage_of(store, "clusterQueue")
    assert figures(usage)["gpu"] == expected
    assert ["cover only the part of the period that was recorded" in each for each in usage.queue_warnings] == [True]


def test_with_nothing_recorded_a_queues_three_figures_are_null(store):
    sql(store, "UPDATE recordings SET ended_at = started_at")
    usage = usage_of(store, "clusterQueue")
    assert figures(usage) == {"gpu": (96, None, None, None)}
    assert ["are not known for ClusterQueue gpu, idle" in each for each in usage.queue_warnings] == [True]


def test_a_multikueue_managers_queue_counts_its_own_runs(url):
    fill(url, [make_record("a/job", ran(0, 10, delegated_to="east"))], recorded=[(at(0), at(100))])
    fill(url, [make_record("a/job", ran(0, 10), uid="copy", worker_copy=True)], "east", [(at(0), at(100))])
    give_quota(url, [quota("gpu", 10), quota("gpu", 8, cluster="east")])
    usage = usage_of(url, "cluster", "clusterQueue", until=10)
    assert figures(usage) == {("east", "gpu"): (80, 80, 0, 0), ("prod", "gpu"): (0, 100, 0, 20)}
    assert "manager's own runs are set against the quota of ClusterQueue gpu in prod" in usage.warnings[0]
