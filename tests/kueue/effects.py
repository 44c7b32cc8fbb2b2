"""What Kueue did next: pictures of namespaces, the harm between two of them, and when it is fair to look."""

import itertools
import secrets
from dataclasses import dataclass, field

from tests.lab.api import condition
from tests.lab.waiting import wait_for

POD_REPLACED = "pod replaced"  # or removed, added or written to
JOB_CHANGED = "Job changed"
WORKLOAD_RECREATED = "Workload recreated"
QUOTA_MOVED = "quota moved"

PATIENCE = 180
_MOST_ROUNDS = 12


@dataclass
class Picture:
    """One tenant. Objects are by name and UID, and the values change whenever they do."""

    pods: dict = field(default_factory=dict)
    jobs: dict = field(default_factory=dict)
    workloads: dict = field(default_factory=dict)
    reserved: list = field(default_factory=list)

    @property
    def workload_names(self):
        return {name for name, _ in self.workloads}


def harm(before, after):
    def holders(picture):
        return {key for key, holds_quota in picture.workloads.items() if holds_quota}

    found = {
        POD_REPLACED: before.pods != after.pods,
        JOB_CHANGED: before.jobs != after.jobs,
        WORKLOAD_RECREATED: after.workloads.keys() - before.workloads.keys(),
        QUOTA_MOVED: before.reserved != after.reserved or holders(before) != holders(after),
    }
    return {what for what, happened in found.items() if happened}


class Tenants:
    """Makes tenants, watches over them, and removes them at the end of a `with` block."""

    def __init__(self, kueue, more_kinds=()):
        """The pictures have the objects of `more_kinds` among their jobs."""
        self.kueue, self.api = kueue, kueue.api
        self._job_kinds = ("Job", "StatefulSet", *more_kinds)
        self.prefix = f"t{secrets.token_hex(3)}"
        self._names, self._rounds = [], itertools.count(1)

    def __enter__(self):
        self._canaries = self.add("canaries")
        return self

    def __exit__(self, *_):
        for name in self._names:
            self.kueue.lab.purge(name)
            if self.api.find("ClusterQueue", None, name):
                self.api.delete("ClusterQueue", None, name)

    def add(self, name, quota=None, **spec):
        """A Namespace with a ClusterQueue of its own, so that its quota tells of nobody else."""
        name = self.kueue.lab.namespace(f"{self.prefix}-{name}")
        self._names.append(name)
        self.kueue.create_queues(name, "main", name, quota, wait=False, **spec)
        return name

    def pictures(self):
        pictures = {name: Picture() for name in self._names if name != self._canaries}

        def each(kind):
            for obj in self.api.list(kind):
                metadata = obj["metadata"]
                if picture := pictures.get(metadata.get("namespace", metadata["name"])):
                    yield picture, (metadata["name"], metadata["uid"]), obj

        for picture, key, pod in each("Pod"):
            picture.pods[key] = pod["metadata"]["resourceVersion"]
        for picture, key, job in itertools.chain.from_iterable(map(each, self._job_kinds)):
            picture.jobs[key] = job["metadata"]["resourceVersion"]
        for picture, key, workload in each("Workload"):
            picture.workloads[key] = bool(condition(workload, "QuotaReserved") and not condition(workload, "Finished"))
        for picture, _, queue in each("ClusterQueue"):
            picture.reserved = queue.get("status", {}).get("flavorsReservation")
        return pictures

    def settled(self):
        """The pictures once Kueue has caught up, and a further round of canaries has changed nothing."""
        last = None
        for _ in range(_MOST_ROUNDS):
            self._pass_canaries()
            pictures = self.pictures()
            if pictures == last:
                return pictures
            moving = {name: (last[name], now) for name, now in pictures.items() if last and now != last[name]}
            last = pictures
        raise AssertionError(f"the cluster still moves after {_MOST_ROUNDS} rounds of canaries: {moving}")

    def _pass_canaries(self):
        """Sends a new Job, Pod and StatefulSet all the way from creation to counted quota.

        A watch delivers in order and a controller takes its work in order. The canaries need the
        Workload watch and each controller that could react to a delete, so by the time they are
        through, each has taken up whatever happened before them.
        """
        kueue, namespace, count = self.kueue, self._canaries, next(self._rounds)
        kueue.submit_job(namespace, f"job-{count}")
        kueue.submit_pod(namespace, f"pod-{count}")
        kueue.submit_stateful_set(namespace, f"set-{count}")

        def through():
            started = [pod for pod in self.api.list("Pod", namespace) if not pod["spec"].get("schedulingGates")]
            queue = self.api.get("ClusterQueue", None, namespace).get("status", {})
            return len(started) == queue.get("admittedWorkloads") == 3 * count

        try:
            wait_for(through, "Kueue to start the canaries", PATIENCE)
        except TimeoutError as error:
            error.add_note(self._describe_canaries(count))
            raise

    def _describe_canaries(self, count):
        """The lab's logs go when it ends, so a failure has to carry its own evidence."""
        namespace = self._canaries
        lines = [self.kueue.log.read_text()[-4000:], f"In round {count}, Kueue's pid is {self.kueue.pid}."]
        lines += [
            f"pod {pod['metadata']['name']} is gated"
            for pod in self.api.list("Pod", namespace)
            if pod["spec"].get("schedulingGates")
        ]
        for workload in self.api.list("Workload", namespace):
            reasons = [each["reason"] for each in workload.get("status", {}).get("conditions", ())]
            lines.append(f"{workload['metadata']['name']}: {', '.join(reasons)}")
        admitted = self.api.get("ClusterQueue", None, namespace).get("status", {}).get("admittedWorkloads")
        return "\n".join([*lines, f"The queue counts {admitted} as admitted."])
