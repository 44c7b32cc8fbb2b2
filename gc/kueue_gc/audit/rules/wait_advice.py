"""Gives the next step for each cause of a wait."""

from typing import assert_never

from kueue_gc.audit.rules.causes import WaitCause, Waiting
from kueue_gc.audit.rules.findings import kubectl, kueue_gc, kueue_object, on_workload


def next_step(waiting: Waiting) -> str:
    workload, cause = waiting.workload, waiting.cause
    namespace = workload.namespace

    def queue() -> str:
        if waiting.cluster_queue:
            return kubectl("describe", kueue_object("clusterqueue", waiting.cluster_queue))
        return local_queue()

    def local_queue() -> str:
        return kubectl("describe", "-n", namespace, kueue_object("localqueue", workload.local_queue or ""))

    match cause:
        case WaitCause.QUOTA:
            return f"Wait until enough is freed. To start sooner, ask for less or for a higher priority: {queue()}"
        case WaitCause.TOO_LARGE:
            return f"Submit the job again with smaller requests or to a larger queue, or raise the quota: {queue()}"
        case WaitCause.RESOURCE_NOT_COVERED:
            return f"Submit the job to a queue that has that resource, or give this one quota for it: {queue()}"
        case WaitCause.NO_MATCHING_FLAVOR:
            return (
                "Submit the job again with tolerations, a node selector and a topology request that suit one of "
                f"the queue's flavors: {kubectl('describe', 'resourceflavors')}"
            )
        case WaitCause.NAMESPACE_NOT_SELECTED:
            return f"Give the ClusterQueue a namespaceSelector that matches the namespace ({{}} matches all): {queue()}"
        case WaitCause.INVALID:
            return f"Submit the job again with what Kueue objects to corrected: {on_workload(workload, 'describe')}"
        case WaitCause.BEHIND_HEAD:
            if head := waiting.obstacle.head:
                return f"Nothing is admitted before the head is. See why that waits: {kueue_gc('explain', head)}"
            return f"Ask someone who can read every namespace to run: {kueue_gc('explain', workload.key)}"
        case WaitCause.ADMISSION_CHECK:
            return f"Wait for the check, or ask whoever runs its controller: {on_workload(workload, 'describe')}"
        case WaitCause.PREEMPTING:
            return "Wait for the preempted jobs' pods to stop. If that takes minutes, see: " + kueue_gc("audit")
        case WaitCause.TOPOLOGY:
            return "Wait for room on the nodes. If no domain is ever that large, relax the job's topology request"
        case WaitCause.BACKOFF:
            return (
                f"Wait for status.requeueState.requeueAt, and mend what evicted it: {on_workload(workload, 'describe')}"
            )
        case WaitCause.OWNER_TERMINATING:
            pods = kubectl("get", "pods", "-n", namespace)
            return f"If the deletion does not end, look for finalizers and for pods that cannot stop: {pods}"
        case WaitCause.QUEUE_MISSING:
            return "Create the queue, or set the job's label kueue.x-k8s.io/queue-name to one that exists: " + kubectl(
                "get", "localqueues", "-n", namespace
            )
        case WaitCause.QUEUE_STOPPED:
            return f"Ask whoever stopped the queue to set its stopPolicy back to None: {local_queue()}"
        case WaitCause.QUEUE_INACTIVE:
            return f"Use another queue, or ask this one's administrator why it admits nothing: {queue()}"
        case WaitCause.UNKNOWN:
            return f"Read its events, and check that Kueue is running: {on_workload(workload, 'describe')}"
        case _:
            assert_never(cause)
