"""History claims only the time and the namespaces that were watched."""

import pytest

from tests.history.recording.process import WORKLOADS
from tests.history.simulated import Simulated
from tests.history.stores import START


@pytest.mark.parametrize(
    ("scope", "listed_in", "unwatched_since"),
    [
        ({"scope": {"namespaces": ["ml", "other"]}}, "other", None),
        ({"only": ("other",), "watching": False}, "other", None),
        ({"only": ("other",)}, "other", START + 60),
        ({"scope": {"excludeNamespaces": ["ml"]}}, "", START + 60),
    ],
)
def test_a_list_closes_no_record_in_a_namespace_that_it_does_not_cover(start, scope, listed_in, unwatched_since):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(60)

    second = start(now=START + 900, **scope)
    second.lists(query=second.queries.workloads(WORKLOADS, listed_in))

    life = second.life(workload)
    assert (life.removed_at, life.unwatched_since) == (None, unwatched_since)


def test_only_time_with_a_healthy_watch_counts_as_recorded(start):
    process = start()
    process.lists()
    process.until(60)
    process.handler.watch_broke(process.workloads)
    process.until(200)
    process.handler.watch_alive(process.workloads)
    process.until(300)

    assert process.periods() == [(0, 60), (200, 300)]


def test_a_scope_of_two_namespaces_is_recorded_only_while_both_are_watched(start):
    process = start(scope={"namespaces": ["a", "b"]})
    process.lists(query=process.queries.workloads(WORKLOADS, "a"))
    process.lists()  # the audit's
    process.until(60)
    process.lists(query=process.queries.workloads(WORKLOADS, "b"))
    process.until(100)

    assert process.periods() == [(60, 100)]
