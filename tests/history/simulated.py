"""A Workload that changes as Kueue changes it, with the true account of what it held kept beside it."""

import copy
import itertools

import msgspec

from kueue_gc.config.load import load_settings
from kueue_gc.config.policy import to_policy
from kueue_gc.core.durations import format_time
from kueue_gc.history.recording.decode import VersionDecoder
from tests.history.stores import GPU, START

KUEUE = "kueue.x-k8s.io"
_VERSIONS = itertools.count(100)
_DECODE = VersionDecoder.under(to_policy(load_settings(None, {}, {})), frozenset({"team"}))


def raw(obj):
    return msgspec.Raw(msgspec.json.encode(obj))


def decode(obj):
    return _DECODE(raw(obj))


def in_v1beta1(obj):
    text = msgspec.json.encode(obj).replace(b"/v1beta2", b"/v1beta1").replace(b"PastExecution", b"PastExexcution")
    return msgspec.json.decode(text)


def gpu_seconds(run):
    return sum(
        (end - start) * each.amount for start, end, usage in run.stretches() for each in usage if each.resource == GPU
    )


class Simulated:
    """Each step takes the seconds that pass before it. `versions` has the time and the object after each."""

    def __init__(self, name="train", pods=4, namespace="ml", start=START, **metadata):
        self.now, self.versions, self.true_runs, self._pods, self._done = start, [], [], pods, 0
        self.uid, self.job_uid, self._holding = f"uid-{name}", f"job-uid-{name}", 0
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": self.job_uid, "controller": True}
        identity = {"namespace": namespace, "name": name, "uid": self.uid, "creationTimestamp": format_time(start)}
        container = {"image": "trainer", "resources": {"limits": {GPU: "1"}}}
        pod_set = {"name": "main", "count": pods, "template": {"spec": {"containers": [container]}}}
        self.object = {
            "apiVersion": f"{KUEUE}/v1beta2",
            "metadata": identity | {"ownerReferences": [owner]} | metadata,
            "spec": {"queueName": "main", "podSets": [pod_set]},
            "status": {},
        }
        self.status = self.object["status"]
        self.touch()

    def touch(self):
        self.object["metadata"]["resourceVersion"] = str(next(_VERSIONS))
        self.versions.append((self.now, copy.deepcopy(self.object)))
        return self

    def wait(self, seconds):
        self.now += seconds
        if self._holding:
            self.true_runs[-1]["gpu_seconds"] += self._holding * seconds

    def _set(self, type_, status, reason, message=""):
        entry = {"type": type_, "status": str(status), "reason": reason, "message": message}
        others = [each for each in self.status.get("conditions", []) if each["type"] != type_]
        self.status["conditions"] = [*others, entry | {"lastTransitionTime": format_time(self.now)}]

    def admit(self, after=0, pods=None):
        self.wait(after)
        self._holding = pods or self._pods - self._done
        usage = {"count": self._holding, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: str(self._holding)}}
        self.status["admission"] = {"clusterQueue": "gpu", "podSetAssignments": [{"name": "main", **usage}]}
        self._set("Admitted", True, "Admitted")
        if self.true_runs:
            self._set("Evicted", False, "QuotaReserved")
        self.true_runs.append({"start": self.now, "end": None, "gpu_seconds": 0})
        return self.touch()

    def evict(self, after=0, by="uid-urgent", stopping=0):
        """Two versions: it is told to stop, and then its quota is taken back."""
        self.wait(after)
        self._set("Evicted", True, "Preempted", f"Preempted to accommodate a workload (UID: {by}, JobUID: other)")
        self.status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": len(self.true_runs)}]}
        self.touch().wait(stopping)
        self._end_run()
        self._set("Admitted", False, "NoReservation")
        del self.status["admission"]
        past = self.status.get("accumulatedPastExecutionTimeSeconds", 0) + self.now - self.true_runs[-1]["start"]
        self.status["accumulatedPastExecutionTimeSeconds"] = int(past)
        return self.touch()

    def pod_done(self, after=0):
        self.wait(after)
        self._done = min(self._done + 1, self._pods - 1)
        self._holding = min(self._holding, self._pods - self._done)
        self.status["reclaimablePods"] = [{"name": "main", "count": self._done}]
        return self.touch()

    def finish(self, after=0, reason="Succeeded"):
        self.wait(after)
        self._end_run()
        self._set("Finished", True, reason)
        return self.touch()

    def terminate(self, after=0):
        self.wait(after)
        self._end_run()
        self.object["metadata"]["deletionTimestamp"] = format_time(self.now)
        return self.touch()

    def _end_run(self):
        if self._holding:
            self.true_runs[-1]["end"], self._holding = self.now, 0
