"""Lists why a Workload can wait, and the advice for each case: whether waiting helps, who can fix it, and how.

A kind of cause is public and broad, so it has as many pieces of advice as its evidence can call for.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

from kueue_gc.core.records import KUEUE_GROUP, Workload
from kueue_gc.diagnosis.rules.next_steps import (
    LOCAL_QUEUE,
    Command,
    NextStep,
    Right,
    Who,
    describe_queue,
    describe_workload,
    kubectl,
    kueue_gc,
    list_pods,
    on_object,
)


class CauseKind(StrEnum):
    QUOTA = "quota"
    TOO_LARGE = "too-large"
    RESOURCE_NOT_COVERED = "resource-not-covered"
    NO_MATCHING_FLAVOR = "no-matching-flavor"
    NAMESPACE_NOT_SELECTED = "namespace-not-selected"
    INVALID = "invalid"
    BEHIND_HEAD = "behind-head"
    BLOCKED_BY_UNREADY = "blocked-by-unready"
    ADMISSION_CHECK = "admission-check"
    PREEMPTING = "preempting"
    TOPOLOGY = "topology"
    BACKOFF = "backoff"
    OWNER_TERMINATING = "owner-terminating"
    QUEUE_MISSING = "queue-missing"
    QUEUE_STOPPED = "queue-stopped"
    QUEUE_INACTIVE = "queue-inactive"
    UNKNOWN = "unknown"

    @property
    def permanent(self) -> bool:
        """Says whether a Workload with this cause can never be admitted as things are configured."""
        return self in _PERMANENT


_PERMANENT = frozenset(
    {
        CauseKind.TOO_LARGE,
        CauseKind.RESOURCE_NOT_COVERED,
        CauseKind.NO_MATCHING_FLAVOR,
        CauseKind.NAMESPACE_NOT_SELECTED,
        CauseKind.INVALID,
    }
)


QUEUE_CAUSES = (CauseKind.QUEUE_MISSING, CauseKind.QUEUE_STOPPED, CauseKind.QUEUE_INACTIVE)


class Advice(Struct, frozen=True, gc=False):
    kind: CauseKind
    words: str  # They may end with the name of one of `_COMMANDS`, in braces.
    waiting_helps: bool | None  # This is None where the evidence cannot tell.
    by: Who | None  # This is None where nothing is wrong.


class Holder(Struct, frozen=True, gc=False):
    workload: Workload
    flavor: str
    resource: str
    amount: Decimal


class Need(Struct, frozen=True, gc=False):
    """A Workload needs this much of a resource, and the flavor is short of it."""

    flavor: str
    resource: str
    amount: Decimal


class Cause(Struct, frozen=True, gc=False):
    """Workloads that are alike share one."""

    advice: Advice
    evidence: str  # This says the cause in words, with its numbers.
    holders: tuple[Holder, ...] = ()  # For `quota`, these hold the most of it, in this queue and in its cohort.
    head: str | None = None  # For `behind-head` and `blocked-by-unready`, this Workload is in the way.
    needs: tuple[Need, ...] = ()

    @property
    def kind(self) -> CauseKind:
        return self.advice.kind


class Waiting(Struct, frozen=True, gc=False):
    workload: Workload
    cluster_queue: str | None
    cause: Cause
    since: float | None  # This is None if the Workload does not say when it was created.
    queued: bool  # This is False before a requeue and while a pod is missing, which is no wait for admission.

    def age(self, now: float) -> float:
        return max(now - (self.since or now), 0)

    @property
    def step(self) -> NextStep:
        advice = self.cause.advice
        if parts := re.fullmatch(r"(.*): \{(\w+)\}", advice.words):
            return NextStep(parts[1], _COMMANDS[parts[2]](self), advice.by)
        return NextStep(advice.words, by=advice.by)


def _describe_local_queue(wait: Waiting) -> Command:
    namespace, name = wait.workload.namespace, wait.workload.local_queue or ""
    return on_object("See the LocalQueue", "describe", LOCAL_QUEUE, namespace, name)


def _in_namespace(wait: Waiting, purpose: str, right: Right, *words: str) -> Command:
    namespace = wait.workload.namespace
    return Command(purpose, kubectl(*words, "-n", namespace), (right._replace(namespace=namespace),))


def _cluster_wide(purpose: str, text: str, group: str, *resources: str) -> Command:
    return Command(purpose, text, tuple(Right("list", each, group) for each in resources))


_COMMANDS: dict[str, Callable[[Waiting], Command]] = {
    "queue": lambda wait: describe_queue(wait.cluster_queue) if wait.cluster_queue else _describe_local_queue(wait),
    "local_queue": _describe_local_queue,
    "local_queues": lambda wait: _in_namespace(
        wait, "List the queues that it can use", Right("list", "localqueues", KUEUE_GROUP), "get", "localqueues"
    ),
    "workload": lambda wait: describe_workload(wait.workload),
    "pods": lambda wait: list_pods(wait.workload.namespace),
    "events": lambda wait: _in_namespace(
        wait, "See the last hour's warnings in its namespace", Right("list", "events"), "events", "--types=Warning"
    ),
    "flavors": lambda _: _cluster_wide(
        "See the flavors", "kubectl describe resourceflavors", KUEUE_GROUP, "resourceflavors"
    ),
    "nodes": lambda _: _cluster_wide(
        "List the nodes with their labels", "kubectl get nodes --show-labels", "", "nodes"
    ),
    "devices": lambda _: _cluster_wide(
        "List the device classes, and what each driver offers",
        "kubectl get deviceclasses,resourceslices",
        "resource.k8s.io",
        "deviceclasses",
        "resourceslices",
    ),
    "audit": lambda _: _cluster_wide(
        "See what is stuck, and why each job waits", "kueue-gc audit --all", KUEUE_GROUP, "clusterqueues", "workloads"
    ),
    # Advice names only a Workload that its reader could see, so these two need no further right.
    "explain": lambda wait: Command(
        "To learn which job that is, ask someone who can read every namespace to run",
        kueue_gc("explain", wait.workload.key),
    ),
    "blocker": lambda wait: Command("See what holds that job up", kueue_gc("explain", wait.cause.head or "")),
}

_SUBMITTER, _ADMIN = Who.SUBMITTER, Who.ADMIN


def _passes(kind: CauseKind, words: str) -> Advice:
    return Advice(kind, words, waiting_helps=True, by=None)


def _may_pass(kind: CauseKind, by: Who, words: str) -> Advice:
    return Advice(kind, words, waiting_helps=None, by=by)


def _stays(kind: CauseKind, by: Who, words: str) -> Advice:
    return Advice(kind, words, waiting_helps=False, by=by)


_WAIT = "Wait until enough is freed, or ask for less"

# `priority.py` chooses among these. The first is for a queue whose settings show nothing about priority.
QUOTA = _passes(CauseKind.QUOTA, f"{_WAIT}: {{queue}}")
QUOTA_MAY_PREEMPT = _passes(
    CauseKind.QUOTA, f"{_WAIT}. With a higher priority than the jobs that hold it, it would preempt them: {{queue}}"
)
QUOTA_MAY_OVERTAKE = _passes(
    CauseKind.QUOTA,
    f"{_WAIT}. A higher priority would put it ahead of others that wait, but would stop no running job: {{queue}}",
)
QUOTA_NEVER_PREEMPTS = _passes(
    CauseKind.QUOTA, f"{_WAIT}. Priority cannot help, since the queue never preempts its own jobs: {{queue}}"
)
QUOTA_OUTRANKS_IN_VAIN = _passes(
    CauseKind.QUOTA,
    f"{_WAIT}. It already outranks the jobs that hold it, but the queue never preempts its own jobs: {{queue}}",
)
QUOTA_OF_ANOTHER_QUEUE = _passes(
    CauseKind.QUOTA, f"{_WAIT}. Priority cannot help, since the holder is another queue within its own quota: {{queue}}"
)
QUOTA_BORROWED = _passes(
    CauseKind.QUOTA, f"{_WAIT}. Priority cannot help, since it does not count against the queues that borrow: {{queue}}"
)
QUOTA_SHARED_BY_USAGE = _passes(
    CauseKind.QUOTA, f"{_WAIT}. The queue first serves the LocalQueue that has used least: {{queue}}"
)
QUOTA_LENT = _passes(
    CauseKind.QUOTA,
    "Wait for the borrowers to finish. Priority cannot help, since the queue never takes back what it has lent. "
    "An admin can change that with preemption.reclaimWithinCohort: {queue}",
)

TOO_LARGE = _stays(
    CauseKind.TOO_LARGE,
    _SUBMITTER,
    "Submit the job again with smaller requests or to a larger queue, or ask an admin to raise the quota: {queue}",
)
GROWN_TOO_LARGE = _stays(
    CauseKind.TOO_LARGE,
    _SUBMITTER,
    "Scale the job down to what the queue can give, or ask an admin to raise the quota. "
    "It runs at its old size meanwhile: {queue}",
)
RESOURCE_NOT_COVERED = _stays(
    CauseKind.RESOURCE_NOT_COVERED,
    _SUBMITTER,
    "Submit the job to a queue that has that resource, or ask an admin to give this one quota for it: {queue}",
)
ZERO_NOT_COVERED = _stays(
    CauseKind.RESOURCE_NOT_COVERED,
    _SUBMITTER,
    "Drop the request for 0 of that resource from the job's requests and limits, and submit it again: {workload}",
)
NO_MATCHING_FLAVOR = _stays(
    CauseKind.NO_MATCHING_FLAVOR,
    _SUBMITTER,
    "Submit the job again with tolerations, a node selector and a topology request that suit one of "
    "the queue's flavors: {flavors}",
)
NAMESPACE_NOT_SELECTED = _stays(
    CauseKind.NAMESPACE_NOT_SELECTED,
    _ADMIN,
    "An admin must give the ClusterQueue a namespaceSelector that matches the namespace ({} matches all): {queue}",
)
SELECTOR_INVALID = _stays(
    CauseKind.NAMESPACE_NOT_SELECTED, _ADMIN, "An admin must correct the queue's namespaceSelector: {queue}"
)

INVALID = _stays(CauseKind.INVALID, _SUBMITTER, "Submit the job again with what Kueue objects to corrected: {workload}")
DEVICE_CLASS_NOT_MAPPED = _stays(
    CauseKind.INVALID,
    _ADMIN,
    "An admin must map the DeviceClass under resources.deviceClassMappings in Kueue's configuration, "
    "and restart Kueue. A new job would be refused in the same way",
)
DEVICES_SWITCHED_OFF = _stays(
    CauseKind.INVALID, _ADMIN, "An admin must turn on the feature gate that Kueue names, in Kueue's configuration"
)

BEHIND_HEAD = _passes(CauseKind.BEHIND_HEAD, "Nothing is admitted before the head is: {blocker}")
BEHIND_STUCK_HEAD = _stays(
    CauseKind.BEHIND_HEAD,
    _ADMIN,
    "Nothing is admitted before the head is, and that cannot start as it is. Have it fixed or deleted: {blocker}",
)
BEHIND_UNSEEN_HEAD = _may_pass(CauseKind.BEHIND_HEAD, _ADMIN, "Nothing is admitted before the head is: {explain}")
BEHIND_OTHER_LOCAL_QUEUES = _passes(
    CauseKind.BEHIND_HEAD, "Wait for its turn. The queue first serves the LocalQueue that has used least: {queue}"
)

BLOCKED = _may_pass(
    CauseKind.BLOCKED_BY_UNREADY,
    _ADMIN,
    "Kueue admits nothing until that job is ready, evicted or deleted: {blocker}",
)
BLOCKED_BY_UNSEEN = _may_pass(
    CauseKind.BLOCKED_BY_UNREADY,
    _ADMIN,
    "Kueue admits nothing until some admitted job's pods are ready: {explain}",
)

CHECK_OPEN = _may_pass(
    CauseKind.ADMISSION_CHECK, _ADMIN, "Wait for the check, or ask whoever runs its controller: {workload}"
)
CHECK_FAILED = _may_pass(
    CauseKind.ADMISSION_CHECK,
    _ADMIN,
    "Kueue tries it again once the check is reset. Ask whoever runs the check's controller why it failed: {workload}",
)

PREEMPTING = _passes(
    CauseKind.PREEMPTING,
    "Wait for the preempted jobs' pods to stop. That should not take more than a few minutes: {audit}",
)
PREEMPTION_GATED = _passes(
    CauseKind.PREEMPTING, "Wait for Kueue to open the gate, which lets one copy of a job preempt at a time: {workload}"
)
PREEMPTION_FAILED = _may_pass(
    CauseKind.PREEMPTING, _ADMIN, "Kueue will try again. If that keeps failing, Kueue's log says why"
)

TOPOLOGY_FULL = _may_pass(
    CauseKind.TOPOLOGY,
    _SUBMITTER,
    "Wait for room on the nodes. If no domain is ever that large, relax the job's topology request",
)
TOPOLOGY_EXCLUDED = _stays(
    CauseKind.TOPOLOGY,
    _SUBMITTER,
    "Every node is ruled out by a taint or by the job's choice of nodes, so waiting will not help. "
    "Submit the job again with the toleration, node selector or affinity that Kueue's message calls for",
)
TOPOLOGY_REQUEST_INVALID = _stays(
    CauseKind.TOPOLOGY, _SUBMITTER, "Submit the job again with its topology request or choice of nodes corrected"
)
TOPOLOGY_WITHOUT_NODES = _stays(
    CauseKind.TOPOLOGY,
    _ADMIN,
    "The flavor needs its Topology, and Ready nodes that have the labels of both: {nodes}",
)
TOPOLOGY_DELAYED = _may_pass(
    CauseKind.TOPOLOGY,
    _ADMIN,
    "Kueue admits it once the new nodes are Ready and have the labels of the flavor and its Topology: {nodes}",
)
TOPOLOGY_FAILED = _may_pass(
    CauseKind.TOPOLOGY, _ADMIN, "Ask an admin to check the flavor's Topology and the queue's admission checks: {queue}"
)

BACKOFF_AFTER_UNREADY = _may_pass(
    CauseKind.BACKOFF,
    _SUBMITTER,
    "It will be evicted again unless its pods get ready: {events}",
)
BACKOFF_AFTER_CHECK = _may_pass(
    CauseKind.BACKOFF, _ADMIN, "Wait for the next attempt, or ask whoever runs the check's controller: {workload}"
)
OWNER_TERMINATING = _stays(
    CauseKind.OWNER_TERMINATING,
    _SUBMITTER,
    "If the deletion does not end, look for finalizers and for pods that cannot stop: {pods}",
)

LOCAL_QUEUE_MISSING = _stays(
    CauseKind.QUEUE_MISSING,
    _SUBMITTER,
    "Have that queue created, or set the job's label kueue.x-k8s.io/queue-name to one that exists: {local_queues}",
)
CLUSTER_QUEUE_MISSING = _stays(
    CauseKind.QUEUE_MISSING, _ADMIN, "Ask an admin to create the ClusterQueue, or use another queue: {local_queues}"
)
LOCAL_QUEUE_STOPPED = _stays(
    CauseKind.QUEUE_STOPPED, _ADMIN, "Ask whoever stopped the queue to set its stopPolicy back to None: {local_queue}"
)
CLUSTER_QUEUE_STOPPED = _stays(
    CauseKind.QUEUE_STOPPED, _ADMIN, "Ask whoever stopped the queue to set its stopPolicy back to None: {queue}"
)
QUEUE_INACTIVE = _stays(
    CauseKind.QUEUE_INACTIVE,
    _ADMIN,
    "Use another queue, or ask this one's administrator why it admits nothing: {queue}",
)

# No public cause fits these. None of them is permanent, since Kueue tries again by itself.
DEVICES_MISSING = _may_pass(
    CauseKind.UNKNOWN,
    _ADMIN,
    "Kueue keeps trying, and goes on once the cluster has such devices. If none are due, check the driver and "
    "the claim's selectors: {devices}",
)
CLAIM_TEMPLATE_MISSING = _stays(
    CauseKind.UNKNOWN, _SUBMITTER, "Create the ResourceClaimTemplate that the job names. Kueue then goes on by itself"
)
KUEUE_RETRIES = _may_pass(
    CauseKind.UNKNOWN, _ADMIN, "Kueue met an error, and will try again. If this lasts, show an admin its message"
)
NOT_TRIED = _may_pass(
    CauseKind.UNKNOWN,
    _ADMIN,
    "Kueue tries only the first of several jobs that are alike, so it may be behind one: {audit}",
)
UNEXPLAINED = _may_pass(CauseKind.UNKNOWN, _ADMIN, "Nothing else shows why it waits: {workload}")
