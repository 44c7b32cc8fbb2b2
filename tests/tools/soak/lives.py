"""What becomes of one Job: the steps that a user or a kubelet takes, and the fates made of them."""

import time

from tests.lab import objects
from tests.lab.api import ApiError, condition, ref
from tests.tools.soak import judge

_PATIENCE = 120
_KEEP = "kueue-gc/keep"
_STOPPING = f"{objects.KUEUE}/stopping"

# Each begins with a running Job: its share of all Jobs, and its steps, with a random pause before each.
FATES = {
    "succeeds": (36, ["succeed"]),
    "fails": (12, ["fail"]),
    "runs on": (4, []),
    "deactivated": (4, ["deactivate"]),
    "Job pinned": (3, ["pin_job", "succeed"]),
    "Workload pinned": (3, ["pin_workload", "fail"]),
    "pinned, then unpinned": (5, ["pin_job", "succeed", "unpin_job"]),
    "Finished, and runs on": (4, ["finish_workload"]),
    "Finished, then succeeds": (7, ["finish_workload", "succeed"]),
    "deleted while running": (5, ["delete"]),
    "deleted when done": (5, ["succeed", "delete"]),
    "cut loose while running": (5, ["cut_loose"]),
    "cut loose when done": (3, ["succeed", "cut_loose"]),
    "made again under its name": (4, ["cut_loose", "make_again"]),
}


def poll(predicate, what, timeout=_PATIENCE):
    """As the lab's wait_for, but slow: with dozens waiting at once, quick polls would be most of the load."""
    deadline, pause = time.monotonic() + timeout, 0.2
    while time.monotonic() < deadline:
        time.sleep(pause)
        if value := predicate():
            return value
        pause = min(2 * pause, 2)
    raise TimeoutError(f"waited {timeout}s for {what}")


class DisturbedError(Exception):
    pass


class Life:
    def __init__(self, kueue, records, namespace, name, fate):
        self.kueue, self.api, self.records = kueue, kueue.api, records
        self.namespace, self.name, self.fate = namespace, name, fate
        self.pinned = False

    def live(self, pauses):
        self.job = self.kueue.submit_job(self.namespace, self.name)
        self.record = judge.Record(self.namespace, self.name, self.fate, self.job["metadata"]["uid"])
        self.records.append(self.record)
        try:
            self._start()
            for step, pause in zip(FATES[self.fate][1], pauses, strict=True):
                time.sleep(pause)
                self._check()
                getattr(self, step)()
        except (DisturbedError, ApiError, TimeoutError) as error:
            # A step that cannot be taken is never passed over: a wrong delete may be the cause.
            self.record.troubles.append(str(error))

    def succeed(self):
        self._end("Succeeded", "Complete")

    def fail(self):
        self._end("Failed", "Failed")

    def deactivate(self):
        self.api.patch(*self.workload, {"spec": {"active": False}})
        self._wait_no_pods()
        # Kueue suspends the Job, and then restores its template in a second write, which may come after the pod went.
        poll(lambda: _STOPPING not in self._job()["metadata"].get("annotations", {}), "Kueue to finish stopping it")
        self.record.generation = self._job()["metadata"]["generation"]

    def pin_job(self):
        self._pin(ref(self.job), "true")

    def pin_workload(self):
        self._pin(self.workload, "true")

    def unpin_job(self):
        self._free()
        self._pin(ref(self.job), None)

    def finish_workload(self):
        finished = objects.status_condition("Finished", reason="FailedToStart")
        self.api.patch(*self.workload, [{"op": "add", "path": "/status/conditions/-", "value": finished}], "status")

    def delete(self):
        self._remove("Background")
        self._wait_no_pods()

    def cut_loose(self):
        self._remove("Orphan")

    def make_again(self):
        Life(self.kueue, self.records, self.namespace, self.name, "succeeds").live([1])

    def _start(self):
        workload = poll(lambda: self.kueue.workloads_of(self.job), "its Workload")[0]
        self.workload = ref(workload)
        self.record.workload, self.record.workload_uid = workload["metadata"]["name"], workload["metadata"]["uid"]
        self.pod = poll(self._pods, "its pod")[0]
        self.kueue.set_phase(self.pod, "Running")
        self.record.pods = judge.uids([self.pod])
        # Kubernetes orphans only the pods that its controllers have seen, and would delete one that is too new.
        job = poll(lambda: (job := self._job()) and job["status"].get("ready") and job, "it to count its pod")
        self.record.generation = job["metadata"]["generation"]

    def _check(self):
        if found := judge.differences(self.record, self._job(), self._pods(), self.kueue.workloads_of(self.job)):
            raise DisturbedError(", ".join(found))

    def _end(self, phase, job_condition):
        if not self.pinned:
            self._free()
        self.kueue.set_phase(self.pod, phase)
        poll(lambda: condition(self._job(), job_condition), f"it to be {job_condition}")

    def _pin(self, target, value):
        self.api.patch(*target, {"metadata": {"annotations": {_KEEP: value}}})
        self.pinned = value is not None

    def _remove(self, propagation):
        self._free()
        self.api.delete(*ref(self.job), propagation=propagation)
        poll(lambda: not self._job(), "it to go")
        self.record.generation = None

    def _free(self):
        self.record.free_at = self.record.free_at or time.time()

    def _job(self):
        return self.api.find(*ref(self.job))

    def _pods(self):
        return self.api.list("Pod", self.namespace, labelSelector=f"controller-uid={self.record.uid}")

    def _wait_no_pods(self):
        poll(lambda: not self._pods(), "its pod to go")
        self.record.pods = set()
