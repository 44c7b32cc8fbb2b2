"""The cause of each wait, and the look-alikes that must not be called hopeless."""

import shlex

import msgspec
import pytest
from prometheus_client import CollectorRegistry

from kueue_gc.cluster.decode.scheduling import decode_scheduling
from kueue_gc.cluster.decode.workload_wire import parse_workload
from kueue_gc.diagnosis.audit.gauges import AuditGauges
from kueue_gc.diagnosis.audit.slack import LONGEST_MESSAGE, audit_messages
from kueue_gc.diagnosis.rules.waits.causes import CauseKind
from tests.diagnosis.auditing import NAMESPACE
from tests.diagnosis.waiting import (
    BLOCKED,
    LONG,
    POD_SET,
    TAINT,
    ago,
    audit,
    beyond,
    kept_out,
    queue,
    refused,
    reserved,
    unready,
    unused,
    wait_of,
    waits,
)
from tests.lab.objects import KUEUE, job, pod_group, status_condition, workload
from tests.lab.queues import local_queue, with_check


def in_two_pod_sets(built):
    built["spec"]["podSets"] *= 2
    return built


def owned_by_a_job_that_is_being_deleted():
    owner = job(NAMESPACE, "train", "suspended", terminating=5, finalizers=["example.com/slow"])
    return [owner, refused(beyond(), owners=[owner])]


def a_group_that_loses_a_pod(*conditions):
    pods, group = pod_group(NAMESPACE, "w", ("Pending", "Pending"), pending=True, conditions=conditions)
    pods[1]["metadata"]["deletionTimestamp"] = pods[1]["metadata"]["creationTimestamp"]
    return [*pods, group]


def elsewhere(built):
    built["metadata"] |= {"namespace": "other", "name": "twin"}
    return [local_queue("other"), built]


REPLACING = "WaitingForReplacementPods"
TWO = ("default", "other")
POOL = {"cohortName": "pool"}
FIFO = {"queueingStrategy": "StrictFIFO"}
BY_USAGE = FIFO | {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}, "reserved": {"cpu": 10}}
CASES = {
    # Kueue's wording, from 0.14 to 0.19.
    "too little is free": ([refused(unused())], "quota"),
    "overtaken in its cycle": ([waits("Workload no longer fits after processing another workload")], "quota"),
    "larger than the queue": ([refused(beyond())], "too-large"),
    "an uncovered resource": ([refused("resource a.io/fpga unavailable in ClusterQueue")], "resource-not-covered"),
    "a taint": ([refused(TAINT)], "no-matching-flavor"),
    "node affinity": ([refused("flavor default doesn't match node affinity")], "no-matching-flavor"),
    "no topology": ([refused('Flavor "default" does not support TopologyAwareScheduling')], "no-matching-flavor"),
    "a selector, up to 0.17": (
        [
            queue(namespaceSelector={"matchLabels": {"a": "b"}}),
            waits("Workload namespace doesn't match ClusterQueue selector"),
        ],
        "namespace-not-selected",
    ),
    "a LimitRange": ([waits("resources didn't satisfy LimitRange constraints: too much")], "invalid"),
    "requests above limits": ([waits("resources validation failed: too much")], "invalid"),
    "a bad request for devices": (
        [waits("DeviceClass x is not mapped", also=[status_condition("Requeued", False, "Inadmissible")])],
        "invalid",
    ),
    "preempting": ([refused(unused() + ". Pending the preemption of 2 workload(s)")], "preempting"),
    "no room in a rack": ([refused('topology "racks" allows to fit only 1 out of 4 pod(s)')], "topology"),
    "an older wording": (
        [refused("insufficient quota for cpu in flavor default, request > maximum capacity (16 > 10)")],
        "too-large",
    ),
    "a new wording with a known reason": ([waits("no luck", "NoMatchingFlavor")], "no-matching-flavor"),
    "a new wording and a full queue": ([queue(reserved={"cpu": 10}), waits("no luck")], "quota"),
    "a new wording and nothing else": ([waits("no luck")], "unknown"),
    # Hopeless only if that holds for every flavor, and still holds.
    "too large for one flavor, and the other is full": (
        [queue(flavors=TWO), refused(beyond(), unused("other"))],
        "quota",
    ),
    "too large for one flavor, and barred from the other": (
        [queue(flavors=TWO), refused(beyond("other"), TAINT)],
        "too-large",
    ),
    "too large for the only flavor that was tried": ([queue(flavors=TWO), refused(TAINT)], "unknown"),
    "one resource is short and another too large": ([refused(beyond(), unused(resource="memory"))], "too-large"),
    "one pod set must wait, and another can never fit": (
        [waits(f"{POD_SET}{unused()}; {POD_SET.replace('main', 'workers')}{beyond()}")],
        "too-large",
    ),
    "its pod sets together are too large for the one flavor": ([refused(beyond(asked=6, earlier=6))], "too-large"),
    "its pod sets might be spread over two flavors": (
        [queue(flavors=TWO), refused(beyond(asked=6, earlier=6), beyond("other", 6, 6))],
        "unknown",
    ),
    "it accepts fewer pods": ([queue(reserved={"cpu": 10}), refused(beyond(), cpus=16, min_count=8)], "quota"),
    "it accepts fewer pods, but not few enough": ([refused(beyond(), cpus=16, min_count=12)], "too-large"),
    "the quota has since been raised": ([refused(beyond(asked=8, most=4), cpus=8)], "unknown"),
    "the resource has since been covered": ([refused("resource cpu unavailable in ClusterQueue")], "unknown"),
    "the selector has since been opened": (
        [waits("workload namespace doesn't match ClusterQueue selector")],
        "unknown",
    ),
    "its LocalQueue has since been made": ([waits("LocalQueue main doesn't exist", "Inadmissible")], "unknown"),
    # Where Kueue has said nothing.
    "the queue is full": ([queue(reserved={"cpu": 10}), waits()], "quota"),
    "the queue has room": ([waits()], "unknown"),
    "it is larger than a queue that cannot borrow": ([waits(cpus=11)], "too-large"),
    "it is larger than the borrowing limit": (
        [queue(limits={"borrowingLimit": "2"}, **POOL), waits(cpus=13)],
        "too-large",
    ),
    "it is larger than its cohort": ([queue(**POOL), waits(cpus=11)], "too-large"),
    "its two pod sets fit one flavor each": ([queue(flavors=TWO), in_two_pod_sets(waits(cpus=6))], "quota"),
    "it asks for what Kueue may be told to ignore": ([waits(requests={"a.io/nic": "1"})], "unknown"),
    "its quota is lent out": ([queue(**POOL), queue("b", reserved={"cpu": 20}, **POOL), waits()], "quota"),
    "it can borrow": ([queue(reserved={"cpu": 10}, **POOL), queue("b", **POOL), waits()], "unknown"),
    "the neighbour lends nothing": (
        [queue(reserved={"cpu": 10}, **POOL), queue("b", limits={"lendingLimit": "0"}, **POOL), waits()],
        "quota",
    ),
    "its twin was refused": ([refused(TAINT, name="twin"), waits()], "no-matching-flavor"),
    "its twin in another namespace was refused": ([*elsewhere(refused(TAINT)), waits()], "no-matching-flavor"),
    "its twin's namespace has a LimitRange": (
        [*elsewhere(waits("resources didn't satisfy LimitRange")), waits()],
        "unknown",
    ),
    "its twin's namespace is not selected": (
        [
            queue(namespaceSelector={"matchLabels": {"a": "b"}}),
            *elsewhere(waits("workload namespace doesn't match ClusterQueue selector")),
            waits(),
        ],
        "unknown",
    ),
    "one of another shape was refused": ([refused(TAINT, name="other", cpus=2), waits()], "unknown"),
    "the queue has no namespaceSelector": ([queue(namespaceSelector=None), waits()], "namespace-not-selected"),
    # Its place in line.
    "behind an older one": ([queue(**FIFO), refused(unused(), name="head", since=2 * LONG), waits()], "behind-head"),
    "overtaken by a higher priority": (
        [queue(**FIFO), refused(unused(), name="head", since=5, priority=9), refused(unused())],
        "behind-head",
    ),
    "at the head": ([queue(**FIFO), refused(unused()), waits(name="next")], "quota"),
    "hopeless, and overtaken": (
        [queue(**FIFO), refused(unused(), name="head", priority=9), refused(beyond())],
        "too-large",
    ),
    "after one that Kueue set aside": (
        [
            queue(namespaceSelector={"matchLabels": {"a": "b"}}, **FIFO),
            waits("workload namespace doesn't match ClusterQueue selector", name="aside", since=2 * LONG),
            refused(unused()),
        ],
        "quota",
    ),
    "an admitted one is not ready": ([unready(), waits(BLOCKED)], "blocked-by-unready"),
    "another was told that an admitted one is not ready": (
        [unready(), *elsewhere(waits(BLOCKED)), waits()],
        "blocked-by-unready",
    ),
    "the admitted one has since got ready": ([unready(True), waits(BLOCKED)], "unknown"),
    "an admitted one is not ready, which blocks nobody": ([unready(), waits()], "unknown"),
    "blocked, and the queue is full anyway": (
        [queue(reserved={"cpu": 10}), unready(), *elsewhere(waits(BLOCKED)), waits()],
        "quota",
    ),
    "it has a lower priority, and its LocalQueue may have used less": (
        [queue(**BY_USAGE), *elsewhere(refused(unused(), priority=9)), refused(unused())],
        "quota",
    ),
    "second in its LocalQueue, in a queue ordered by usage": (
        [queue(**BY_USAGE), *elsewhere(refused(unused())), refused(unused(), name="first", priority=9), waits()],
        "behind-head",
    ),
    # Before the scheduler, and after it.
    "a check is open": ([with_check(reserved())], "admission-check"),
    "its nodes are new": (
        [with_check(reserved(status_condition("Admitted", False, "PendingDelayedTopologyRequests")), "Ready")],
        "topology",
    ),
    "its pods were not ready": ([waits("timeout", also=kept_out("PodsReadyTimeout"))], "backoff"),
    "a check said Retry": ([waits("retry", also=kept_out("AdmissionCheck"))], "backoff"),
    "its Job is being deleted": (owned_by_a_job_that_is_being_deleted(), "owner-terminating"),
    "a pod of its group is being deleted": (a_group_that_loses_a_pod(), "owner-terminating"),
    "Kueue wants that pod replaced": (a_group_that_loses_a_pod(status_condition(REPLACING)), "owner-terminating"),
    "no such LocalQueue": ([waits(queue="mian")], "queue-missing"),
    "no such ClusterQueue": ([local_queue(NAMESPACE, "main", "gone"), waits()], "queue-missing"),
    "a stopped LocalQueue": ([local_queue(NAMESPACE, stopPolicy="Hold"), refused(beyond())], "queue-stopped"),
    "a drained ClusterQueue": (
        [queue(stopPolicy="HoldAndDrain", active=False), waits("", also=kept_out("ClusterQueueStopped"))],
        "queue-stopped",
    ),
    "an inactive ClusterQueue": ([queue(active=False), waits()], "queue-inactive"),
    # Not waiting.
    "deactivated": ([workload(namespace=NAMESPACE, name="w", deactivated=True)], None),
    "a pod must be replaced": ([waits(also=[status_condition(REPLACING)])], None),
    "on hold": ([waits("", "OnHold")], None),
    "gated": ([waits(annotations={f"{KUEUE}/admission-gated-by": "example.com/gate"})], None),
    "a variant of another": ([waits(owners=[waits(name="parent")])], None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_wait_has_the_cause_that_its_evidence_shows(case):
    objects, cause = CASES[case]
    result = audit(*objects, settings={"stuckAfter": "0s"})
    wait = wait_of(result)
    assert (wait and wait.cause.kind) == cause
    hopeless = [each.object for each in result.findings if each.kind == "never-admissible"]
    assert ("team/w" in hopeless) == bool(wait and wait.cause.kind.permanent)
    if wait:
        assert wait.cause.evidence
        assert "None" not in wait.cause.evidence + str(wait.step).replace("back to None", "")


def test_the_cases_cover_every_cause():
    assert {cause for _, cause in CASES.values()} == {*CauseKind, None}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (POD_SET + beyond(), "too-large"),
        (f"{POD_SET}{beyond()}, {unused('other')}", "quota"),
        (f"{POD_SET}{beyond()}, flavor other is resting", "unknown"),
        (POD_SET + ", ".join([*(beyond(f"f{n}") for n in range(30)), unused("last")]), "unknown"),
        ("ClusterQueue general is inactive", "queue-inactive"),
    ],
    ids=["every flavor", "one flavor", "a clause that is not understood", "a message that was cut", "the queue"],
)
def test_without_the_cluster_queue_only_a_message_that_is_wholly_understood_makes_it_hopeless(message, cause):
    assert wait_of(audit(waits(message), cluster_queues=None)).cause.kind == cause


def test_a_head_that_cannot_be_seen_is_not_guessed():
    wait = wait_of(audit(queue(**FIFO), waits(), waits(name="older", since=2 * LONG), every_workload=False))
    assert (wait.cause.kind, wait.cause.head) == ("behind-head", None)


def test_a_tenant_who_cannot_see_the_unready_workload_is_still_told_of_the_block():
    wait = wait_of(audit(waits(BLOCKED), every_workload=False))
    assert (wait.cause.kind, wait.cause.head) == ("blocked-by-unready", None)


@pytest.mark.parametrize(("clause", "helps"), [(unused(), True), (beyond(), False)])
def test_waiting_behind_a_head_helps_only_if_the_head_can_start(clause, helps):
    wait = wait_of(audit(queue(**FIFO), refused(clause, name="head", since=2 * LONG), waits()))
    assert (wait.cause.kind, wait.cause.advice.waiting_helps) == ("behind-head", helps)


@pytest.mark.parametrize(
    ("clauses", "cpus", "cause", "words"),
    [
        ([unused()], 9, "quota", "asks for 3 more cpu"),
        ([unused()], 11, "too-large", "asks for 11 cpu in all"),
        ([], 8, "unknown", "no reason"),
    ],
    ids=["the increase must wait", "the whole exceeds its own flavor", "the increase fits"],
)
def test_an_elastic_job_needs_room_for_its_increase_in_the_flavor_that_it_has(clauses, cpus, cause, words):
    running = workload(namespace=NAMESPACE, name="slice", count=6, requests={"cpu": "1"})
    options = {"cpus": cpus, "annotations": {f"{KUEUE}/workload-slice-replacement-for": f"{NAMESPACE}/slice"}}
    grown = refused(*clauses, **options) if clauses else waits(**options)
    two_flavors = queue(flavors=TWO, reserved={"cpu": 8})
    two_flavors["spec"]["resourceGroups"][0]["flavors"][1]["resources"] = [{"name": "cpu", "nominalQuota": 99}]
    wait = wait_of(audit(two_flavors, running, grown))
    assert wait.cause.kind == cause
    assert words in wait.cause.evidence


def test_a_backoff_says_when_it_ends():
    evicted = waits("timeout", also=kept_out("PodsReadyTimeout"))
    evicted["status"]["requeueState"] = {"count": 1, "requeueAt": "2030-01-02T03:04:05Z"}
    assert wait_of(audit(evicted)).cause.evidence.endswith("queue it again at 2030-01-02T03:04:05Z")


def test_an_unknown_cause_shows_kueues_message_as_it_is():
    assert wait_of(audit(waits("no luck <today>"))).cause.evidence == "no luck <today>"


def test_a_wait_for_quota_names_the_three_largest_holders_and_counts_the_rest():
    holders = [workload(namespace=NAMESPACE, name=f"h{n}", count=n, requests={"cpu": "1"}) for n in (1, 2, 3, 4)]
    assert wait_of(audit(queue(reserved={"cpu": 10}), *holders, waits(cpus=2))).cause.evidence == (
        "it asks for 2 cpu, and flavor default is short of cpu: general has reserved 10 of its 10, "
        "held by team/h4 (4), team/h3 (3), team/h2 (2) and 1 more"
    )


def test_a_hopeless_workload_stops_counting_toward_the_wait_only_once_it_is_a_finding():
    objects = (refused(beyond(), since=800), refused(unused(), name="ordinary", since=30))
    before, after = (audit(*objects, settings={"stuckAfter": limit}) for limit in ("801s", "800s"))
    assert (before.queues[0].figures.wait.seconds, before.findings) == (800, ())
    assert (after.queues[0].figures.wait.seconds, [each.kind for each in after.findings]) == (30, ["never-admissible"])
    assert after.queues[0].waiting_by_cause == {"quota": 1, "too-large": 1}


def test_a_backoff_has_a_cause_but_is_no_wait_for_admission():
    (found,) = audit(waits("timeout", also=kept_out("PodsReadyTimeout"))).queues
    assert (found.waiting_by_cause, found.figures.wait.seconds) == ({"backoff": 1}, 0)


def test_a_second_wait_for_a_check_counts_from_when_it_lost_its_admission():
    history = [("Requeued", True, 900), ("Admitted", False, 50), ("Evicted", False, 20), ("QuotaReserved", True, 20)]
    again = with_check(reserved(*(status_condition(type_, status, at=ago(at)) for type_, status, at in history)))
    assert audit(again).queues[0].figures.wait.seconds == 50


def test_a_workload_that_does_not_say_when_it_was_created_has_no_age():
    trimmed = msgspec.structs.replace(wait_of(audit(refused(beyond()))).workload, created_at=0.0)
    result = audit(unfinished=[trimmed])
    assert (wait_of(result).since, result.queues[0].figures.wait.seconds, result.findings) == (None, 0, ())


def test_the_gauge_counts_each_cause_and_forgets_one_that_has_gone():
    gauges = AuditGauges(registry := CollectorRegistry())

    def series():
        samples = (each for family in registry.collect() for each in family.samples)
        return {tuple(each.labels.values()): each.value for each in samples if each.name.endswith("waiting_workloads")}

    gauges.show(audit(refused(unused()), refused(unused(), name="too"), waits(name="lost", queue="mian")))
    assert series() == {("general", "quota"): 2, ("", "queue-missing"): 1}
    gauges.show(audit())
    assert series() == {}


def test_slack_counts_the_causes_in_one_short_message():
    many = [refused(beyond(), name=f"w{n}") for n in range(60)]
    (message,) = audit_messages(audit(*many, refused(unused())), None)
    assert "60 too-large, 1 quota" in message
    assert len(message) < LONGEST_MESSAGE / 2


def test_a_name_stays_one_word_of_the_next_step():
    head = refused(unused(), name="a b;$(c)", since=2 * LONG)
    advice = str(wait_of(audit(queue(**FIFO), head, waits())).step)
    assert shlex.split(advice[advice.index("kueue-gc") :]) == ["kueue-gc", "explain", "team/a b;$(c)"]


def scheduling_of(built):
    return decode_scheduling(parse_workload(msgspec.Raw(msgspec.json.encode(built))))


def test_workloads_that_are_alike_share_one_message_and_a_huge_one_is_cut():
    assert scheduling_of(refused(unused(), name="a")) is scheduling_of(refused(unused(), name="b", since=5))
    assert len(scheduling_of(waits("x" * 32_000)).message) <= 2001


def test_an_odd_field_costs_only_the_diagnosis():
    result = audit(waits("no luck", cpus=11, priority="high"))
    assert (wait_of(result).workload.unreadable, wait_of(result).cause.kind.permanent) == (None, False)
