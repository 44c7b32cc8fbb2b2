"""Gives the next step for each cause of an admitted job that is not running."""

from kueue_gc.core.records import POD, Workload
from kueue_gc.diagnosis.rules.advice import Command, HasRight, Right, has_every_right, with_command
from kueue_gc.diagnosis.rules.findings import kubectl, on_workload
from kueue_gc.diagnosis.rules.pods import PodCause, Trouble

_STEPS = {
    PodCause.NOT_CREATED: "Mend what keeps the job's controller from creating pods. It tries again by itself",
    PodCause.UNSCHEDULABLE: (
        "The queue's quota promises more than the nodes can give this pod. Add or free a node that suits it, or "
        "submit the job again with other requests, selectors or tolerations"
    ),
    PodCause.IMAGE_PULL: "Submit the job again with the right image, or push that image or mend its pull Secret",
    PodCause.CONTAINER_CONFIG: "Create the Secret, ConfigMap or key that is missing, or correct the job's container",
    PodCause.VOLUME: "Create or release what the volume refers to, or correct the job's volumes",
    PodCause.CRASH_LOOP: "Read why it crashes, and then correct the job or delete it",
    PodCause.STARTING: "Nothing has failed, so wait and follow it",
    PodCause.NOT_READY: "See which probe fails, and what the container is waiting for",
    PodCause.UNKNOWN: "Its pods and their Events should show why",
}


def pod_next_step(workload: Workload, trouble: Trouble, has_right: HasRight = has_every_right) -> str:
    return with_command(_STEPS[trouble.cause], _command(workload, trouble), workload, has_right)


def _command(workload: Workload, trouble: Trouble) -> Command:
    namespace, owner = workload.namespace, workload.main_owner
    if pod := trouble.pod:
        read_pod = Right("get", "pods", "", namespace, pod)
        if trouble.cause is not PodCause.CRASH_LOOP:
            return Command(kubectl("describe", "-n", namespace, f"pod/{pod}"), (read_pod,))
        which = (f"--container={trouble.container}", "--previous") if trouble.container else ("--all-containers",)
        needs = (read_pod, Right("get", "pods/log", "", namespace, pod))
        return Command(kubectl("logs", "-n", namespace, f"pod/{pod}", *which), needs)
    if owner and owner.kind != POD:
        text = kubectl("describe", "-n", namespace, f"{owner.kind.name.lower()}/{owner.name}")
    else:
        text = on_workload(workload, "describe")
    # With no pod to look at, the answer is in the Events, which `describe` silently leaves out if it may not read them.
    return Command(text, (Right("list", "events", "", namespace),))
