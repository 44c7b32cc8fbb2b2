"""Gives the next step for each cause of an admitted job that is not running."""

from kueue_gc.audit.rules.findings import kubectl, on_workload
from kueue_gc.audit.rules.pods import PodCause, Trouble
from kueue_gc.core.records import POD, Workload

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
    PodCause.STARTING: "Nothing has failed, so wait. To follow it",
    PodCause.NOT_READY: "See which probe fails, and what the container is waiting for",
    PodCause.UNKNOWN: "Read its status and its Events",
}


def pod_next_step(workload: Workload, trouble: Trouble) -> str:
    return f"{_STEPS[trouble.cause]}: {_command(workload, trouble)}"


def _command(workload: Workload, trouble: Trouble) -> str:
    namespace, owner = workload.namespace, workload.main_owner
    if trouble.pod and trouble.cause is PodCause.CRASH_LOOP:
        which = (f"--container={trouble.container}", "--previous") if trouble.container else ("--all-containers",)
        return kubectl("logs", "-n", namespace, f"pod/{trouble.pod}", *which)
    if trouble.pod:
        return kubectl("describe", "-n", namespace, f"pod/{trouble.pod}")
    if owner and owner.kind != POD:
        return kubectl("describe", "-n", namespace, f"{owner.kind.name.lower()}/{owner.name}")
    return on_workload(workload, "describe")
