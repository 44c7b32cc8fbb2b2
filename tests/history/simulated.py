"""A Workload that changes as Kueue changes it, with the true account of what it held kept beside it."""

import copy
import itertools
from collections import Counter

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
        self.status, self._evictions = self.object["status"], Counter()
        self.touch()

    def touch(self):
        self.object["metadata"]["resourceVersion"] = str(next(_VERSIONS))
        self.versions.append((self.now, copy.deepcopy(self.object)))
        return self

    def wait(self, seconds):
        self.now += seconds
        if self._holding:
            self.true_runs[-1]["gpu_seconds"] += self._holding * seconds

    def _condition(self, type_):
        return next((each for each in self.status.get("conditions", []) if each["type"] == type_), {})

    def _set(self, type_, status, reason, message=""):
        """As in Kubernetes, a condition keeps its time unless its status changes."""
        before = self._condition(type_)
        since = before["lastTransitionTime"] if before.get("status") == str(status) else format_time(self.now)
        entry = {"type": type_, "status": str(status), "reason": reason, "message": message}
        others = [each for each in self.status.get("conditions", []) if each is not before]
        self.status["conditions"] = [*others, entry | {"lastTransitionTime": since}]

    def _reserve(self, pods):
        usage = {"count": pods, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: str(pods)}}
        self.status["admission"] = {"clusterQueue": "gpu", "podSetAssignments": [{"name": "main", **usage}]}
        self._set("QuotaReserved", True, "QuotaReserved")
        for type_ in filter(self._condition, ("Evicted", "Preempted")):
            self._set(type_, False, "QuotaReserved")

    def reserve(self, after=0):
        self.wait(after)
        self._reserve(self._pods - self._done)
        return self.touch()

    def admit(self, after=0, pods=None):
        self.wait(after)
        self._holding = pods or self._pods - self._done
        self._reserve(self._holding)
        self._set("Admitted", True, "Admitted")
        self.true_runs.append({"start": self.now, "end": None, "gpu_seconds": 0})
        return self.touch()

    def start_on_a_worker(self, after=0, state="Ready"):
        """The manager has reserved quota, and its second admission check stays Pending."""
        self.wait(after)
        since = format_time(self.now)
        sent = {"name": "multikueue", "state": state, "message": 'The workload was admitted on "east"'}
        checks = (sent, {"name": "budget", "state": "Pending"})
        self.status["admissionChecks"] = [each | {"lastTransitionTime": since} for each in checks]
        return self.touch()

    def tell_to_stop(self, after=0, by="uid-urgent", reason="Preempted", why="InClusterQueue", message=None):
        self.wait(after)
        message = message or f"Preempted to accommodate a workload (UID: {by}, JobUID: other)"
        self._set("Evicted", True, reason, message)
        if reason == "Preempted":
            self._set("Preempted", True, why, message)
        self._evictions[reason] += 1
        counts = [{"reason": each, "count": count} for each, count in self._evictions.items()]
        self.status["schedulingStats"] = {"evictions": counts}
        return self.touch()

    def _take_quota_back(self, reason="Pending", message=""):
        if self._holding:
            self._end_run()
            self._set("Admitted", False, "NoReservation")
            past = self.status.get("accumulatedPastExecutionTimeSeconds", 0) + self.now - self.true_runs[-1]["start"]
            self.status["accumulatedPastExecutionTimeSeconds"] = int(past)
        self._set("QuotaReserved", False, reason, message)
        self.status.pop("admission", None)
        self.status.pop("admissionChecks", None)
        return self.touch()

    def evict(self, after=0, by="uid-urgent", stopping=0, **why):
        """Two versions: it is told to stop, and then its quota is taken back."""
        self.tell_to_stop(after, by, **why).wait(stopping)
        return self._take_quota_back()

    def deactivate(self, after=0, message="The workload is deactivated"):
        self.wait(after)
        self.object["spec"]["active"] = False
        self.touch()
        is_evicted = self._condition("Evicted").get("status") == "True"
        return self if is_evicted else self.evict(reason="Deactivated", message=message)

    def reactivate(self, after=0):
        self.wait(after)
        self.object["spec"]["active"] = True
        return self.touch()

    def hold(self, after=0):
        self.wait(after)
        return self._take_quota_back("OnHold", "StatefulSet scaled to zero; workload on hold")

    def release(self, after=0):
        self.wait(after)
        return self._take_quota_back()

    def ready(self, ready, after=0):
        self.wait(after)
        before = self._condition("PodsReady").get("reason", "WaitForStart") != "WaitForStart"
        reasons = ("WaitForRecovery", "Recovered") if before else ("WaitForStart", "Started")
        self._set("PodsReady", ready, reasons[ready])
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
