"""Lists each situation in which a Workload can wait: its cause, whether waiting helps, who can mend it, and how.

A cause is public and broad, so it has a situation for each piece of advice that its evidence can call for.
The advice may end with the name of a command in braces, which `wait_advice.py` fills in.
"""

from kueue_gc.diagnosis.rules.causes import Mender, Situation, WaitCause

_SUBMITTER, _ADMIN = Mender.SUBMITTER, Mender.ADMIN


def _passes(cause: WaitCause, advice: str) -> Situation:
    return Situation(cause, advice, waiting_helps=True, mended_by=None)


def _may_pass(cause: WaitCause, mended_by: Mender, advice: str) -> Situation:
    return Situation(cause, advice, waiting_helps=None, mended_by=mended_by)


def _stays(cause: WaitCause, mended_by: Mender, advice: str) -> Situation:
    return Situation(cause, advice, waiting_helps=False, mended_by=mended_by)


QUOTA = _passes(
    WaitCause.QUOTA, "Wait until enough is freed. To start sooner, ask for less or for a higher priority: {queue}"
)
QUOTA_SHARED_BY_USAGE = _passes(
    WaitCause.QUOTA,
    "Wait until enough is freed, or ask for less. The queue first serves the LocalQueue that has used least: {queue}",
)
QUOTA_LENT = _passes(
    WaitCause.QUOTA,
    "Wait for the borrowers to finish. With preemption.reclaimWithinCohort, the queue could take it back: {queue}",
)

TOO_LARGE = _stays(
    WaitCause.TOO_LARGE,
    _SUBMITTER,
    "Submit the job again with smaller requests or to a larger queue, or raise the quota: {queue}",
)
GROWN_TOO_LARGE = _stays(
    WaitCause.TOO_LARGE,
    _SUBMITTER,
    "Scale the job down to what the queue can give, or raise the quota. It runs at its old size meanwhile: {queue}",
)
RESOURCE_NOT_COVERED = _stays(
    WaitCause.RESOURCE_NOT_COVERED,
    _SUBMITTER,
    "Submit the job to a queue that has that resource, or give this one quota for it: {queue}",
)
ZERO_NOT_COVERED = _stays(
    WaitCause.RESOURCE_NOT_COVERED,
    _SUBMITTER,
    "Drop the request for 0 of that resource from the job's requests and limits, and submit it again: {workload}",
)
NO_MATCHING_FLAVOR = _stays(
    WaitCause.NO_MATCHING_FLAVOR,
    _SUBMITTER,
    "Submit the job again with tolerations, a node selector and a topology request that suit one of "
    "the queue's flavors: {flavors}",
)
NAMESPACE_NOT_SELECTED = _stays(
    WaitCause.NAMESPACE_NOT_SELECTED,
    _ADMIN,
    "Give the ClusterQueue a namespaceSelector that matches the namespace ({} matches all): {queue}",
)
SELECTOR_INVALID = _stays(WaitCause.NAMESPACE_NOT_SELECTED, _ADMIN, "Correct the queue's namespaceSelector: {queue}")

INVALID = _stays(WaitCause.INVALID, _SUBMITTER, "Submit the job again with what Kueue objects to corrected: {workload}")
DEVICE_CLASS_NOT_MAPPED = _stays(
    WaitCause.INVALID,
    _ADMIN,
    "An admin must map the DeviceClass under resources.deviceClassMappings in Kueue's configuration, "
    "and restart Kueue. A new job would be refused in the same way",
)
DEVICES_SWITCHED_OFF = _stays(
    WaitCause.INVALID, _ADMIN, "An admin must turn on the feature gate that Kueue names, in Kueue's configuration"
)

BEHIND_HEAD = _passes(WaitCause.BEHIND_HEAD, "Nothing is admitted before the head is. See why that waits: {blocker}")
BEHIND_STUCK_HEAD = _stays(
    WaitCause.BEHIND_HEAD,
    _ADMIN,
    "Nothing is admitted before the head is, and that cannot start as it is. Have it mended or deleted: {blocker}",
)
BEHIND_UNSEEN_HEAD = _may_pass(
    WaitCause.BEHIND_HEAD, _ADMIN, "Ask someone who can read every namespace to run: {explain}"
)
BEHIND_OTHER_LOCAL_QUEUES = _passes(
    WaitCause.BEHIND_HEAD, "Wait for its turn. The queue first serves the LocalQueue that has used least: {queue}"
)

BLOCKED = _may_pass(
    WaitCause.BLOCKED_BY_UNREADY,
    _ADMIN,
    "Kueue admits nothing until that job is ready, evicted or deleted. See why its pods are not ready: {blocker}",
)
BLOCKED_BY_UNSEEN = _may_pass(
    WaitCause.BLOCKED_BY_UNREADY,
    _ADMIN,
    "Kueue admits nothing until some admitted job's pods are ready. To learn which, "
    "ask someone who can read every namespace to run: {explain}",
)

CHECK_OPEN = _may_pass(
    WaitCause.ADMISSION_CHECK, _ADMIN, "Wait for the check, or ask whoever runs its controller: {workload}"
)
CHECK_FAILED = _may_pass(
    WaitCause.ADMISSION_CHECK,
    _ADMIN,
    "Kueue tries it again once the check is reset. Ask whoever runs the check's controller why it failed: {workload}",
)

PREEMPTING = _passes(
    WaitCause.PREEMPTING, "Wait for the preempted jobs' pods to stop. If that takes minutes, find out why: {audit}"
)
PREEMPTION_GATED = _passes(
    WaitCause.PREEMPTING, "Wait for Kueue to open the gate, which lets one copy of a job preempt at a time: {workload}"
)
PREEMPTION_FAILED = _may_pass(
    WaitCause.PREEMPTING, _ADMIN, "Kueue will try again. If that keeps failing, Kueue's log says why"
)

TOPOLOGY_FULL = _may_pass(
    WaitCause.TOPOLOGY,
    _SUBMITTER,
    "Wait for room on the nodes. If no domain is ever that large, relax the job's topology request",
)
TOPOLOGY_EXCLUDED = _stays(
    WaitCause.TOPOLOGY,
    _SUBMITTER,
    "Every node is ruled out by a taint or by the job's choice of nodes, so waiting will not help. "
    "Submit the job again with the toleration, node selector or affinity that Kueue's message calls for",
)
TOPOLOGY_REQUEST_INVALID = _stays(
    WaitCause.TOPOLOGY, _SUBMITTER, "Submit the job again with its topology request or choice of nodes corrected"
)
TOPOLOGY_WITHOUT_NODES = _stays(
    WaitCause.TOPOLOGY,
    _ADMIN,
    "The flavor needs its Topology, and Ready nodes that have the labels of both: {nodes}",
)
TOPOLOGY_DELAYED = _may_pass(
    WaitCause.TOPOLOGY,
    _ADMIN,
    "Kueue admits it once the new nodes are Ready and have the labels of the flavor and its Topology: {nodes}",
)
TOPOLOGY_FAILED = _may_pass(
    WaitCause.TOPOLOGY, _ADMIN, "Ask an admin to check the flavor's Topology and the queue's admission checks: {queue}"
)

BACKOFF_AFTER_UNREADY = _may_pass(
    WaitCause.BACKOFF,
    _SUBMITTER,
    "It will be evicted again unless its pods get ready. See why they did not: {events}",
)
BACKOFF_AFTER_CHECK = _may_pass(
    WaitCause.BACKOFF, _ADMIN, "Wait for the next attempt, or ask whoever runs the check's controller: {workload}"
)
OWNER_TERMINATING = _stays(
    WaitCause.OWNER_TERMINATING,
    _SUBMITTER,
    "If the deletion does not end, look for finalizers and for pods that cannot stop: {pods}",
)

LOCAL_QUEUE_MISSING = _stays(
    WaitCause.QUEUE_MISSING,
    _SUBMITTER,
    "Have that queue created, or set the job's label kueue.x-k8s.io/queue-name to one that exists: {local_queues}",
)
CLUSTER_QUEUE_MISSING = _stays(
    WaitCause.QUEUE_MISSING, _ADMIN, "Ask an admin to create the ClusterQueue, or use another queue: {local_queues}"
)
LOCAL_QUEUE_STOPPED = _stays(
    WaitCause.QUEUE_STOPPED, _ADMIN, "Ask whoever stopped the queue to set its stopPolicy back to None: {local_queue}"
)
CLUSTER_QUEUE_STOPPED = _stays(
    WaitCause.QUEUE_STOPPED, _ADMIN, "Ask whoever stopped the queue to set its stopPolicy back to None: {queue}"
)
QUEUE_INACTIVE = _stays(
    WaitCause.QUEUE_INACTIVE,
    _ADMIN,
    "Use another queue, or ask this one's administrator why it admits nothing: {queue}",
)

# No public cause fits these. None of them is permanent, since Kueue tries again by itself.
DEVICES_MISSING = _may_pass(
    WaitCause.UNKNOWN,
    _ADMIN,
    "Kueue keeps trying, and goes on once the cluster has such devices. If none are due, check the driver and "
    "the claim's selectors: {devices}",
)
CLAIM_TEMPLATE_MISSING = _stays(
    WaitCause.UNKNOWN, _SUBMITTER, "Create the ResourceClaimTemplate that the job names. Kueue then goes on by itself"
)
KUEUE_RETRIES = _may_pass(
    WaitCause.UNKNOWN, _ADMIN, "Kueue met an error, and will try again. If this lasts, show an admin its message"
)
NOT_TRIED = _may_pass(
    WaitCause.UNKNOWN,
    _ADMIN,
    "Kueue tries only the first of several jobs that are alike, so it may be behind one. "
    "See why the others wait: {audit}",
)
UNEXPLAINED = _may_pass(WaitCause.UNKNOWN, _ADMIN, "Read its conditions and events: {workload}")
