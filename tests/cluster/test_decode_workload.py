"""Every reader shares one wire format, and a field that no decision reads cannot change one."""

import msgspec
import pytest

from kueue_gc.cluster.decode.workload import WorkloadDecoder
from kueue_gc.cluster.decode.workload_wire import parse_workload
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from tests.history.simulated import Simulated, raw

decode = WorkloadDecoder.under(to_policy(Settings()))

DETAILS = [
    "spec.priority",
    "spec.podSets.0.name",
    "spec.podSets.0.minCount",
    "spec.podSets.0.template.spec.resources",
    "spec.podSets.0.template.spec.runtimeClassName",
    "spec.podSets.0.template.spec.containers.0.image",
    "status.conditions.0.message",
    "status.admission.podSetAssignments.0.name",
    "status.admission.podSetAssignments.0.count",
    "status.admission.podSetAssignments.0.flavors",
    "status.reclaimablePods",
    "status.resourceRequests",
    "status.clusterName",
]


def running():
    workload = Simulated()
    workload.admit()
    return workload.object


def without_diagnosis(record):
    progress = msgspec.structs.replace(record.progress, scheduling=None, pods=None)
    return msgspec.structs.replace(record, size=0, progress=progress)


@pytest.mark.parametrize("path", DETAILS)
def test_an_odd_field_that_only_history_or_the_audit_reads_changes_nothing_else(path):
    parent = workload = running()
    before = decode(raw(workload))
    *steps, last = path.split(".")
    for step in steps:
        parent = parent[int(step) if step.isdigit() else step]
    parent[last] = [[True]]
    after = decode(raw(workload))
    assert after.unreadable is None
    assert without_diagnosis(after) == without_diagnosis(before)


def test_two_readers_of_one_event_share_one_parse():
    event = raw(running())
    assert parse_workload(event) is parse_workload(event)


@pytest.mark.parametrize("kind", ["requests", "limits"])
def test_a_pod_level_request_replaces_the_sum_of_the_containers(kind):
    workload = running()
    pod_set = workload["spec"]["podSets"][0] | {"count": 2}
    pod_set["template"]["spec"] = {
        "resources": {kind: {"cpu": "4", "memory": "1Ki"}},
        "containers": [{"resources": {"requests": {"cpu": "1", "nvidia.com/gpu": "1"}}}],
    }
    workload["spec"]["podSets"] = [pod_set]

    assert dict(decode(raw(workload)).requests) == {"cpu": 8, "memory": 2048, "nvidia.com/gpu": 2}
