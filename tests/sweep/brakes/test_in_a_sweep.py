"""Real sweeps through the real gate and brakes, to a client that only notes what it is sent."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock, patch

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.lease import DAEMON_LABEL
from kueue_gc.diagnosis.reading.queues import read_nominal_quota
from kueue_gc.history.recording.service import EventSource
from kueue_gc.sweep import collector as collectors
from kueue_gc.sweep.assembly import Assembly, RunFlags
from kueue_gc.sweep.brakes.breaker import BreakerState, judge, policy_hash
from kueue_gc.sweep.brakes.lease_state import APPROVAL, BREAKER, HISTORY_STORE, PAUSE, POLICY, HistoryStore, Pause
from kueue_gc.sweep.clock import Clock
from tests.core.planning import NOW, ago, plan_of, settings_of
from tests.lab.objects import finished_job, namespace
from tests.sweep.brakes.plans import approval_of

WORKLOADS = Resource("kueue.x-k8s.io", "v1beta2", "workloads")
OBJECTS = [namespace("a"), *(finished_job("a", f"job-{days}", ago(f"{days}d1m")) for days in range(6))]
for number, (_, each) in enumerate(OBJECTS[1:], start=1):
    each["metadata"]["resourceVersion"] = str(number)
PLANS = {days: plan_of(OBJECTS, {"retention": {"afterFinished": f"{days}d"}}) for days in (0, 3, 9)}
PAUSED = PAUSE.written({}, Pause("p", "someone", datetime.now(UTC)))
ARMED = {"dryRun": False, "pacing": {"concurrency": 1, "adaptive": False, "maxPerSecond": 1e6}}


def tripped(**config):
    settings = settings_of({"brakes": {"maxDue": 0}, **config})
    return BREAKER.written({}, judge(BreakerState(), PLANS[0], policy_hash(settings), settings.brakes))


class Stage:
    """Each re-check takes `seconds`. `leases` has the usual Lease's annotations after so many deletes, or a status.

    `found` has the same for a labelled Lease in another namespace.
    """

    def __init__(self, leases, found, seconds):
        self.deleted, self.now, self._leases, self._seconds = [], NOW.timestamp(), leases, seconds
        self.stop, self._found = threading.Event(), found
        self.credentials = SimpleNamespace(login_wait=0, namespace="default")
        self.clock = SimpleNamespace(now=lambda: self.now)

    def without_retries(self):
        return self

    def _current(self, sequence, namespace, labels):
        annotations = sequence[min(len(self.deleted), len(sequence) - 1)]
        if isinstance(annotations, int):
            raise ApiError(f"it answered {annotations}", annotations, about="kueue-gc")
        metadata = {"namespace": namespace, "name": "kueue-gc", "labels": labels, "annotations": annotations}
        return {"kind": "Lease", "metadata": metadata}

    def get(self, target, shape):
        return self._current(self._leases, "kueue-gc", {})

    def read(self, request, shape, most_bytes):
        try:
            return SimpleNamespace(items=[self._current(self._found, "elsewhere", {DAEMON_LABEL: "true"})])
        except ApiError as error:
            if error.is_not_found:
                return SimpleNamespace(items=[])
            raise

    def send(self, request, shape):
        request.last_check()
        self.deleted.append(request.target.path)
        return msgspec.convert({"kind": "Status"}, shape)

    def recheck(self, *_):
        self.now += self._seconds


def sweep(brakes=None, leases=(404,), found=(404,), seconds=2, days=0, config=None, store=None, **flags):
    stage, settings = Stage(leases, found, seconds), settings_of({**ARMED, "brakes": brakes or {}, **(config or {})})
    with (
        patch("kueue_gc.sweep.assembly.Clock", lambda now: Clock(now, now)),
        patch.object(collectors, "FreshEvidence", Mock()),
        patch.object(Assembly, "_own_store", lambda _: store),
        patch.object(collectors.Remover, "_check_again", stage.recheck),
    ):
        cluster = SimpleNamespace(client=stage, discovery=SimpleNamespace(forget=lambda: None))
        assembly = Assembly(
            stage,
            settings,
            RunFlags(**flags),
            EventSource(lambda: cluster, read_nominal_quota),
            is_daemon=False,
        )
        collector = collectors.Collector(cluster, settings, brakes=assembly.brakes(stage, settings))
        live = collectors.LivePlan(PLANS[days], WORKLOADS)
        swept = collector.sweep(live, threading.Event(), lambda: True, lambda *_: None)
    assert settings.dry_run or swept.result.counts["deferred"] == len(live.plan.due()) - len(stage.deleted)
    return stage.deleted, swept.held_back and swept.held_back.cause, swept.failure


def window(seconds, schedule="0 10 * * *"):
    return {"windows": [{"schedule": schedule, "duration": f"{seconds}s"}]}


STORE = HistoryStore("daemons", "eu")
KEEPS = HISTORY_STORE.written({}, STORE)
SAME, OTHER = ({POLICY: policy_hash(settings_of(each))} for each in ({}, {"retention": {"afterFinished": "9d"}}))
APPROVED = APPROVAL.written(tripped(), approval_of(BREAKER.read(tripped()).trip))
USUAL = ("kueue-gc", "kueue-gc")
UNOPENED, ANOTHER = HistoryStore(None, "eu"), HistoryStore("laptops", "eu")
CASES = {
    "no lease": ({}, 6, None),
    "a forbidden lease where the list shows no daemon": ({"leases": [403]}, 6, None),
    "a forbidden list": ({"found": [403]}, 0, "lease-unreadable"),
    "a forbidden list standalone": ({"found": [403], "leases": [PAUSED], "standalone": True}, 6, None),
    "a forbidden list and a named lease": ({"found": [403], "leases": [SAME], "lease": USUAL}, 6, None),
    "a named lease without a policy": ({"leases": [{}], "lease": USUAL}, 0, "other-policy"),
    "a named lease that is absent": ({"lease": USUAL}, 0, "lease-unreadable"),
    "a named lease that is forbidden": ({"leases": [403], "lease": USUAL}, 0, "lease-unreadable"),
    "a named lease that goes in mid-sweep": ({"leases": [SAME, SAME, 404], "lease": USUAL}, 2, "lease-unreadable"),
    "a named lease beside another": ({"leases": [SAME], "found": [OTHER | PAUSED], "lease": USUAL}, 6, None),
    "the same policy": ({"leases": [SAME], "found": [SAME]}, 6, None),
    "another policy": ({"leases": [OTHER]}, 0, "other-policy"),
    "another policy and waivers": (
        {"found": [OTHER], "approve": True, "without_history": True},
        0,
        "other-policy",
    ),
    "a policy that changes in mid-sweep": ({"found": [SAME, SAME, OTHER]}, 2, "other-policy"),
    "a daemon that starts in mid-sweep": ({"found": [404, 404, OTHER]}, 2, "other-policy"),
    "a label without a policy": ({"found": [{}]}, 0, "other-policy"),
    "a found pause": ({"leases": [SAME], "found": [SAME | PAUSED]}, 0, "paused"),
    "a found trip": ({"found": [SAME | tripped()]}, 0, "tripped"),
    "a found history": ({"found": [SAME | KEEPS]}, 0, "history-unavailable"),
    "an approval on the named lease": ({"leases": [APPROVED], "brakes": {"maxDue": 0}}, 6, None),
    "an approval on a found lease": ({"found": [SAME | APPROVED], "brakes": {"maxDue": 0}}, 0, "tripped"),
    "a lease that fails": ({"leases": [500]}, 0, "lease-unreadable"),
    "a lease that fails in mid-sweep": ({"leases": [{}, {}, 500]}, 2, "lease-unreadable"),
    "a lease that was read too long ago": ({"leases": [{}], "seconds": 6}, 0, "lease-unreadable"),
    "a pause": ({"leases": [PAUSED]}, 0, "paused"),
    "a pause in mid-sweep": ({"leases": [{}, {}, PAUSED]}, 2, "paused"),
    "a pause on a lease that is made in mid-sweep": ({"leases": [404, 404, PAUSED]}, 2, "paused"),
    "no lease and a second look that fails": ({"found": [404, 500, 404]}, 6, None),
    "no lease and looks that keep failing": ({"found": [404, 500]}, 2, "lease-unreadable"),
    "no lease and slow rechecks": ({"seconds": 6}, 6, None),
    "a pause with approve": ({"leases": [PAUSED], "approve": True}, 0, "paused"),
    "a pause with nothing due": ({"leases": [PAUSED], "days": 9}, 0, "paused"),
    "the daemons trip": ({"leases": [tripped()]}, 0, "tripped"),
    "the daemons trip approved": ({"leases": [tripped()], "approve": True}, 6, None),
    "another policys trip approved": ({"leases": [tripped(orphans={"after": "1m"})], "approve": True}, 0, "tripped"),
    "its own trip": ({"brakes": {"maxDue": 5}}, 0, "tripped"),
    "its own trip approved": ({"brakes": {"maxDue": 5}, "approve": True}, 6, None),
    "the daemons history": ({"leases": [KEEPS]}, 0, "history-unavailable"),
    "the daemons history waived": ({"leases": [KEEPS], "without_history": True}, 6, None),
    "the same store": ({"leases": [KEEPS], "store": STORE}, 6, None),
    "another store": ({"leases": [KEEPS], "store": ANOTHER}, 0, "history-unavailable"),
    "another store waived": ({"leases": [KEEPS], "store": ANOTHER, "without_history": True}, 6, None),
    "another cluster name": ({"leases": [KEEPS], "store": HistoryStore("daemons")}, 0, "history-unavailable"),
    "two unopened stores": (
        {"leases": [HISTORY_STORE.written({}, UNOPENED)], "store": UNOPENED},
        0,
        "history-unavailable",
    ),
    "a store that moves in mid-sweep": (
        {"leases": [KEEPS, KEEPS, HISTORY_STORE.written({}, ANOTHER)], "store": STORE},
        2,
        "history-unavailable",
    ),
    "an unreadable store": ({"leases": [{HISTORY_STORE.key: "?"}], "store": STORE}, 0, "lease-unreadable"),
    "a shut window": ({"brakes": window(60, "0 11 * * *")}, 0, "outside-window"),
    "a window that closes during a recheck": ({"brakes": window(5)}, 2, "outside-window"),
    "several at once": ({"brakes": {"maxDue": 0, **window(1, "0 11 * * *")}, "leases": [PAUSED]}, 0, "paused"),
}


@pytest.mark.parametrize(("scene", "deletes", "cause"), CASES.values(), ids=[name.replace(" ", "-") for name in CASES])
def test_a_sweep_without_election_obeys(scene, deletes, cause):
    deleted, held_back, failure = sweep(**scene)
    assert (len(deleted), held_back) == (deletes, cause)
    assert bool(failure) == (cause in ("lease-unreadable", "other-policy", "history-unavailable"))


@pytest.mark.parametrize(("lease", "cause"), [(500, "lease-unreadable"), (OTHER, "other-policy"), (KEEPS, None)])
def test_a_dry_run_does_not_fail_for_the_daemons_lease(lease, cause):
    assert sweep(leases=[lease], config={"dryRun": True}) == ([], cause, None)


ADDITIONS = {
    "window": st.integers(1, 15),
    "maxDue": st.integers(0, 7),
    "lease": st.tuples(st.integers(0, 6), st.sampled_from([PAUSED, KEEPS, OTHER, tripped(), 500, {PAUSE.key: "?"}])),
}


@examples(max_examples=50)
@given(st.fixed_dictionaries({}, optional=ADDITIONS), st.sampled_from(list(ADDITIONS)), st.sampled_from([0, 3]))
@example({"window": 5}, "window", 0)
def test_adding_a_brake_never_adds_a_delete(chosen, added, days):
    def deleted(brakes):
        config = (window(brakes["window"]) if "window" in brakes else {}) | {"maxDue": brakes.get("maxDue")}
        after, lease = brakes.get("lease", (0, {}))
        return set(sweep(config, [{}] * after + [lease], days=days)[0])

    assert deleted(chosen) <= deleted({name: value for name, value in chosen.items() if name != added})
