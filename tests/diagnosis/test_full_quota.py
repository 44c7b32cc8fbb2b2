"""audit.quotaNeedsPending: when a full queue is in breach."""

import pytest

from kueue_gc.diagnosis.audit.figures import Check, Figures, Thresholds, breaches
from kueue_gc.diagnosis.rules.waits.causes import CauseKind
from tests.diagnosis.auditing import audit_of
from tests.lab.queues import cluster_queue


@pytest.mark.parametrize(
    ("pending", "waiting", "breached"),
    [
        (0, {}, False),
        (0, None, False),
        (1, None, True),
        (1, {"quota": 1}, True),
        (1, {"unknown": 1}, True),
        (3, {"too-large": 1, "behind-head": 2}, False),
        (3, {"quota": 1, "behind-head": 2}, True),
        (0, {"admission-check": 2}, False),
        (1, {"admission-check": 2}, True),
    ],
)
def test_it_takes_a_pending_workload_that_is_not_known_to_wait_for_something_else(pending, waiting, breached):
    causes = waiting and {CauseKind(cause): count for cause, count in waiting.items()}
    limits = Thresholds(50, 600, 98, quota_needs_pending=True)
    assert (Check.QUOTA in breaches(Figures(pending, quota_percent=100), limits, causes)) is breached
    assert breaches(Figures(pending, quota_percent=97), limits, causes) == ()


@pytest.mark.parametrize(
    ("settings", "in_breach"),
    [
        ({}, ["cpu", "gpu", "wanted"]),
        ({"quotaNeedsPending": True}, ["wanted"]),
        ({"overrides": [{"clusterQueues": ["gpu"], "quotaNeedsPending": True}]}, ["cpu", "wanted"]),
        (
            {"quotaNeedsPending": True, "overrides": [{"clusterQueues": ["cpu"], "quotaNeedsPending": False}]},
            ["cpu", "wanted"],
        ),
        ({"quotaNeedsPending": True, "overrides": [{"clusterQueues": ["cpu"], "maxPendingWorkloads": 9}]}, ["wanted"]),
    ],
)
def test_it_is_off_by_default_and_an_override_replaces_or_inherits_it(settings, in_breach):
    pending = {"cpu": 0, "gpu": 0, "wanted": 1}
    queues = (cluster_queue(name, pending=count, reserved={"cpu": 10}) for name, count in pending.items())
    assert [queue.name for queue in audit_of(*queues, settings=settings).queues if queue.breaches] == in_breach
