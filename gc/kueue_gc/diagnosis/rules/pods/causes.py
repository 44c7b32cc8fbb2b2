"""Says what is wrong with one pod, from its status and its Events, and gives the advice for each cause.

Whatever Kubernetes reports is believed. The reasons that are known here only choose better advice.
"""

import re
from enum import StrEnum

from msgspec import Struct

from kueue_gc.core.records import POD, Kind
from kueue_gc.core.words import counted
from kueue_gc.diagnosis.rules.next_steps import Who
from kueue_gc.diagnosis.rules.pods.evidence import Container, Event, Exit, Pod, PodsSeen

STABLE_AFTER = 600.0  # The kubelet forgets a container's crashes once it has run for this long.


class PodCauseKind(StrEnum):
    """If a job's pods differ, the cause that comes first here is the job's."""

    NOT_CREATED = "not-created"
    NODE = "node"
    UNSCHEDULABLE = "unschedulable"
    IMAGE_PULL = "image-pull"
    CONTAINER_CONFIG = "container-config"
    VOLUME = "volume"
    CRASH_LOOP = "crash-loop"
    STARTING = "starting"
    NOT_READY = "not-ready"
    UNKNOWN = "unknown"


class PodAdvice(Struct, frozen=True, gc=False):
    kind: PodCauseKind
    words: str
    by: Who | None = None
    is_failure: bool = True  # Something reports a failure, as opposed to the pod being slow or not understood.


class PodCause(Struct, frozen=True, gc=False):
    """Says what is wrong with one pod, or with the pods that are missing."""

    advice: PodAdvice
    message: str
    since: float | None  # This is None if nothing shows when it began.
    about: tuple[Kind, str] | None = None  # This object has the evidence. With None, it is the job itself.
    pod: Pod | None = None
    container: Container | None = None

    @property
    def kind(self) -> PodCauseKind:
        return self.advice.kind


_K, _SUBMITTER, _ADMIN = PodCauseKind, Who.SUBMITTER, Who.ADMIN

NOT_CREATED = PodAdvice(
    _K.NOT_CREATED, "Fix what keeps the job's controller from creating pods. It tries again by itself"
)
NOT_CREATED_AS_INVALID = PodAdvice(_K.NOT_CREATED, "Correct the job's pods, or create what they refer to", _SUBMITTER)
NODE = PodAdvice(
    _K.NODE,
    "Unless that message names something of the job's own, such as its runtime class or network, the node is at fault. "
    "An admin must then repair it or its driver, or cordon it so that the pods go elsewhere",
    _ADMIN,
)
NO_ROOM = PodAdvice(
    _K.UNSCHEDULABLE,
    "The queue's quota promises more than the nodes can give this pod. An admin must add or free a node that suits it, "
    "unless the job can do with other requests, selectors or tolerations",
    _ADMIN,
)
CLAIM_MISSING = PodAdvice(
    _K.UNSCHEDULABLE,
    "Its claim does not exist. Create that claim, or submit the job again with the right one",
    _SUBMITTER,
)
CLAIM_UNUSABLE = PodAdvice(_K.UNSCHEDULABLE, "No node can give it what it claims. Check that claim, and its class")
UNSCHEDULABLE = PodAdvice(
    _K.UNSCHEDULABLE, "Fix what the scheduler names, in the job's selectors and tolerations or else on the nodes"
)
IMAGE_PULL = PodAdvice(
    _K.IMAGE_PULL, "Submit the job again with the right image, or push that image or fix its pull Secret", _SUBMITTER
)
CONTAINER_CONFIG = PodAdvice(
    _K.CONTAINER_CONFIG,
    "Create the Secret, ConfigMap or key that is missing, or correct the job's container",
    _SUBMITTER,
)
VOLUME_MISSING = PodAdvice(_K.VOLUME, "Create what the volume refers to, or correct the job's volumes", _SUBMITTER)
VOLUME = PodAdvice(
    _K.VOLUME, "Release the volume if another pod has it. Otherwise an admin must check the storage", _ADMIN
)
CRASH_LOOP = PodAdvice(_K.CRASH_LOOP, "Find out why it crashes, and then correct the job or delete it", _SUBMITTER)
PODS_FAIL = PodAdvice(_K.CRASH_LOOP, "Fix what ends its pods, or delete the job", _SUBMITTER)
STARTING = PodAdvice(_K.STARTING, "Nothing has failed, so wait", is_failure=False)
STARTING_UNSEEN = PodAdvice(
    _K.STARTING, "Its status shows no failure, but only its Events can rule one out", is_failure=False
)
STARTING_AFTER_A_WARNING = PodAdvice(_K.STARTING, "It seems to be starting in spite of that warning", is_failure=False)
NOT_READY = PodAdvice(_K.NOT_READY, "Find out which probe fails, and what the container is waiting for", _SUBMITTER)
REPORTED = PodAdvice(_K.UNKNOWN, "Fix what that message names, or show it to an admin")
UNKNOWN = PodAdvice(_K.UNKNOWN, "Its pods and their Events should show why", is_failure=False)

_BY_WAITING_REASON = {
    "ErrImagePull": IMAGE_PULL,
    "ImagePullBackOff": IMAGE_PULL,
    "InvalidImageName": IMAGE_PULL,
    "ErrImageNeverPull": IMAGE_PULL,
    "ImageInspectError": IMAGE_PULL,
    "RegistryUnavailable": IMAGE_PULL,
    "SignatureValidationFailed": IMAGE_PULL,
    "CreateContainerConfigError": CONTAINER_CONFIG,
    "CreateContainerError": CONTAINER_CONFIG,
}
_BY_EVENT_REASON = {
    "FailedMount": VOLUME,
    "FailedAttachVolume": VOLUME,
    "FailedMapVolume": VOLUME,
    "FailedCreatePodSandBox": NODE,
    "FailedCreatePodContainer": NODE,
    "FailedPrepareDynamicResources": NODE,
    "NetworkNotReady": NODE,
}
# The first pattern that is found in the scheduler's message decides.
_BY_SCHEDULER_MESSAGE = (
    (r"(?i)claim(template)? \S+ (not found|is being deleted)|could not find ResourceClaim", CLAIM_MISSING),
    (
        r"(?i)unbound immediate PersistentVolumeClaims|volume node affinity|persistent ?volume|device ?class",
        CLAIM_UNUSABLE,
    ),
    (r"Insufficient |Too many pods|no nodes available|cannot allocate all claims|were unschedulable", NO_ROOM),
)
_MISSING_SOURCE = re.compile(r"(?i)(secret|configmap|claims?) \S+ not found|references non-existent")
_OF_THE_NODE = re.compile(r"Pod was rejected|The node |imminent node shutdown")
_OVER_ITS_REQUEST = re.compile(r"Container \S+ was using")  # The kubelet names only those that used more than that.
_ORDINARY_STARTS = ("", "ContainerCreating", "PodInitializing")
_WAITING_AFTER_A_CRASH = ("CrashLoopBackOff", "RunContainerError", "PostStartHookError")
# A pod that is on a node starts in spite of these. They are still quoted.
_NO_HINDRANCE = ("FailedScheduling", "DNSConfigForming", "MissingClusterDNS", "FailedToRetrieveImagePullSecret")
_BACKOFF = re.compile(r"back-off (?:(\d{1,4})m)?(\d{1,4})s ")
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10.0, 300.0  # The kubelet doubles the delay after each crash, up to a limit.
_CRASHES_IN_A_LOOP = 3
_MOMENT = 60.0


def cause_of_pod(pod: Pod, seen: PodsSeen, now: float) -> PodCause | None:
    """Looks at a pod that has not ended. It returns None if the pod is ready, or is finishing its work."""
    if (refusal := pod.unschedulable) is not None:
        advice = next((each for pattern, each in _BY_SCHEDULER_MESSAGE if re.search(pattern, refusal)), UNSCHEDULABLE)
        return _cause(advice, pod, f"fits on no node: {refusal}")
    for container in pod.containers:
        if container.waiting_reason not in (*_ORDINARY_STARTS, *_WAITING_AFTER_A_CRASH):
            advice = _BY_WAITING_REASON.get(container.waiting_reason, REPORTED)
            return _cause(advice, pod, f"is at {_waiting_in_words(container)}", container)
        if _keeps_crashing(container, now):
            return _crash_loop(pod, container)
    if pod.ready:
        return None
    if pod.reason:
        return _cause(NODE if pod.reason == "NodeLost" else REPORTED, pod, f"is at {pod.reason_in_words}")
    if pod.gates:
        return _cause(UNKNOWN, pod, f"is held by the scheduling gate {', '.join(pod.gates)}")
    return _while_pending(pod, seen) if pod.phase == "Pending" else _while_running(pod)


def was_turned_out(pod: Pod) -> bool:
    """Says whether a pod failed because its node rejected it or threw it out, which is no crash of the job's."""
    if pod.phase != "Failed" or not pod.reason or _OVER_ITS_REQUEST.search(pod.message):
        return False
    never_started = not pod.containers and pod.reason not in ("DeadlineExceeded", "Evicted")
    return never_started or bool(_OF_THE_NODE.search(pod.message))


def describe_exit(end: Exit) -> str:
    return f"exit code {end.code}" + (f" ({end.reason})" if end.reason else "")


def _waiting_in_words(container: Container) -> str:
    return ": ".join(filter(None, (container.waiting_reason, container.waiting_message)))


def _cause(
    advice: PodAdvice, pod: Pod, words: str, container: Container | None = None, since: float | None = None
) -> PodCause:
    subject = f"container {container.name} of pod {pod.name}" if container else f"pod {pod.name}"
    if advice is NODE and pod.node:
        subject += f" on node {pod.node}"
    return PodCause(advice, f"{subject} {words}", since or pod.changed_at, (POD, pod.name), pod, container)


def _while_pending(pod: Pod, seen: PodsSeen) -> PodCause:
    if running := next((each for each in pod.containers if each.is_init and each.running_since), None):
        return _cause(STARTING, pod, f"is running its init container {running.name}")
    if event := _hindrance(pod, seen):
        advice = _BY_EVENT_REASON.get(event.reason, REPORTED)
        advice = VOLUME_MISSING if advice is VOLUME and _MISSING_SOURCE.search(event.message) else advice
        return _cause(advice, pod, f"has the Event {event.reason}: {event.message}")
    if not pod.containers:
        return _cause(UNKNOWN, pod, "is Pending, and no node has reported on it")
    if seen.events is None and pod.may_wait_for_volume:
        words = "has started no container, and only its Events can tell a failed volume from a slow image"
        return _cause(UNKNOWN, pod, words)
    return _cause(STARTING, pod, "is pulling an image or creating its containers")


def _hindrance(pod: Pod, seen: PodsSeen) -> Event | None:
    """Returns the latest Warning that the pod has not got past. One that pulls an image has its volumes and devices."""
    for event in (seen.events or {}).get(pod.uid, ()):
        if not event.is_warning or event.last_at < pod.changed_at:
            return None
        if not (pod.containers and event.reason in _NO_HINDRANCE):
            return event
    return None


def _while_running(pod: Pod) -> PodCause | None:
    """A pod is not Ready once one of its containers has completed, although the others may still be at work."""
    unready = [each for each in pod.containers if not each.ready and not _has_completed(each)]
    if not unready:
        if any(_has_completed(each) and not each.is_init for each in pod.containers):
            return None
        words = "is not Ready, although no container reports a fault; look at its node and its readiness gates"
        return _cause(NOT_READY if pod.phase == "Running" else UNKNOWN, pod, words)
    container = unready[0]
    if container.has_exited and container.last_exit:
        words = f"ended with {describe_exit(container.last_exit)}, while the pod runs on"
        return _cause(NOT_READY, pod, words, container)
    if container.running_since is None:
        return _cause(STARTING, pod, "is being created", container)
    # The time that a slow init container or image took does not count.
    since = max(pod.changed_at, container.running_since if not container.restarts else 0)
    return _cause(NOT_READY, pod, "runs, and is not ready", container, since)


def _has_completed(container: Container) -> bool:
    return container.has_exited and container.last_exit is not None and container.last_exit.code == 0


def _run_length(end: Exit) -> float:
    return max(end.ended_at - end.started_at, 0) if end.started_at and end.ended_at else 0


def _keeps_crashing(container: Container, now: float) -> bool:
    """A crashing container is seen waiting, just after an exit, or running again for a moment."""
    end = container.last_exit
    if container.waiting_reason in _WAITING_AFTER_A_CRASH:
        return True
    if not end or end.code == 0 or not container.restarts:
        return False
    if container.running_since is None:
        return True
    has_outlived_last_run = now - container.running_since > _run_length(end) + _MOMENT
    return container.restarts >= _CRASHES_IN_A_LOOP and _run_length(end) < STABLE_AFTER and not has_outlived_last_run


def _crash_loop(pod: Pod, container: Container) -> PodCause:
    words = f"keeps crashing, with {counted(container.restarts, 'restart')}"
    if container.last_exit:
        words += f", and last ended with {describe_exit(container.last_exit)}"
    if container.waiting_reason:
        words += f". It is at {_waiting_in_words(container)}"
    return _cause(CRASH_LOOP, pod, words, container, _crashing_since(pod, container))


def _crashing_since(pod: Pod, container: Container) -> float:
    """Estimates when the crashes began. A pod records only the last one, and its readiness changes with each.

    A pod that has restarted often for its age has been crashing from the start. For one that ran well first, the
    kubelet's delays between restarts show how long ago that ended.
    """
    end, restarts = container.last_exit, container.restarts
    crashed_at = (end and end.ended_at) or pod.changed_at
    if end and _run_length(end) >= STABLE_AFTER:
        return crashed_at
    doubling = min(restarts, 5)
    delays = _FIRST_BACKOFF * (2.0**doubling - 1) + _LONGEST_BACKOFF * (restarts - doubling)
    if restarts >= _CRASHES_IN_A_LOOP and crashed_at - pod.created_at <= delays + restarts * STABLE_AFTER:
        return pod.created_at
    if match := _BACKOFF.match(container.waiting_message):
        current_delay = int(match[1] or 0) * 60 + int(match[2])
        if current_delay < _LONGEST_BACKOFF:
            delays = current_delay  # While the delay still doubles, the earlier ones add up to about the current one.
    return max(crashed_at - delays, pod.created_at)
