"""Each finding, and the look-alikes that must not be one."""

import shlex
import time

import pytest

from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.records import JOB, POD
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.diagnosis.rules.snapshot import MULTIKUEUE_CONTROLLER, ProvisioningApi
from tests.diagnosis.auditing import NAMESPACE, audit_of
from tests.lab.objects import KUEUE, custom, job, pod, pod_group, pod_of, status_condition, timestamp, workload
from tests.lab.queues import PROVISIONING, admission_check, cluster_queue, evicted_by_check, local_queue, with_check

LONG, SHORT = 3600, 5


def made(**options):
    return workload(namespace=NAMESPACE, **{"name": "w", "created": 2 * LONG, **options})


def owned(state, ended, **options):
    owner = job(NAMESPACE, "train", state, finished=ended)
    return [owner, workload(owner, created=2 * LONG, **options)]


def group(*phases, ago=LONG):
    pods, its_workload = pod_group(NAMESPACE, "group", phases, created=ago)
    return [*pods, its_workload]


def scaled_to_zero():
    owner = custom("apps/v1", "StatefulSet", NAMESPACE, "db")
    return [owner, workload(owner, created=LONG, annotations={"kueue.x-k8s.io/is-group-workload": "true"})]


def evicted(ago):
    return made(conditions=[status_condition("Evicted", True, "Preempted", ago)])


def stuck(ago=LONG, state="Pending", **options):
    return evicted_by_check(NAMESPACE, "w", ago, state, **options)


def orphan(*phases, created=LONG, **options):
    gone = job(NAMESPACE, "gone", "running")
    return [workload(gone, created=created, **options), *(pod_of(gone, phase) for phase in phases)]


def admitted(owner, ago=LONG, **options):
    return [owner, workload(owner, created=2 * LONG, admitted=ago, **options)]


def suspended(**options):
    return admitted(job(NAMESPACE, "train", "suspended"), **options)


def delegated():
    owner, its_workload = suspended()
    return [owner, with_check(its_workload, "Ready"), admission_check("capacity", MULTIKUEUE_CONTROLLER)]


def gated(gate):
    built = pod(NAMESPACE, "shell", "Pending")
    built["spec"]["schedulingGates"] = [{"name": gate}]
    return admitted(built)


def ray_job(status):
    return admitted(custom("ray.io/v1", "RayJob", NAMESPACE, "r", status={"jobDeploymentStatus": status}))


def kubeflow_job(suspend):
    return admitted(custom("kubeflow.org/v1", "TFJob", NAMESPACE, "t", spec={"runPolicy": {"suspend": suspend}}))


def checked(state="Pending", ago=LONG, reserved=LONG, controller="example.com/check"):
    built = made(admitted=reserved, conditions=[status_condition("Admitted", False)])
    return [with_check(built, state, at=ago), admission_check("capacity", controller)]


def old_queue(deleted=None, **options):
    built = cluster_queue("general", **options)
    built["metadata"]["creationTimestamp"] = built["status"]["conditions"][0]["lastTransitionTime"] = timestamp(LONG)
    built["metadata"]["deletionTimestamp"] = deleted and timestamp(deleted)
    return built


def counts_one():
    return old_queue(admitted=1, reserved={"cpu": 1})


CASES = {
    "too large for long": (lambda: [made(pending=True, count=11)], "never-admissible"),
    "too large just now": (lambda: [made(pending=True, count=11, created=SHORT)], None),
    "as large as its queue": (lambda: [made(pending=True, count=10)], None),
    "too large for a stopped queue": (lambda: [made(pending=True, count=11), old_queue(stopPolicy="Hold")], None),
    "a check is long silent": (checked, "check-stalled"),
    "a check has just been asked again": (lambda: checked(ago=SHORT), None),
    "a check that has only just had the quota to start": (lambda: checked(reserved=SHORT), None),
    "a check has answered": (lambda: checked("Ready"), None),
    "nodes are being provisioned": (lambda: checked(controller=PROVISIONING), None),
    "it waits in a MultiKueue worker's queue": (lambda: checked(controller=MULTIKUEUE_CONTROLLER), None),
    "admitted long ago and suspended": (suspended, "admitted-not-started"),
    "admitted just now and suspended": (lambda: suspended(ago=SHORT), None),
    "suspended for an eviction": (lambda: suspended(conditions=[status_condition("Evicted", at=SHORT)]), None),
    "suspended and waiting": (lambda: suspended(pending=True), None),
    "suspended on a MultiKueue manager": (delegated, None),
    "a suspended Kubeflow job": (lambda: kubeflow_job(True), "admitted-not-started"),
    "a running Kubeflow job": (lambda: kubeflow_job(False), None),
    "a pod behind Kueue's gate": (lambda: gated(f"{KUEUE}/admission"), "admitted-not-started"),
    "a pod behind another gate": (lambda: gated("example.com/gate"), None),
    "a RayJob that was refused": (lambda: ray_job("ValidationFailed"), "admitted-not-started"),
    "a RayJob that is starting": (lambda: ray_job("Initializing"), None),
    "a queue deleted long ago": (lambda: [old_queue(LONG, active=False), made()], "queue-terminating"),
    "a queue deleted just now": (lambda: [old_queue(SHORT, active=False), made()], None),
    "an admission that nothing holds": (lambda: [counts_one()], "quota-mismatch"),
    "more quota than its holder was given": (
        lambda: [old_queue(admitted=1, reserved={"cpu": 2}), made()],
        "quota-mismatch",
    ),
    "a mismatch beside an old wait": (lambda: [counts_one(), made(pending=True)], "quota-mismatch"),
    "an admission that is held": (lambda: [counts_one(), made()], None),
    "less quota than was given, as pods have ended": (lambda: [counts_one(), made(count=3)], None),
    "an admission that has just finished": (lambda: [counts_one(), made(finished=SHORT)], None),
    "an admission that was just evicted": (lambda: [counts_one(), stuck(SHORT)], None),
    "an admission that may be a new Workload's": (lambda: [counts_one(), made(pending=True, created=SHORT)], None),
    "an admission that may be an unreadable Workload's": (lambda: [counts_one(), made() | {"spec": 7}], None),
    "a mismatch in a queue that is new": (lambda: [cluster_queue("general", admitted=1)], None),
    "an orphan whose pod has ended": (lambda: orphan("Succeeded"), "quota-leak"),
    "an orphan that was evicted": (lambda: orphan(conditions=[status_condition("Evicted", at=LONG)]), "quota-leak"),
    "an orphan whose pod runs": (lambda: orphan("Running"), None),
    "an orphan that has just changed": (lambda: orphan(created=SHORT), None),
    "an orphan without quota": (lambda: orphan(pending=True), None),
    "long with no queue name": (lambda: [made(pending=True, queue=None)], "local-queue-missing"),
    "briefly with no queue name": (lambda: [made(pending=True, queue=None, created=SHORT)], None),
    "requeued behind the head of a strict queue": (
        lambda: [stuck(), made(pending=True, name="head"), old_queue(queueingStrategy="StrictFIFO")],
        None,
    ),
    "requeued long ago with a pending check": (lambda: [stuck()], "stuck-eviction"),
    "requeued long ago with a check in Retry": (lambda: [stuck(state="Retry")], "stuck-eviction"),
    "requeued and exactly fitting": (lambda: [stuck(requests={"cpu": "10"})], "stuck-eviction"),
    "requeued just now": (lambda: [stuck(SHORT)], None),
    "requeued with a check that has just moved": (lambda: [with_check(stuck(), at=SHORT)], None),
    "requeued with its check ready": (lambda: [stuck(state="Ready")], None),
    "requeued and too big": (lambda: [stuck(count=11)], "never-admissible"),
    "requeued in a full queue": (lambda: [stuck(), cluster_queue("general", reserved={"cpu": 9.5})], None),
    "requeued in a stopped queue": (lambda: [stuck(), cluster_queue("general", stopPolicy="Hold")], None),
    "requeued in a stopped LocalQueue": (lambda: [stuck(), local_queue(NAMESPACE, stopPolicy="Hold")], None),
    "never evicted": (lambda: [with_check(made(pending=True), at=LONG)], None),
    "evicted long ago with quota": (lambda: [evicted(LONG)], "eviction-holds-quota"),
    "evicted just now with quota": (lambda: [evicted(SHORT)], None),
    "deactivated and without quota": (lambda: [made(deactivated=True)], None),
    "its Job succeeded long ago": (lambda: owned("succeeded", LONG), "quota-leak"),
    "its Job failed long ago": (lambda: owned("failed", LONG), "quota-leak"),
    "its Job ended just now": (lambda: owned("succeeded", SHORT), None),
    "its Job runs": (lambda: owned("running", LONG), None),
    "its Job is gone": (lambda: owned("succeeded", LONG)[1:], "quota-leak"),
    "finished with its Job": (lambda: owned("succeeded", LONG, finished=LONG), None),
    "made by hand and running": (lambda: [made()], None),
    "a group with no live pod": (lambda: group("Succeeded", "Failed"), "quota-leak"),
    "a group with no pod left": (lambda: group("Failed", "Failed")[2:], "quota-leak"),
    "a group that has just failed": (lambda: group("Failed", "Failed", ago=SHORT), None),
    "a group with a live pod": (lambda: group("Running", "Failed"), None),
    "a StatefulSet scaled to zero": (scaled_to_zero, None),
    "eleven retries": (lambda: [with_check(made(pending=True), retries=11)], "check-flapping"),
    "eleven evictions": (lambda: [with_check(made(pending=True), evictions=11)], "check-flapping"),
    "ten of each": (lambda: [with_check(made(pending=True), retries=10, evictions=10)], None),
    "admitted in the end": (lambda: [with_check(made(), retries=11)], None),
    "deactivated in the end": (lambda: [with_check(made(deactivated=True), retries=11)], None),
    "long on no LocalQueue": (lambda: [made(pending=True, queue="typo")], "local-queue-missing"),
    "briefly on no LocalQueue": (lambda: [made(pending=True, queue="typo", created=SHORT)], None),
    "admitted before its LocalQueue went": (lambda: [made(queue="gone")], None),
    "an inactive queue": (lambda: [cluster_queue("general", active=False)], "queue-inactive"),
    "an inactive check in use": (
        lambda: [cluster_queue("general", checks=["c"]), admission_check("c", active=False)],
        "check-inactive",
    ),
    "a silent check in use, in v1beta1's form": (
        lambda: [cluster_queue("general", admissionChecks=["c"]), admission_check("c", active=None)],
        "check-inactive",
    ),
    "an inactive check that no queue uses": (lambda: [admission_check("c", active=False)], None),
}


def findings(*objects, **options):
    return audit_of(cluster_queue("general"), local_queue(NAMESPACE), *objects, **options).findings


@pytest.mark.parametrize("case", CASES)
def test_a_finding_is_seen_only_on_its_evidence(case):
    build, kind = CASES[case]
    assert [each.kind for each in findings(*build())] == ([kind] if kind else [])


def test_a_stuck_eviction_is_only_suspected_and_comes_with_the_commands_that_requeue_it():
    (finding,) = findings(stuck())
    assert (finding.object, finding.cluster_queue) == ("team/w", "general")
    assert finding.detail.startswith("suspected")
    assert finding.advice.count("kubectl patch -n team workload.kueue.x-k8s.io/w") == 2


@pytest.mark.parametrize(
    ("served", "needed", "active", "kind"),
    [
        ([], "v1", None, "provisioning-api-missing"),
        ([], "v1", True, "provisioning-api-missing"),
        (["v1beta1"], "v1", None, "provisioning-api-missing"),
        (["v1beta1"], "v1", False, "provisioning-api-missing"),
        (["v1"], None, None, "provisioning-api-missing"),
        (["v1beta1"], None, True, None),
        (["v1beta1"], None, False, "check-inactive"),
        (["v1"], "v1", None, "check-inactive"),
        (["v1"], "v1", True, None),
    ],
)
def test_the_provisioning_api_is_missing_when_kueue_cannot_use_any_served_version(served, needed, active, kind):
    found = findings(
        cluster_queue("general", checks=["prov"]),
        admission_check("prov", PROVISIONING, active),
        provisioning=ProvisioningApi(frozenset(served), needed),
    )
    assert [(each.kind, each.cluster_queue) for each in found] == ([(kind, "general")] if kind else [])


@pytest.mark.parametrize(("expired", "kinds"), [(61, ["kueue-down"]), (59, [])])
def test_kueue_is_down_a_minute_after_its_lease_expires(expired, kinds):
    now = time.time()
    assert [each.kind for each in findings(at=now, kueue_leads_until=now - expired)] == kinds


def test_local_queues_that_cannot_be_read_are_not_taken_for_missing():
    audit = audit_of(cluster_queue("general"), made(pending=True), local_queues=None)
    assert (audit.findings, audit.queues[0].figures.wait) == ((), None)
    assert FindingKind.LOCAL_QUEUE_MISSING in audit.unchecked


def test_an_orphan_whose_pods_cannot_be_read_is_no_leak():
    owners = {(JOB, NAMESPACE): Listing(complete=True), (POD, NAMESPACE): Listing(problem="forbidden")}
    audit = audit_of(cluster_queue("general"), *orphan(), owners=Inventory((), owners))
    assert (audit.findings, FindingKind.QUOTA_LEAK in audit.unchecked) == ((), True)


def test_a_status_that_is_frozen_or_still_moving_is_no_mismatch():
    assert [each.kind for each in findings(counts_one(), kueue_leads_until=0)] == ["kueue-down"]
    assert findings(counts_one(), unsettled={"general"}) == ()


def test_the_worst_of_a_kind_comes_first():
    many = [with_check(workload(namespace=NAMESPACE, name=f"w{n}", pending=True), retries=n) for n in (12, 40, 20)]
    assert [each.object for each in findings(*many)] == ["team/w40", "team/w20", "team/w12"]


def test_a_name_stays_one_word_of_an_advised_command():
    name = "a b;$(echo c)'d"
    (finding,) = findings(with_check(workload(namespace=NAMESPACE, name=name, pending=True), retries=11))
    command = finding.advice[finding.advice.index("kubectl") :]
    assert shlex.split(command) == ["kubectl", "describe", "-n", NAMESPACE, f"workload.kueue.x-k8s.io/{name}"]
