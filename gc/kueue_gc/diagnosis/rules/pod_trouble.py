"""Says what is wrong with one pod, from its status and the latest Event about it."""

import re

from kueue_gc.diagnosis.rules.pods import (
    SANDBOX_FAILURE,
    VOLUME_FAILURES,
    Container,
    Exit,
    Pod,
    PodCause,
    PodsSeen,
    Trouble,
)

STABLE_AFTER = 600.0  # The kubelet forgets a container's crashes once it has run for this long.

_CAUSE_OF_WAITING = {
    "ErrImagePull": PodCause.IMAGE_PULL,
    "ImagePullBackOff": PodCause.IMAGE_PULL,
    "InvalidImageName": PodCause.IMAGE_PULL,
    "ErrImageNeverPull": PodCause.IMAGE_PULL,
    "ImageInspectError": PodCause.IMAGE_PULL,
    "RegistryUnavailable": PodCause.IMAGE_PULL,
    "SignatureValidationFailed": PodCause.IMAGE_PULL,
    "CreateContainerConfigError": PodCause.CONTAINER_CONFIG,
    "CreateContainerError": PodCause.CONTAINER_CONFIG,
}
_WAITING_AFTER_A_CRASH = ("CrashLoopBackOff", "RunContainerError", "PostStartHookError")
_BACKOFF = re.compile(r"back-off (?:(\d{1,4})m)?(\d{1,4})s ")
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10.0, 300.0  # The kubelet doubles the delay after each crash, up to a limit.
_CRASHES_IN_A_LOOP = 3
_MOMENT = 60.0


def pod_trouble(pod: Pod, seen: PodsSeen, now: float) -> Trouble | None:
    """Looks at a pod that has not ended. It returns None if the pod is ready, or is finishing its work."""
    if pod.unschedulable is not None:
        return _trouble(PodCause.UNSCHEDULABLE, pod, f"fits on no node: {pod.unschedulable}")
    for container in pod.containers:
        if cause := _CAUSE_OF_WAITING.get(container.waiting_reason):
            words = ": ".join(filter(None, (container.waiting_reason, container.waiting_message)))
            return _trouble(cause, pod, f"is at {words}", container)
        if _keeps_crashing(container, now):
            return _crash_loop(pod, container)
    if pod.ready:
        return None
    if pod.gates:
        return _trouble(PodCause.UNKNOWN, pod, f"is held by the scheduling gate {', '.join(pod.gates)}")
    return _while_pending(pod, seen) if pod.phase == "Pending" else _while_running(pod)


def describe_exit(end: Exit) -> str:
    return f"exit code {end.code}" + (f" ({end.reason})" if end.reason else "")


def _trouble(
    cause: PodCause, pod: Pod, words: str, container: Container | None = None, since: float | None = None
) -> Trouble:
    subject = f"container {container.name} of pod {pod.name}" if container else f"pod {pod.name}"
    return Trouble(
        cause, f"{subject} {words}", since or pod.changed_at, pod.name, container.name if container else None
    )


def _while_pending(pod: Pod, seen: PodsSeen) -> Trouble:
    if running := next((each for each in pod.containers if each.is_init and each.running_since), None):
        return _trouble(PodCause.STARTING, pod, f"is running its init container {running.name}")
    event = (seen.events or {}).get(pod.uid)
    if event and event.reason in (*VOLUME_FAILURES, SANDBOX_FAILURE):
        cause = PodCause.UNKNOWN if event.reason == SANDBOX_FAILURE else PodCause.VOLUME
        return _trouble(cause, pod, f"has the Event {event.reason}: {event.message}")
    if not pod.containers:
        return _trouble(PodCause.UNKNOWN, pod, "is Pending, and no node has reported on it")
    if seen.events is None and pod.may_wait_for_volume:
        words = "has started no container, and only its Events can tell a failed volume from a slow image"
        return _trouble(PodCause.UNKNOWN, pod, words)
    return _trouble(PodCause.STARTING, pod, "is pulling an image or creating its containers")


def _while_running(pod: Pod) -> Trouble | None:
    """A pod is not Ready once one of its containers has completed, although the others may still be at work."""
    unready = [each for each in pod.containers if not each.ready and not _has_completed(each)]
    if not unready:
        if any(_has_completed(each) and not each.is_init for each in pod.containers):
            return None
        words = "is not Ready, although no container reports a fault; look at its node and its readiness gates"
        return _trouble(PodCause.NOT_READY if pod.phase == "Running" else PodCause.UNKNOWN, pod, words)
    container = unready[0]
    if container.has_exited and container.last_exit:
        words = f"ended with {describe_exit(container.last_exit)}, while the pod runs on"
        return _trouble(PodCause.NOT_READY, pod, words, container)
    if container.running_since is None:
        return _trouble(PodCause.STARTING, pod, "is being created", container)
    # The time that a slow init container or image took does not count.
    since = max(pod.changed_at, container.running_since if not container.restarts else 0)
    return _trouble(PodCause.NOT_READY, pod, "runs, and is not ready", container, since)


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


def _crash_loop(pod: Pod, container: Container) -> Trouble:
    words = f"keeps crashing, with {container.restarts:,} restart{'' if container.restarts == 1 else 's'}"
    if container.last_exit:
        words += f", and last ended with {describe_exit(container.last_exit)}"
    if container.waiting_reason:
        words += ". It is at " + ": ".join(filter(None, (container.waiting_reason, container.waiting_message)))
    return _trouble(PodCause.CRASH_LOOP, pod, words, container, _crashing_since(pod, container))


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
