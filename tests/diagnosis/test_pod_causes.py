"""Checks why an admitted job does not run, and when that is a finding. The right results are model-labelled."""

import json
import shlex
import time

import pytest

from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import OperationError
from kueue_gc.diagnosis.rules.snapshot import MULTIKUEUE_CONTROLLER
from tests.diagnosis.admitted import (
    LONG,
    SHORT,
    admitted,
    container,
    event,
    exited,
    in_state,
    job_pod,
    running,
    unready,
    unready_job,
    unschedulable,
    waiting,
)
from tests.diagnosis.auditing import NAMESPACE
from tests.diagnosis.dumps import DATA, audit, explain
from tests.lab.objects import KUEUE, custom, job, pod, pod_group, pod_of, status_condition
from tests.lab.product import run
from tests.lab.queues import admission_check, cluster_queue, local_queue, with_check

CAPTURED, CAPTURED_AT = DATA / "admitted.json", "2026-12-27T12:00:00Z"
FOUND = ["admitted-not-running"]
DAYS = 72 * LONG


def pods_evidence(path, key, at):
    return explain(path, key, at)["evidence"]["pods"]


@pytest.fixture
def look(tmp_path):
    """Saves the objects in a dump, and returns their one Workload's evidence and findings."""

    def look(objects, others=True):
        bystander = pod(NAMESPACE, "bystander")
        surroundings = [cluster_queue("general"), local_queue(NAMESPACE)]
        surroundings += [bystander, event(bystander, "Unhealthy")] if others else []
        path, now = tmp_path / "dump.json", format_time(time.time())
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*surroundings, *objects]}))
        (key,) = (f"{NAMESPACE}/{each['metadata']['name']}" for each in objects if each["kind"] == "Workload")
        return pods_evidence(path, key, now), [each for each in audit(path, now)["findings"] if each["object"] == key]

    return look


def one_pod(phase, *containers, says=None, ago=LONG, timeouts=0, events=(), job_ready=0, **state):
    """Builds a Job with one pod. `says` is Kueue's PodsReady condition, and each Event is a reason and an age."""
    owner = unready_job(ready=job_ready)
    its_pod = job_pod(owner, phase, *containers, **{"created": ago, **state})
    about_pod = [event(its_pod, reason, "its message", age) for reason, age in events]
    return [owner, admitted(owner, *filter(None, [says]), ago=ago, timeouts=timeouts), its_pod, *about_pod]


def at(reason, **options):
    return one_pod("Pending", container(waiting(reason)), **options)


def slow_init(**options):
    return at("PodInitializing", init=[container(running(), "download")], **options)


def crashing(restarts, delay="5m0s", ran=1, state=None, **options):
    state = state or waiting("CrashLoopBackOff", f"back-off {delay} restarting failed container")
    status = container(state, restarts=restarts, last=exited(1, ran=ran), ready=options.get("ready", False))
    return one_pod("Running", status, changed=SHORT, **options)


def no_pods(*conditions, refused=None, timeouts=0, **status):
    owner = unready_job(**{"active": 0, **status})
    refusal = [event(owner, "FailedCreate", "exceeded quota", refused)] if refused else []
    return [owner, admitted(owner, *conditions, timeouts=timeouts), *refusal]


def two_of_four(**status):
    owner = unready_job(spec={"parallelism": 4, "completions": 4}, active=2, ready=2, **status)
    pods = [job_pod(owner, "Running", ready=True) for _ in range(2)]
    return [owner, admitted(owner, count=4), *pods]


def failed_pods(*ages, **status):
    owner = unready_job(active=0, failed=len(ages))
    pods = [job_pod(owner, "Failed", container(exited(4)), created=age, changed=age - 2) for age in ages]
    for each in pods:
        each["status"] |= status
    return [owner, admitted(owner), *pods]


def of_kind(api_version, kind, *conditions, spec=None, status=None, **pod_meta):
    """Builds an owner of any kind. If its pod has metadata, there is one, which no node can take."""
    owner = custom(api_version, kind, NAMESPACE, "train", spec=spec, status=status)
    its_workload = admitted(owner, *conditions, name="w")
    return [owner, its_workload, *([unschedulable(pod(NAMESPACE, "p", created=LONG, **pod_meta))] if pod_meta else [])]


def job_set(counts, *conditions, jobs=({"name": "a"},), **pod_meta):
    spec, status = {"replicatedJobs": list(jobs)}, {"replicatedJobsStatus": [counts]}
    return of_kind("jobset.x-k8s.io/v1alpha2", "JobSet", *conditions, spec=spec, status=status, **pod_meta)


def job_set_whose_job_is_refused():
    return [*job_set({}), event(job(NAMESPACE, "train-a-0", "running"), "FailedCreate", "no such account")]


def group(*states, size=None):
    """Builds a pod group that Kueue has long called unready. A state is a phase, a readiness and an age."""
    pods, its_workload = pod_group(NAMESPACE, "group", ["Running"] * (size or len(states)), created=DAYS)
    its_workload["status"]["conditions"][-1] = unready(reason="WaitForRecovery")
    built = []
    for each, (phase, ready, age) in zip(pods, states, strict=False):
        each["metadata"]["creationTimestamp"] = format_time(time.time() - age)
        built.append(in_state(each, phase, container(running(age), ready=ready), ready=ready))
    return [its_workload, *built]


def on_a_manager(by):
    owner, its_workload = no_pods(unready(), timeouts=3)
    with_check(its_workload, "Ready")
    its_workload["status"] |= {"clusterName": "worker"} if by == "its status" else {}
    return [owner, its_workload, *([admission_check("capacity", MULTIKUEUE_CONTROLLER)] if by == "its check" else [])]


def between_admissions(*conditions, timeouts=3, **options):
    owner = job(NAMESPACE, "train", "suspended")
    return [owner, admitted(owner, *conditions, timeouts=timeouts, **{"pending": True, **options})]


def suspended():
    owner = job(NAMESPACE, "train", "suspended")
    return [owner, admitted(owner, unready(), timeouts=3)]


def ended():
    owner = job(NAMESPACE, "train", "failed", finished=LONG)
    return [owner, admitted(owner, unready(), timeouts=3)]


TIMED_OUT = status_condition("Evicted", True, "PodsReadyTimeout", SHORT)
PREEMPTED = status_condition("Evicted", True, "Preempted", SHORT + 1)
RECOVERED = status_condition("PodsReady", True, "Recovered", 1)
IN_THE_JOB_SET = {"labels": {"jobset.sigs.k8s.io/jobset-name": "train"}}

CASES = {
    "an image is mistyped": (lambda: at("ErrImagePull"), "image-pull", FOUND),
    "an image has only just failed": (lambda: at("ErrImagePull", ago=SHORT), "image-pull", []),
    "a new pod's image has just failed": (lambda: at("ErrImagePull", created=SHORT), "image-pull", []),
    "an init container lacks its Secret": (
        lambda: at("PodInitializing", init=[container(waiting("CreateContainerConfigError"))]),
        "container-config",
        FOUND,
    ),
    "a volume does not mount": (lambda: at("ContainerCreating", events=[("FailedMount", 9)]), "volume", FOUND),
    "a volume has mounted, and the image is slow": (
        lambda: at("ContainerCreating", events=[("FailedMount", 3000), ("Pulling", 2900)]),
        "starting",
        [],
    ),
    "the network fails, and Kueue says unready": (
        lambda: at("ContainerCreating", events=[("FailedCreatePodSandBox", 9)], says=unready()),
        "node",
        FOUND,
    ),
    "the network fails, and Kueue says nothing": (
        lambda: at("ContainerCreating", events=[("FailedCreatePodSandBox", 9)]),
        "node",
        FOUND,
    ),
    "it was warned before it found a node": (
        lambda: at("ContainerCreating", events=[("FailedScheduling", 9)]),
        "starting",
        [],
    ),
    "its DNS settings are cut short": (
        lambda: at("ContainerCreating", events=[("DNSConfigForming", 9)]),
        "starting",
        [],
    ),
    "it has a warning that nobody knows": (lambda: at("ContainerCreating", events=[("New", 9)]), "unknown", FOUND),
    "it waits for a reason that nobody knows": (lambda: at("New"), "unknown", FOUND),
    "nodes keep evicting its pods": (
        lambda: failed_pods(3000, 60, reason="Evicted", message="The node was low on resource: memory."),
        "node",
        FOUND,
    ),
    "its pods keep outgrowing their request": (
        lambda: failed_pods(
            3000,
            60,
            reason="Evicted",
            message="The node was low on resource: memory. Container c was using 90Gi, request is 1Gi",
        ),
        "crash-loop",
        FOUND,
    ),
    "its pods keep outgrowing their own limit": (
        lambda: failed_pods(3000, 60, reason="Evicted", message="Pod ephemeral local storage usage exceeds"),
        "crash-loop",
        FOUND,
    ),
    "a node has just rejected its pod": (
        lambda: failed_pods(9, reason="OutOfcpu", message="Pod was rejected"),
        "node",
        [],
    ),
    "an init container is slow": (lambda: slow_init(says=unready()), "starting", []),
    "a probe has long failed": (lambda: one_pod("Running", container(running())), "not-ready", FOUND),
    "a probe has had no time since a slow start": (lambda: one_pod("Running", container(running(9))), "not-ready", []),
    "it has crashed from the start": (lambda: crashing(14, says=unready(SHORT)), "crash-loop", FOUND),
    "it has crashed for hours, after days": (lambda: crashing(40, ago=DAYS), "crash-loop", FOUND),
    "it is seen just after a crash": (lambda: crashing(14, state=exited(1)), "crash-loop", FOUND),
    "it is ready for a moment between crashes": (
        lambda: crashing(14, state=running(1), ready=True, job_ready=1, says=RECOVERED),
        "crash-loop",
        FOUND,
    ),
    "it has stopped crashing": (lambda: crashing(14, state=running(200), ready=True, says=RECOVERED), None, []),
    "it crashes once a day": (lambda: crashing(30, ran=24 * LONG, ago=10 * DAYS), "crash-loop", []),
    "it has just begun to crash again": (lambda: crashing(30, "40s", ago=10 * DAYS), "crash-loop", []),
    "each of its pods fails": (lambda: failed_pods(3000, 2000, 60), "crash-loop", FOUND),
    "one pod has just failed": (lambda: failed_pods(9), "not-created", []),
    "its pods are refused": (lambda: no_pods(refused=9), "not-created", FOUND),
    "half of its pods are missing": (two_of_four, "not-created", FOUND),
    "half of its pods have succeeded": (lambda: two_of_four(succeeded=2), None, []),
    "half of its indexes have failed for good": (lambda: two_of_four(failedIndexes="0,1", failed=2), None, []),
    "its pod was deleted at some time": (lambda: no_pods(failed=1), "not-created", []),
    "it has met its success criteria": (
        lambda: no_pods(unready(), conditions=[status_condition("SuccessCriteriaMet")]),
        None,
        [],
    ),
    "one container has completed, and one uploads": (
        lambda: one_pod("Running", container(exited(0)), container(running(), "up", ready=True), says=unready()),
        None,
        [],
    ),
    "its pod is ready, and Kueue is behind": (lambda: one_pod("Running", ready=True, says=unready()), None, []),
    "a group is finishing": (lambda: group(("Succeeded", False, DAYS), ("Running", True, DAYS)), None, []),
    "a group is being updated": (lambda: group(("Running", False, 9), ("Running", True, 99)), "not-ready", []),
    "a group is between two pods of an update": (lambda: group(("Running", True, 99), size=2), "not-created", []),
    "a group has long lacked a pod": (lambda: group(("Running", True, DAYS), size=2), "not-created", FOUND),
    "a JobSet's pod fits nowhere": (lambda: job_set({"active": 1}, **IN_THE_JOB_SET), "unschedulable", FOUND),
    "a JobSet's Job cannot create pods": (job_set_whose_job_is_refused, "not-created", FOUND),
    "a JobSet runs the first of its ordered Jobs": (
        lambda: job_set({"active": 1, "ready": 1}, jobs=[{"name": "a"}, {"name": "b", "dependsOn": [{"name": "a"}]}]),
        None,
        [],
    ),
    "a pod of any kind fits nowhere": (
        lambda: of_kind("example.com/v1", "Sim", unready(), annotations={f"{KUEUE}/workload": "w"}),
        "unschedulable",
        FOUND,
    ),
    "the pods of another kind cannot be found": (lambda: of_kind("example.com/v1", "Sim", unready()), "unknown", FOUND),
    "nothing says that another kind is unready": (lambda: of_kind("example.com/v1", "Sim"), None, []),
    "a manager is known by its check": (lambda: on_a_manager("its check"), None, []),
    "a manager is known by its status": (lambda: on_a_manager("its status"), None, []),
    "a manager's check cannot be read": (lambda: on_a_manager("nothing"), None, []),
    "it is starting after three timeouts": (lambda: slow_init(says=unready(), ago=9, timeouts=3), "starting", FOUND),
    "it is starting after two timeouts": (lambda: slow_init(says=unready(), ago=9, timeouts=2), "starting", []),
    "it replaces a pod, long after three timeouts": (
        lambda: slow_init(says=unready(9, "WaitForRecovery"), timeouts=3),
        "starting",
        [],
    ),
    "it runs after three timeouts": (lambda: one_pod("Running", ready=True, job_ready=1, timeouts=3), None, []),
    "it waits after three timeouts": (lambda: between_admissions(unready(), TIMED_OUT), None, FOUND),
    "it waits after two timeouts": (lambda: between_admissions(unready(), TIMED_OUT, timeouts=2), None, []),
    "it ran after three timeouts, and was preempted": (lambda: between_admissions(unready(SHORT), PREEMPTED), None, []),
    "it was deactivated after three timeouts": (lambda: between_admissions(unready(), deactivated=True), None, []),
    "its Job is still suspended": (suspended, "not-created", ["admitted-not-started"]),
    "its Job has ended": (ended, None, ["quota-leak"]),
    "its Job is gone": (lambda: [job(NAMESPACE, "other"), *no_pods(unready())[1:]], None, ["quota-leak"]),
}


@pytest.mark.parametrize("name", CASES)
def test_an_admitted_job_has_the_right_cause_and_at_most_one_finding(look, name):
    build, cause, kinds = CASES[name]
    pods, findings = look(build())
    assert (pods and pods["cause"], [each["kind"] for each in findings]) == (cause, kinds)


def test_the_captured_jobs_get_their_causes_and_five_are_findings():
    stuck = {
        "nogpu": ("unschedulable", "Insufficient nvidia.com/gpu"),
        "typo": ("image-pull", "registry.example.com/typo:1"),
        "nosecret": ("container-config", '"wandb"'),
        "crash": ("crash-loop", "5 restarts, and last ended with exit code 1"),
        "noaccount": ("not-created", 'serviceaccount "trainer" not found'),
    }
    result = audit(CAPTURED, CAPTURED_AT)
    findings = {each["object"].split("-")[1]: each for each in result["findings"]}
    assert (result["status"], findings.keys()) == ("ALERT", stuck.keys())
    for name, (cause, words) in stuck.items():
        pods = pods_evidence(CAPTURED, f"vision/{name}", CAPTURED_AT)
        assert (pods["cause"], pods["ready"], pods["wanted"]) == (cause, 0, 1)
        assert words in pods["message"]
        assert (findings[name]["kind"], findings[name]["cause"]) == (FOUND[0], cause)
    assert "nvidia.com/gpu=4" in findings["nogpu"]["detail"]
    assert pods_evidence(CAPTURED, "vision/crash", CAPTURED_AT)["since"] == "2026-12-27T11:35:54Z"
    assert pods_evidence(CAPTURED, "vision/slowinit", CAPTURED_AT)["cause"] == "starting"
    for name in ("healthy", "fails"):
        assert pods_evidence(CAPTURED, f"vision/{name}", CAPTURED_AT) is None
    with pytest.raises(OperationError, match=r"Job vision/ok succeeded at .* its Workload has since been deleted"):
        pods_evidence(CAPTURED, "vision/ok", CAPTURED_AT)


@pytest.mark.parametrize(
    ("name", "saved_at", "cause", "words"),
    [
        ("unschedulable-for-days", "2026-12-01T12:00:00Z", "unschedulable", "not run for 3d"),
        ("never-ready", "2026-12-01T10:00:00Z", "unknown", "evicted it 40 times"),
    ],
)
def test_a_reported_situation_is_one_finding(name, saved_at, cause, words):
    (finding,) = audit(DATA / "cases" / f"{name}.json", saved_at)["findings"]
    assert (finding["kind"], finding["cause"]) == (FOUND[0], cause)
    assert words in finding["detail"]
    assert "nvidia.com/gpu=8" in finding["detail"]


def test_explain_names_the_cause_of_a_job_that_has_been_unschedulable_for_days():
    pods = pods_evidence(DATA / "cases" / "unschedulable-for-days.json", "ml/train", "2026-12-01T12:00:00Z")
    assert (pods["cause"], pods["seconds"] // 86400) == ("unschedulable", 3)


@pytest.mark.parametrize(("timeouts", "kind"), [(2, None), (3, FOUND[0])])
def test_between_admissions_explain_finds_what_the_audit_does(look, tmp_path, timeouts, kind):
    _, findings = look(between_admissions(unready(), TIMED_OUT, timeouts=timeouts))
    wait = explain(tmp_path / "dump.json", f"{NAMESPACE}/train", None)["evidence"]["waiting"]
    assert [each["kind"] for each in findings] == [kind] * bool(kind)
    assert (wait["finding"] and wait["finding"]["kind"], wait["waiting_helps"] is False) == (kind, bool(kind))


def test_the_text_of_explain_gives_the_cause_and_the_next_step():
    result = run("explain", "vision/crash", "--from-file", CAPTURED, "--at", CAPTURED_AT)
    assert "is admitted, and has 0 of 1 pods ready (crash-loop, for 24m" in " ".join(result.stdout.split())
    assert "kubectl logs -n vision pod/crash-ls48d --container=c --previous" in result.stdout


def test_without_events_a_possible_volume_is_unknown_and_it_says_what_it_could_not_see(look):
    objects = at("ContainerCreating")
    assert look(objects, others=False)[0]["cause"] == "starting"
    objects[2]["spec"]["volumes"] = [{"name": "data", "configMap": {"name": "dataset"}}]
    pods, _ = look(objects, others=False)
    assert (pods["cause"], pods["not_seen"]) == ("unknown", ["its Events (the dump has none)"])


@pytest.mark.parametrize(
    "objects",
    [
        lambda: at("ErrImagePull", events=[("New", 9)]),
        lambda: crashing(14, events=[("New", 9)]),
        lambda: one_pod("Running", container(running()), events=[("New", 9)]),
        lambda: slow_init(events=[("New", 9)]),
        lambda: at("ContainerCreating", events=[("New", 3000), ("Pulling", 2900)]),
        lambda: [*(built := slow_init()), event(built[0], "New")],
        lambda: [*(built := suspended()), event(built[0], "New")],
    ],
)
def test_a_warning_is_quoted_whatever_the_cause_and_nothing_is_then_said_not_to_have_failed(look, objects):
    pods, findings = look(objects())
    assert all("has the Event New" in text for text in (pods["message"], *(each["detail"] for each in findings)))
    assert "Nothing has failed" not in pods["advice"]


def test_a_job_is_not_given_the_events_of_a_neighbour_with_a_longer_name(look):
    neighbours = [custom("apps/v1", "ReplicaSet", NAMESPACE, "train-api-1"), job(NAMESPACE, "trainer", "running")]
    pods, _ = look([*job_set({}), *(event(each, "FailedCreate") for each in neighbours)])
    assert "FailedCreate" not in pods["message"]


def test_an_event_from_an_earlier_admission_is_not_quoted(look):
    assert "exceeded quota" in look(no_pods(refused=9))[0]["message"]
    assert "exceeded quota" not in look(no_pods(refused=2 * LONG))[0]["message"]


def test_what_kueue_says_of_a_failed_node_is_passed_on(look):
    objects = one_pod("Running", container(running()))
    objects[1]["status"]["unhealthyNodes"] = [{"name": "gpu-7"}]
    assert "replacement for node gpu-7" in look(objects)[0]["message"]


def test_text_from_a_pod_is_cut_to_one_line_and_its_name_stays_one_word_of_the_command(look):
    owner = unready_job()
    its_pod = unschedulable(pod_of(owner, created=LONG), "line\n" * 10_000)
    its_pod["metadata"]["name"] = "a b;$(c)"
    pods, (finding,) = look([owner, admitted(owner), its_pod])
    assert len(finding["detail"]) < 700
    assert "\n" not in finding["detail"]
    assert shlex.split(pods["advice"][pods["advice"].index("kubectl") :])[-1] == "pod/a b;$(c)"


def test_an_odd_count_or_pod_costs_only_the_diagnosis(look):
    objects = at("ErrImagePull", says=unready())
    objects[0]["status"]["ready"] = "none"
    assert look(objects)[0]["cause"] == "image-pull"
    objects = at("ErrImagePull", says=unready())
    objects[2]["status"]["containerStatuses"] = 7
    assert look(objects)[0]["cause"] == "unknown"


def test_an_eviction_that_holds_quota_blames_pods_only_if_there_are_some(look):
    owner = custom("apps/v1", "StatefulSet", NAMESPACE, "db")
    evicted = status_condition("Evicted", True, "Preempted", LONG)
    its_workload = admitted(owner, evicted, annotations={f"{KUEUE}/is-group-workload": "true"})
    _, (finding,) = look([owner, its_workload])
    assert (finding["kind"], "has no pods" in finding["detail"]) == ("eviction-holds-quota", True)
    assert "cannot terminate" not in finding["advice"]
    _, (finding,) = look([owner, its_workload, pod(NAMESPACE, "db-0", owners=[owner], terminating=LONG)])
    assert "cannot terminate" in finding["advice"]
