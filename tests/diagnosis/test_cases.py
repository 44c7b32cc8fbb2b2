"""Dumps that follow public reports and the operators' source, and their kin. The right results are model-labelled."""

import random
import re

import pytest

from kueue_gc.core.durations import format_time, parse_time
from kueue_gc.core.errors import OperationError
from tests.diagnosis.dumps import CASES_AT, DATA, audit, case, explain, explain_text, items_of, kinds, write_dump
from tests.lab.product import run

NOT_RUNNING, LEAK, NO_WORKLOAD = "admitted-not-running", "quota-leak", "no-workload"
# Each has a job, its finding, who can fix it, what `explain` must say, and what it must not.
CASES = {
    "gpu-lost-pods-rejected": ("train", NOT_RUNNING, "admin", "gpu-7 rejected.*no healthy devices.*node/gpu-7", "logs"),
    "dra-prepare": ("train", NOT_RUNNING, "admin", "gpu.nvidia.com is not registered", "Nothing has failed"),
    "dra-prepare-after-3-timeouts": ("train", NOT_RUNNING, "admin", "is not registered", "waitForPodsReady"),
    "missing-pvc": ("train", NOT_RUNNING, "submitter", '"data" not found.*Create that claim', "free a node"),
    "ray-worker-not-created": ("train", NOT_RUNNING, "submitter", "cpu limit of 500m.*raycluster/train-x1", "no Event"),
    "trainjob-stays-suspended": ("train", "admitted-not-started", "admin", "is still suspended", "no Event"),
    "cancelled-pod-group": ("grp", LEAK, "admin", "ended.*gpu=8.*finalizer.*kubectl delete .*/grp", "no Event"),
    "velero-restored": ("group-a", LEAK, "admin", "no owner and no pod.*gpu=4.*kubectl delete .*/group-a", "orphans"),
    "rayjob-failed-still-running": ("train", LEAK, "submitter", "failed 23h ago", "no Event"),
    "no-workload-priority-class": ("train", NO_WORKLOAD, None, 'Class "low" not found', "Kueue is running"),
    "no-workload-pod-group": ("grp-0", NO_WORKLOAD, "submitter", "1 of its 3 pods.*fewer runnable", "Kueue is running"),
    "stranded-out-of-sync": ("train", NO_WORKLOAD, "submitter", "out of sync with its user job.*never ran", "no Event"),
    "preemption-loop": ("victim", "preemption-loop", "admin", "140 times.*ml/job-rival-1a2b3", "no Event"),
    "priority-cannot-preempt": ("high", None, None, "outranks.*never preempts", "higher priority"),
    "queues-without-uid": ("high", None, None, "held by ml/job-low", "Could not see"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_case_gives_its_finding_its_evidence_and_who_can_fix_it(name):
    job, kind, who, said, not_said = CASES[name]
    found, text = audit(case(name)), explain_text(case(name), f"ml/{job}")
    assert (set(kinds(found)), found["errors"]) == ({kind} - {None}, [])
    findings = explain(case(name), f"ml/{job}")["findings"]
    assert [(each["kind"], each["mended_by"]) for each in findings] == [(kind, who)] * bool(kind)
    assert re.search(said, text)
    assert not_said not in text


@pytest.mark.parametrize(
    "name", [name for name, (_, kind, *_) in CASES.items() if kind == LEAK] + ["stranded-out-of-sync"]
)
def test_no_new_finding_makes_a_workload_due(name):
    assert explain(case(name), f"ml/{CASES[name][0]}", "2027-12-01T12:00:00Z")["action"] == "keep"


def test_a_job_with_no_workload_gets_its_diagnosis_and_still_exits_1():
    result = run("explain", "ml/grp", "-o", "json", "--from-file", case("no-workload-pod-group"), "--at", CASES_AT)
    assert (result.status, result.json["name"], kinds(result.json)) == (1, None, [NO_WORKLOAD])
    assert len(result.stderr.splitlines()) == 1


def test_explain_quotes_kueues_event_before_it_is_a_finding():
    document = explain(case("no-workload-priority-class"), "ml/train", "2026-12-01T09:01:00Z")
    assert (document["findings"], '"low" not found' in document["evidence"]["no_workload"]["message"]) == ([], True)


def test_a_job_that_is_out_of_scope_still_gets_its_findings():
    for scope in ({"namespaces": ["other"]}, {"selector": "team=other"}):
        document = explain(case("dra-prepare"), "ml/train", config={"scope": scope})
        assert (kinds(document), "action" in document) == ([NOT_RUNNING], False)


@pytest.mark.parametrize(
    ("name", "kind", "left", "not_said"),
    [
        ("cancelled-pod-group", "Pod", [], "kubectl delete"),
        ("velero-restored", "Pod", [], "kubectl delete"),
        ("no-workload-priority-class", "Event", [NO_WORKLOAD], "No Event says"),
        ("ray-worker-not-created", "Event", [NOT_RUNNING], "no Event"),
        ("dra-prepare", "Event", [], "Nothing has failed"),
    ],
)
def test_what_a_dump_lacks_is_neither_gone_nor_silent(edited, name, kind, left, not_said):
    path = edited(case(name), (kind,))
    assert kinds(audit(path)) == left
    assert not_said not in explain_text(path, f"ml/{CASES[name][0]}")


def test_an_orphan_in_a_dump_without_pods_is_not_known_to_be_a_leak(edited):
    found = audit(edited(case("orphan-holds-quota"), ("Pod",)))
    assert (kinds(found), any("of kind Pod" in each for each in found["warnings"])) == ([], True)


def test_a_dump_without_workloads_does_not_show_that_a_job_has_none(tmp_path):
    items = [each for each in items_of(case("stranded-out-of-sync")) if each["kind"] != "Workload"]
    found = audit(path := write_dump(tmp_path / "dump.json", items))
    assert (kinds(found), any("no-workload was skipped" in each for each in found["warnings"])) == ([], True)
    with pytest.raises(OperationError, match="although it has Job ml/train"):
        explain(path, "ml/train")


def changed(tmp_path, name, old, new):
    text = case(name).read_text()
    assert old in text
    (tmp_path / "dump.json").write_text(text.replace(old, new))
    return tmp_path / "dump.json"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("dra-prepare", "FailedPrepareDynamicResources"),
        ("ray-worker-not-created", "FailedToCreateWorkerPod"),
        ("gpu-lost-pods-rejected", "UnexpectedAdmissionError"),
        ("no-workload-priority-class", "WorkloadPriorityClassNotFound"),
        ("dra-prepare", "ContainerCreating"),
    ],
)
def test_a_reason_that_nobody_knows_is_quoted_and_is_a_finding(tmp_path, name, reason):
    (finding,) = audit(changed(tmp_path, name, reason, "SomethingNew"))["findings"]
    assert (finding["kind"], "SomethingNew" in finding["detail"]) == (CASES[name][1], True)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("rayjob-failed-still-running", "2026-11-30T13:00:00Z", "2026-12-01T11:59:00Z"),
        ("rayjob-failed-still-running", '"FAILED"', '"RUNNING"'),
        ("rayjob-failed-still-running", '"endTime"', '"startTime"'),
        ("velero-restored", '"type": "Admitted"', '"type": "Other"'),
        ("cancelled-pod-group", "2026-12-01T09:00:00Z", "2026-12-01T11:59:00Z"),
        ("no-workload-pod-group", "2026-12-01T09:00:00Z", "2026-12-01T11:59:00Z"),
    ],
    ids=[
        "a Ray job has just failed",
        "it runs",
        "nothing says when it failed",
        "a group waits for admission before its pods come",
        "a group was just cancelled",
        "a group is being assembled",
    ],
)
def test_a_look_alike_of_a_case_is_no_finding(tmp_path, name, old, new):
    assert kinds(audit(changed(tmp_path, name, old, new))) == []


@pytest.mark.parametrize(("phase", "command"), [("Succeeded", "kubectl rollout restart"), ("Failed", "kubectl delete")])
def test_ending_a_group_is_advised_only_if_kueue_waits_for_more_of_its_pods(tmp_path, phase, command):
    items = items_of(case("cancelled-pod-group"))
    for pod in (each for each in items if each["metadata"].pop("deletionTimestamp", None)):
        pod["status"]["phase"] = phase
    (finding,) = audit(write_dump(tmp_path / "dump.json", items))["findings"]
    assert (finding["kind"], command in finding["advice"]) == (LEAK, True)


def test_a_pod_of_a_group_that_has_finished_is_not_told_to_wait_for_the_others(edited):
    (group,) = (each for each in items_of(case("cancelled-pod-group")) if each["kind"] == "Workload")
    group["status"]["conditions"][-1] |= {"type": "Finished", "reason": "Succeeded"}
    (finding,) = audit(edited(case("no-workload-pod-group"), more=[group]))["findings"]
    assert ("finished its Workload grp" in finding["detail"], "new name" in finding["advice"]) == (True, True)


def test_an_event_cannot_send_control_characters_to_the_terminal(tmp_path):
    text = explain_text(changed(tmp_path, "dra-prepare", "is not registered", r"\u001b]0;title\u0007"), "ml/train")
    assert ("title" in text, "\x1b" in text, "\x07" in text) == (True, False, False)


def test_the_log_that_ray_puts_in_its_message_is_not_passed_on(tmp_path):
    path = changed(tmp_path, "rayjob-failed-still-running", "exit code 1", "exit code 1, last available logs: s3cr3t")
    assert "s3cr3t" not in str(audit(path)) + explain_text(path, "ml/train")


@pytest.mark.parametrize(
    ("at", "limit", "count"), [(CASES_AT, 139, 1), (CASES_AT, 140, 0), ("2026-12-01T13:00:00Z", 20, 0)]
)
def test_a_preemption_loop_is_over_the_limit_and_within_the_hour(at, limit, count):
    found = audit(case("preemption-loop"), at, {"audit": {"maxPreemptions": limit}})
    assert kinds(found).count("preemption-loop") == count


@pytest.mark.parametrize("word", ["job", "Jobs.batch"])
def test_with_a_namespace_a_kind_before_the_name_is_taken_as_kubectl_would(word):
    assert explain(case("dra-prepare"), f"{word}/train", flags=("-n", "ml"))["owner"] == "Job/train"


def test_a_job_of_another_kind_does_not_answer_to_that_name():
    with pytest.raises(OperationError, match="there is no Workload ml/train"):
        explain(case("dra-prepare"), "rayjob/train", flags=("-n", "ml"))


ABOUT_QUEUES = ("kueue-down", "queue-inactive", "queue-terminating", "quota-mismatch", "check-inactive")
DUMPS = sorted([*(DATA / "cases").glob("*.json"), DATA / "admitted.json", DATA / "waiting.json"])


def compare_with_explain(path, at, config):
    """Returns the kinds of finding that were compared."""
    found = [each for each in audit(path, at, config)["findings"] if each["kind"] not in ABOUT_QUEUES]
    for key in {each["object"] for each in found}:
        fields = ("kind", "object", "cluster_queue", "cause", "detail", "advice")
        given = [{name: each[name] for name in fields} for each in explain(path, key, at, config)["findings"]]
        assert sorted((each for each in given if each["kind"] not in ABOUT_QUEUES), key=str) == sorted(
            (each for each in found if each["object"] == key), key=str
        )
    return {each["kind"] for each in found}


def test_explain_gives_each_finding_that_the_audit_has_for_the_job(tmp_path):
    """Each dump is taken as it is, and then with random objects left out, at a random time and patience."""
    chance, compared = random.Random(0), set()
    for path in DUMPS:
        items = items_of(path)
        if not any(each["kind"] == "ClusterQueue" for each in items):
            continue
        latest = max(re.findall(r"20\d\d-\d\d-\d\dT[\d:]+", path.read_text()))
        compared |= compare_with_explain(path, format_time(parse_time(f"{latest}Z") + 1000), None)
        for _ in range(3 if len(items) < 30 else 0):
            kept = [each for each in items if each["kind"] == "ClusterQueue" or chance.random() < 0.85]
            at = format_time(parse_time(f"{latest}Z") + chance.choice([0, 600, 3000, 90_000]))
            config = {"audit": {"stuckAfter": chance.choice(["0s", "15m", "2h"])}}
            compared |= compare_with_explain(write_dump(tmp_path / "dump.json", kept), at, config)
    assert len(compared) >= 9
