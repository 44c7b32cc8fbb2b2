"""The sweep's own logic: order, batches, the cap, and when it gives up."""

import errno
import io
from contextlib import contextmanager, redirect_stderr

import pytest
import structlog
from msgspec.structs import replace

from kueue_gc.api.errors import WriteRefusedError
from kueue_gc.console.logs import configure_logs
from kueue_gc.sweep.outcome import Outcome, RemovalResult
from tests.core.planning import settings_of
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


LOCKS = {
    "no permission": failure(403, "forbidden"),
    "a policy that judges each one": failure(403, 'admission webhook "lock.example" denied the request'),
}


@pytest.mark.parametrize("cap", [1, 100])
@pytest.mark.parametrize("refusal", LOCKS.values(), ids=LOCKS)
def test_a_locked_namespace_does_not_use_up_the_cap(refusal, cap):
    swept = simulate("a" * 300 + "b" * 150, lambda each: refusal if each.namespace == "a" else DELETED, maxPerSweep=cap)
    assert swept.counts["deleted"] == cap


def test_only_refusals_in_a_row_set_a_namespace_aside():
    swept = simulate("a" * 30, lambda each: DELETED if int(each.name) % 10 == 9 else LOCKS["no permission"])
    assert swept.counts == {"failed": 27, "deleted": 3}


def test_those_set_aside_cost_no_cooldown():
    refusal = LOCKS["no permission"]
    swept = simulate("a" * 300 + "b", lambda each: refusal if each.namespace == "a" else DELETED, batchSize=10)
    assert (swept.tried, len(swept.waits)) == ([*range(10), 300], 1)


@pytest.mark.parametrize("sent", [{"accepted": True}, {"in_doubt": True}], ids=["accepted", "in doubt"])
def test_a_failure_that_may_have_deleted_does_use_up_the_cap(sent):
    assert simulate("abcde", lambda _: replace(failure(403), **sent), maxPerSweep=2).tried == [0, 1]


class Disk(io.StringIO):
    """Stands in for stderr, and is full after so many lines."""

    room = 0

    def write(self, line):
        if self.room <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        self.room -= 1
        return super().write(line)


@contextmanager
def log_on_a_disk(room):
    with redirect_stderr(Disk()) as disk:
        disk.room = room
        configure_logs(settings_of({"log": {"level": "error"}}).log)
        try:
            yield disk
        finally:
            disk.room = 1
            structlog.get_logger().error("the_next_test_starts_with_a_log_that_works")
            structlog.reset_defaults()


@pytest.mark.parametrize("concurrency", [1, 4])
def test_the_first_record_that_cannot_be_written_ends_the_sweep(concurrency):
    with log_on_a_disk(room=5):
        swept = simulate("a" * 60, batchSize=10, concurrency=concurrency)
    assert 5 < swept.counts["deleted"] == len(swept.reported) <= 5 + concurrency
    assert "the log cannot be written: No space left on device" in swept.result.failure


def test_no_later_sweep_deletes_until_a_line_has_been_written_again():
    with log_on_a_disk(room=0) as disk:
        simulate("aaa")
        assert simulate("aaa").tried == []
        disk.room = 9
        structlog.get_logger().error("sweep_finished")
        assert simulate("aaa").counts == {"deleted": 3}
