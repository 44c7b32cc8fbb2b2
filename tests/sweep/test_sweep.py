"""The sweep's own logic: order, batches, the cap, and when it gives up."""

import pytest

from kueue_gc.cluster.gate import WriteRefusedError
from kueue_gc.sweep.outcome import Outcome, RemovalResult
from tests.sweep.simulation import DELETED, failure, simulate


def test_a_cooldown_separates_batches_and_neither_opens_nor_ends_the_sweep():
    swept = simulate("a" * 9, batchSize=3, cooldown="7s")
    assert (swept.tried, swept.waits) == (list(range(9)), [7, 7])


@pytest.mark.parametrize("concurrency", [1, 8])
def test_the_cap_takes_the_longest_overdue_and_defers_the_rest(concurrency):
    swept = simulate("a" * 30, maxPerSweep=11, batchSize=4, concurrency=concurrency)
    assert sorted(swept.tried) == list(range(11))
    assert (swept.counts, swept.result.failure) == ({"deleted": 11, "deferred": 19}, None)
    assert len(swept.reported) == 11


def test_those_that_failed_last_time_go_last():
    assert simulate("aaaa", failed_before={"0", "2"}).tried == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("answer", "patience"),
    [(failure(0), 3), (failure(503), 10), (failure(401), 10), (failure(429, retry_after=61), 1)],
    ids=["unanswered", "failing", "unauthorized", "told to leave"],
)
def test_a_server_in_trouble_ends_the_sweep(answer, patience):
    swept = simulate("ab" * 10, lambda _: answer)
    assert swept.counts == {"failed": patience, "deferred": 20 - patience}
    assert "ended early" in swept.result.failure


def test_one_good_answer_restores_its_patience():
    swept = simulate("a" * 12, lambda workload: DELETED if int(workload.name) % 3 == 2 else failure(0))
    assert swept.counts == {"failed": 8, "deleted": 4}


def test_a_shut_gate_ends_the_sweep_at_once():
    refused = RemovalResult(Outcome.DEFERRED, error=WriteRefusedError("the Lease is lost"))
    swept = simulate("aaa", lambda _: refused)
    assert (swept.tried, swept.counts) == ([0], {"deferred": 3})
    assert "the Lease is lost" in swept.result.failure


def test_a_bug_that_one_workload_meets_fails_that_one_alone():
    swept = simulate("aba", lambda workload: {"a": DELETED}[workload.namespace])
    assert swept.counts == {"deleted": 2, "failed": 1}
