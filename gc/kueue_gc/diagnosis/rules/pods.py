"""Defines what is kept of an admitted Workload's pods and their Events, and the diagnosis that is made from them."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct


class PodCause(StrEnum):
    """Says why an admitted job does not run. If its pods differ, the cause that comes first here is the job's."""

    NOT_CREATED = "not-created"
    UNSCHEDULABLE = "unschedulable"
    IMAGE_PULL = "image-pull"
    CONTAINER_CONFIG = "container-config"
    VOLUME = "volume"
    CRASH_LOOP = "crash-loop"
    STARTING = "starting"
    NOT_READY = "not-ready"
    UNKNOWN = "unknown"


class Exit(Struct, frozen=True, gc=False):
    """Describes how one run of a container ended."""

    code: int
    reason: str
    started_at: float | None
    ended_at: float | None


class Container(Struct, frozen=True, gc=False):
    name: str
    is_init: bool
    ready: bool
    restarts: int
    waiting_reason: str
    waiting_message: str
    running_since: float | None
    has_exited: bool
    last_exit: Exit | None  # This is the current run's end if it has exited, and otherwise the previous run's.


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    links: tuple[str, ...] = ()  # A pod belongs to each Workload that has one of these among its own links.
    phase: str = ""
    ready: bool = False
    created_at: float = 0.0
    changed_at: float = 0.0  # This is when it was last scheduled, initialised, or changed its readiness.
    deleted_at: float | None = None
    unschedulable: str | None = None  # This holds the scheduler's message.
    gates: tuple[str, ...] = ()
    may_wait_for_volume: bool = False  # It has a volume that could fail to mount, and no sandbox yet.
    containers: tuple[Container, ...] = ()  # Containers that are ready and have never restarted are left out.

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class PodEvent(Struct, frozen=True, gc=False):
    """Holds an Event about a pod, or about an object that failed to create one."""

    uid: str
    namespace: str = ""
    about_name: str = ""
    about_uid: str = ""
    reason: str = ""
    message: str = ""
    first_at: float = 0.0
    last_at: float = 0.0


CREATE_FAILURES = ("FailedCreate", "FailedCreatePod")  # Kubeflow's operators use the second.
VOLUME_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
SANDBOX_FAILURE = "FailedCreatePodSandBox"
PULLING = "Pulling"


class PodsSeen(Struct, frozen=True):
    """Holds what could be read of one Workload's pods. `not_seen` says why a part is None."""

    pods: Sequence[Pod] | None = None
    events: Mapping[str, PodEvent] | None = None  # This maps a pod's UID to the latest Event about it.
    create_failure: PodEvent | None = None
    not_seen: tuple[str, ...] = ()


class Trouble(Struct, frozen=True, gc=False):
    """Says what is wrong with one pod, or with the pods that are missing."""

    cause: PodCause
    message: str
    since: float | None  # This is None if nothing shows when the trouble began.
    pod: str | None = None
    container: str | None = None


class PodDiagnosis(Struct, frozen=True, gc=False):
    trouble: Trouble
    ready: int | None  # This is None if neither the pods nor the owner could be read.
    wanted: int
