"""Each message that Kueue 0.14.8, 0.17.8 or 0.19.2 can leave on a waiting Workload gets the advice that fits it.

The messages follow the format strings in Kueue's source. The right results are model-labelled.
"""

import pytest

from kueue_gc.diagnosis.rules.waits import causes, kueue_messages
from kueue_gc.diagnosis.rules.waits.causes import Advice, Cause, Waiting
from tests.diagnosis.waiting import BLOCKED, POD_SET, TAINT, audit, beyond, kept_out, unready, unused, wait_of, waits
from tests.lab.objects import KUEUE, status_condition

YES, NO, MAYBE = True, False, None
NOBODY, SUBMITTER, ADMIN = None, "submitter", "admin"
FAILED = "failed to assign flavors to pod set main: "
NO_FIT = POD_SET + 'topology "t" doesn\'t allow to fit any of 1 pod(s). Total nodes: 8; excluded: '
CLAIM = "spec.podSets[0].template.spec.resourceClaims[0]"
INTERNAL, INVALID = f"{CLAIM}: Internal error: ", f"{CLAIM}.devices.requests[0]: Invalid value: null: "
NOT_MAPPED = (
    f'{CLAIM}.resourceClaimTemplateName: Not found: "DeviceClass g is not mapped in DRA configuration for podset main"'
)
NO_TEMPLATE = 'ResourceClaimTemplate.resource.k8s.io "g" not found'

# The scheduler and the Workload's controller write these. Each key is a cause, whether waiting helps, and who fixes it.
IN_THE_QUEUE = {
    ("quota", YES, NOBODY): [
        POD_SET + unused(),
        "Workload no longer fits after processing another workload",
        f"{POD_SET}{unused()}, skipping flavor b as it is not found in the nomination mapping for resource cpu",
        f"{POD_SET}could not assign b flavor since the original workload is assigned: default, {unused()}",
    ],
    ("too-large", NO, SUBMITTER): [POD_SET + beyond()],
    ("resource-not-covered", NO, SUBMITTER): [POD_SET + "resource a.io/fpga unavailable in ClusterQueue"],
    ("no-matching-flavor", NO, SUBMITTER): [
        POD_SET + TAINT,
        POD_SET + "flavor default doesn't match node affinity",
        POD_SET + 'Flavor "default" does not support TopologyAwareScheduling',
        POD_SET + 'Flavor "default" supports only TopologyAwareScheduling',
        POD_SET + 'Flavor "default" does not contain the requested level',
    ],
    ("namespace-not-selected", NO, ADMIN): [
        "Workload namespace doesn't match ClusterQueue selector",
        "workload namespace doesn't match ClusterQueue selector",
        'invalid namespace selector: "Is" is not a valid label selector operator',
    ],
    ("invalid", NO, SUBMITTER): [
        "resources validation failed: spec.podSets[0].template.spec.containers[0]: Invalid value: []: too much",
        "resources didn't satisfy LimitRange constraints: spec.podSets[0].template.spec: Invalid value: []: too much",
        FAILED + "required topology is not supported with ElasticJobsViaWorkloadSlices",
        FAILED + "preferred topology is not supported with ElasticJobsViaWorkloadSlices",
        FAILED + 'nodeSelectorTerms[0].matchExpressions[0].operator: Unsupported value: "Is"',
    ],
    ("blocked-by-unready", MAYBE, ADMIN): [BLOCKED],
    ("admission-check", MAYBE, ADMIN): ["The workload has failed admission checks"],
    ("preempting", YES, NOBODY): [
        f"{POD_SET}{unused()}. Pending the preemption of 2 workload(s)",
        ". Pending the migration of 1 workload(s)",
        "Workload has overlapping preemption targets with another workload",
        "Workload has overlapping preemption targets with another workload, "
        "but will fit after these preemptions complete",
        "Workload requires preemption, but it's gated",
    ],
    ("preempting", MAYBE, ADMIN): [f"{POD_SET}{unused()}. Preempting 1 workload(s) failed, will retry."],
    ("topology", MAYBE, SUBMITTER): [
        POD_SET + 'topology "t" allows to fit only 1 out of 4 pod(s)',
        POD_SET + 'topology "t" doesn\'t allow to fit any of 2 slice(s)',
        POD_SET + 'topology "t" doesn\'t allow to fit; 1/2 slice(s) fit on level rack',
        NO_FIT + 'resource "cpu": 8',
        NO_FIT + 'resource "cpu": 1, taint "a=b:NoSchedule": 7',
        NO_FIT + "schedulerLibraryNoFit: 4, topologyDomain: 4",
        f"{POD_SET}{unused('other')}, no topology domains at level: rack",
        POD_SET + "TAS Balanced Placement: Cannot find optimal domain set to fit the request",
        POD_SET + "TAS Balanced Placement: Not enough slices to meet the threshold",
        POD_SET + "TAS Balanced Placement: Not all slices or leaders could be placed",
    ],
    ("topology", NO, SUBMITTER): [
        NO_FIT + 'taint "a=b:NoSchedule": 8',
        NO_FIT + 'affinity: 1, nodeSelector: 3, taint "a=b:NoSchedule": 2, taint "c:NoExecute": 2',
        f'{POD_SET}topology "t" allows to fit only 1 out of 4 pod(s); {NO_FIT}nodeSelector: 8',
        POD_SET + "topology level not specified",
        POD_SET + "no requested topology level: rack",
        POD_SET + "no requested topology level for slices: rack",
        POD_SET + "no requested topology level for additional slice layer: rack",
        POD_SET + "podset slice topology block is above the podset topology rack",
        POD_SET + "additional slice layer topology block must be at a lower level than rack",
        POD_SET + "additional slice layer size 3 must evenly divide parent layer size 4",
        POD_SET + "slice topology requested, but slice size not provided",
        POD_SET + "invalid node selectors: map[a:b c], reason: bad value",
        POD_SET + "invalid affinity node selectors: &NodeSelector{}, reason: bad value",
        POD_SET + "invalid preferred node affinity terms: [], reason: bad value",
    ],
    ("topology", NO, ADMIN): [
        POD_SET + "no topology domains at level: rack",
        POD_SET + 'Flavor "default" information missing in TAS cache',
        FAILED + "workload requires Topology, but there is no TAS cache information",
        FAILED + "workload requires Topology, but there is no TAS cache information for the assigned flavor",
    ],
    ("topology", MAYBE, ADMIN): [
        POD_SET + "invalid podSetUpdate for PodSet main, error: conflict",
        POD_SET + "unable to calculate domain capacities for PodSet main, error: no luck",
        FAILED + "no flavor assigned",
        FAILED + "no TAS flavor assigned",
        FAILED + "more than one flavor assigned: a, b",
        FAILED + "more than one TAS flavor assigned: a, b",
    ],
    ("queue-missing", NO, SUBMITTER): ["LocalQueue main doesn't exist", "LocalQueue main is terminating or missing"],
    ("queue-missing", NO, ADMIN): [
        "ClusterQueue general doesn't exist",
        "ClusterQueue general not found",
        "ClusterQueue general is terminating or missing",
    ],
    ("queue-stopped", NO, ADMIN): [
        "LocalQueue main is inactive",
        "LocalQueue main is stopped",
        "ClusterQueue general is stopped",
    ],
    ("queue-inactive", NO, ADMIN): ["ClusterQueue general is inactive"],
    ("unknown", MAYBE, ADMIN): [
        POD_SET + "flavor default not found",
        "Failed to admit workload: the server is busy",
        'Could not obtain workload namespace: Namespace "team" not found',
        'workload namespace "team" does not exist: not found',
        "resources didn't satisfy LimitRange constraints: spec.podSets: Internal error: the list failed",
    ],
}
# Kueue writes these as it puts a Workload in the queue, and leaves them until it has tried the Workload.
NOT_YET_TRIED = [
    "Workload is pending evaluation in the scheduling queue",
    "AdmissionGatedBy cleared, waiting for quota reservation",
    "Workload no longer on hold; waiting for quota reservation",
    "Preempted to accommodate a workload (UID: u, JobUID: j) due to prioritization in the ClusterQueue",
    "Evicted to accommodate a workload (UID: u) due to migration to more favorable resource flavor",
    'Evicted due to AdmissionCheck in Retry state: "budget" (Internal error)',
    "At least one admission check is false",
    "Exceeded the PodsReady timeout team/w",
    "Workload eviction triggered due to multiple TAS assigned node failures, including: a, b",
    "The LocalQueue is stopped",
    "The ClusterQueue is stopped",
    "The workload is deactivated",
]
# These come with Requeued=False and the reason Inadmissible.
ABOUT_DEVICES = {
    ("invalid", NO, ADMIN): [
        NOT_MAPPED,
        f"[{INTERNAL}failed to list ResourceSlices: busy, {NOT_MAPPED}]",
        "DeviceClass g is not mapped in DRA configuration for workload w podset main: "
        "DeviceClass is not mapped in DRA configuration",
        "Workload uses DRA resources but the KueueDRAIntegration feature gate is not enabled",
    ],
    ("invalid", NO, SUBMITTER): [
        "DynamicResourceAllocation feature does not support use of resource claims",
        "KueueDRAIntegration feature does not support use of resource claims",
        INVALID + "FirstAvailable device selection is not supported",
        INVALID + "Exactly must be set if FirstAvailable is nil",
        INVALID + "AdminAccess is not supported",
        INVALID + "AllocationMode 'All' is not supported",
        INVALID + 'capacity request cannot be satisfied by any matched device\'s RequestPolicy for dimension "m"',
        INVALID + "extended resource g resolves to DeviceClass g with counters configured; use ResourceClaimTemplates",
        INVALID + "total extended resource quantity overflows int64",
    ],
    ("unknown", NO, SUBMITTER): [
        f"{INTERNAL}failed to get claim spec for ResourceClaimTemplate g in podset main: {NO_TEMPLATE}",
        f"failed to get claim spec for ResourceClaimTemplate g in workload w podset main: "
        f"failed to get claim spec: {NO_TEMPLATE}",
    ],
    ("unknown", MAYBE, ADMIN): [
        INTERNAL + "insufficient matching devices for CEL selector in DeviceClass g: "
        "0 device(s) match in the cluster but 8 requested",
        INTERNAL + "insufficient matching devices for counter driver: 0 device(s) match but 1 requested",
        INTERNAL + "insufficient matching devices for capacity driver: 0 device(s) match but 1 requested",
        INTERNAL + 'matched devices have no capacity dimension "memory"',
        INTERNAL + 'matched devices have no consumesCounters entry for counter "memory"',
        INTERNAL + 'failed to get DeviceClass g: DeviceClass.resource.k8s.io "g" not found',
        INTERNAL + "failed to get claim spec for ResourceClaimTemplate g: the server is busy",
        INTERNAL + "failed to list ResourceSlices: the server is busy",
        INTERNAL + 'failed to list DeviceClasses for extended resource "g": the server is busy',
        INTERNAL + "CEL evaluation error in deviceSelector for device d: no such key",
    ],
}


def rows(table):
    return [(message, expected) for expected, messages in table.items() for message in messages]


def diagnosis(built):
    """The queues are left unread, so that only the message speaks."""
    return wait_of(audit(unready(), built, cluster_queues=None))


def verdict(wait):
    return wait.cause.kind, wait.cause.advice.waiting_helps, wait.cause.advice.by


@pytest.mark.parametrize(("message", "expected"), rows(IN_THE_QUEUE))
def test_a_message_gives_its_cause_whether_waiting_helps_and_who_can_fix_it(message, expected):
    wait = diagnosis(waits(message))
    assert verdict(wait) == expected
    assert wait.cause.advice is not causes.UNEXPLAINED


@pytest.mark.parametrize(("message", "expected"), rows(ABOUT_DEVICES))
def test_a_refused_request_for_devices_is_permanent_only_if_kueue_does_not_try_again(message, expected):
    wait = diagnosis(waits(message, "Inadmissible", also=[status_condition("Requeued", False, "Inadmissible")]))
    assert verdict(wait) == expected


@pytest.mark.parametrize("message", NOT_YET_TRIED)
def test_a_message_from_before_the_scheduler_looked_gives_way_to_a_twins(message):
    assert diagnosis(waits(message)).cause.advice is causes.NOT_TRIED
    assert wait_of(audit(waits(message), waits(POD_SET + TAINT, name="twin"))).cause.kind == "no-matching-flavor"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("PodsReadyTimeout", ("backoff", MAYBE, SUBMITTER)),
        ("AdmissionCheck", ("backoff", MAYBE, ADMIN)),
        ("ClusterQueueStopped", ("queue-stopped", NO, ADMIN)),
        ("LocalQueueStopped", ("queue-stopped", NO, ADMIN)),
    ],
)
def test_an_evicted_workload_that_is_not_yet_requeued_goes_by_the_evictions_reason(reason, expected):
    assert verdict(diagnosis(waits("evicted", also=kept_out(reason)))) == expected


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("Job is on hold", {"reason": "OnHold"}),
        ("StatefulSet scaled to zero; workload on hold", {"reason": "OnHold"}),
        ("Admission is gated by: a.io/g", {"annotations": {f"{KUEUE}/admission-gated-by": "a.io/g"}}),
        *(
            (message, {"owners": [waits(name="parent")]})
            for message in (
                "A more favorable variant is already admitted",
                "Target flavor is below LastAcceptableFlavorName",
                POD_SET + "skipping flavor b due to WorkloadAllowedResourceFlavorAnnotation annotation",
            )
        ),
    ],
)
def test_a_workload_that_is_on_hold_gated_or_a_variant_does_not_wait(message, options):
    assert diagnosis(waits(message, **options)) is None


@pytest.mark.parametrize(("reason", "given"), kueue_messages.REASONS.items())
def test_a_known_reason_speaks_for_a_message_that_is_not(reason, given):
    assert diagnosis(waits("no luck", reason)).cause.kind == given.kind


@pytest.mark.parametrize("name", [name for name, each in vars(causes).items() if isinstance(each, Advice)])
def test_no_advice_says_to_wait_where_that_cannot_help_or_doubts_that_kueue_runs(name):
    given = getattr(causes, name)
    wait = Waiting(diagnosis(waits()).workload, "general", Cause(given, "", head="team/head"), None, True)
    advice = str(wait.step)
    assert "{" not in advice.replace("{}", "")
    assert "Kueue is running" not in advice
    assert not (given.waiting_helps is False and "Wait" in advice)
    assert not (given.kind.permanent and given.waiting_helps is not False)
