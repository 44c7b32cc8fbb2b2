"""Compares what the soak did to each Job with what the API server saw and now holds."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.lab.objects import KUEUE


@dataclass
class Record:
    """The soak's own account of one Job."""

    namespace: str
    name: str
    fate: str
    uid: str
    workload: str | None = None
    workload_uid: str | None = None
    # Set just before the act that makes its Workload garbage. Until then a delete is wrong.
    free_at: float | None = None
    # As the soak last left them. The generation rises when Kueue suspends a Job, and is None once it is deleted.
    generation: int | None = None
    pods: set = field(default_factory=set)
    troubles: list = field(default_factory=list)

    def __str__(self):
        return f"{self.namespace}/{self.name} ({self.fate})"


def writes(records, requests):
    """The Workloads that the product deleted, and a line for each object that it wrongly wrote to."""
    by_workload = {(each.namespace, each.workload): each for each in records}
    deleted, wrong = set(), {}
    for request in requests:
        # A refused write changed nothing. One that failed with a 5xx may have.
        if not request.is_write or 400 <= (request.code or 0) < 500:
            continue
        key = request.namespace, request.name
        record = by_workload.get(key) if request.resource == "workloads" else None
        if record is None:
            wrong[request.resource, key] = f"{request.verb} {request.uri}: not the Workload that any Job began with"
        elif record.free_at is None or request.received < record.free_at:
            wrong[request.resource, key] = f"{record}: {request.verb} while its Workload was needed"
        if request.resource == "workloads" and request.verb == "delete" and request.code in (200, 202):
            deleted.add(key)
    return deleted, list(wrong.values())


def differences(record, job, pods, workloads):
    """How a Job, its pods and its Workloads differ from how the soak left them."""
    found = []
    if (job["metadata"]["generation"] if job else None) != record.generation:
        found.append("the Job changed")
    if uids(pods) != record.pods:
        found.append(f"it lost {len(record.pods - uids(pods))} pod(s) and gained {len(uids(pods) - record.pods)}")
    if uids(workloads) - {record.workload_uid}:
        found.append("it has a new Workload")
    if record.free_at is None and record.workload_uid not in uids(workloads):
        found.append("its Workload is gone")
    return found


def disturbed(records, jobs, pods, workloads):
    """A line for each Job that was found changed, along the way or now."""
    jobs = {job["metadata"]["uid"]: job for job in jobs}
    pods, workloads = _by_label(pods, "controller-uid"), _by_label(workloads, f"{KUEUE}/job-uid")
    troubles = (
        (each, each.troubles or differences(each, jobs.get(each.uid), pods[each.uid], workloads[each.uid]))
        for each in records
    )
    return [f"{record}: {', '.join(found)}" for record, found in troubles if found]


def left_behind(records, workloads):
    present = uids(workloads)
    return [f"{each}: {each.workload}" for each in records if each.free_at and each.workload_uid in present]


def uids(objects):
    return {each["metadata"]["uid"] for each in objects}


def _by_label(objects, label):
    grouped = defaultdict(list)
    for each in objects:
        grouped[each["metadata"].get("labels", {}).get(label)].append(each)
    return grouped
