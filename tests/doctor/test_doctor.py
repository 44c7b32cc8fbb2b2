"""`kueue-gc doctor` against a real API server, with real RBAC."""

import json

import pytest

from tests.lab import queues
from tests.lab.api import ref
from tests.lab.control_plane import Lab, allow
from tests.lab.crds import install_stand_in
from tests.lab.objects import custom, finished_job, workload
from tests.lab.product import run
from tests.lab.web import WebServer


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.load(queues.cluster_queue("general"))
        yield lab


def doctor(kubeconfig, config=None, *flags):
    return run("doctor", "-o", "json", *flags, config=config or {}, kubeconfig=kubeconfig)


def graded(result, status, check=None):
    return [each for each in result.json["checks"] if each["status"] == status and check in (None, each["check"])]


def details(result, status, check=None):
    return "\n".join(each["detail"] for each in graded(result, status, check))


def rules_from_fixes(result):
    missing = graded(result, "problem", "permissions")
    return [json.loads(each["fix"][each["fix"].index("{") :]) for each in missing]


def test_a_sound_setup_passes_and_only_doctor_sends_access_reviews(lab, namespace):
    lab.load(finished_job(namespace, "train"))
    config = {"dryRun": False, "retention": {"rules": [{"name": "jobs", "match": {"ownerKinds": ["Job"]}}]}}
    mark = lab.audit.mark()
    result = run("doctor", config=config, kubeconfig=lab.kubeconfig)
    assert (result.status, result.stderr) == (0, "")
    for line in ("kueue.x-k8s.io/v1beta2", "may delete workloads", "rule jobs applies to 1", "0 problem(s)"):
        assert line in result.stdout
    assert {each.resource for each in lab.audit.requests(since=mark) if each.is_write} == {"selfsubjectaccessreviews"}

    mark = lab.audit.mark()
    assert run("run", "--once", kubeconfig=lab.kubeconfig).status == 0
    assert not [each for each in lab.audit.requests(since=mark) if each.is_write]


def test_the_fixes_for_missing_permissions_are_enough_to_collect_and_audit(lab, namespace):
    lab.load(finished_job(namespace, "train", 2 * 86400))
    config = {"dryRun": False, "leaderElection": {"enabled": True, "namespace": namespace}}
    result = doctor(lab.user([]).kubeconfig, config)
    assert result.status == 3
    assert {"owner-kinds", "kueue-retention", "provisioning-api"} <= {
        each["check"] for each in graded(result, "skipped")
    }
    assert {each["check"] for each in graded(result, "problem")} == {"permissions"}

    user = lab.user(rules_from_fixes(result))
    fixed = user.kubeconfig
    assert doctor(fixed, config).status == 0
    lab.grant(user, rules_from_fixes(doctor(fixed, config, "--once")))  # Only a single sweep looks for daemons.
    assert run("run", "--once", "-o", "json", config=config, kubeconfig=fixed).status == 0
    assert not lab.api.list("Workload", namespace)
    assert run("audit", kubeconfig=fixed).status == 0


def test_it_warns_of_each_served_kind_in_which_the_audit_cannot_look_for_jobs_without_a_workload(lab, namespace):
    lab.load(finished_job(namespace, "train"))
    user = lab.user([allow("get list watch", "workloads jobs pods")])
    warnings = details(doctor(user.kubeconfig), "warning", "permissions").splitlines()
    (warning,) = [each for each in warnings if "no-workload" in each]
    assert "statefulsets" in warning


def test_it_asks_only_for_what_this_config_needs(lab, namespace):
    lab.load(finished_job(namespace, "train"))
    reader = lab.user([allow("get list", "workloads jobs pods"), allow("get", "namespaces")], namespace).kubeconfig
    config = {"scope": {"namespaces": [namespace]}, "audit": {"enabled": False}}
    assert doctor(reader, config, "--once").status == 0

    result = doctor(reader, config, "--no-dry-run", "--standalone")
    assert sorted((*rule["resources"], *rule["verbs"]) for rule in rules_from_fixes(result)) == [
        ("jobs", "watch"),
        ("pods", "watch"),
        ("workloads", "delete"),
        ("workloads", "patch"),
        ("workloads", "watch"),
    ]
    assert all(f"a Role in {namespace}" in each["fix"] for each in graded(result, "problem"))


def test_it_finds_owner_kinds_rules_and_names_that_do_not_fit_the_cluster(lab, namespace):
    install_stand_in(lab.api, "example.com", "Simulation")
    simulation = custom("example.com/v1", "Simulation", namespace, "wind")
    uninstalled = custom("ray.io/v1", "RayJob", namespace, "tune")
    lab.load(simulation, workload(simulation), workload(uninstalled), finished_job(namespace, "train"))
    rules = [
        {"name": "jobs", "match": {"ownerKinds": ["Job"]}},
        {"name": "shadowed", "match": {"ownerKinds": ["Job"], "clusterQueues": ["general"]}},
        {"name": "typo", "match": {"localQueues": ["mian"]}},
    ]
    audit = {"clusterQueues": ["general", "gpu"], "overrides": [{"clusterQueues": ["tpu-*"]}]}
    config = {"retention": {"rules": rules}, "audit": audit, "scope": {"excludeNamespaces": ["prdo"]}}
    result = doctor(lab.kubeconfig, config)
    assert result.status == 3
    expected = [
        "Simulation.example.com, which has no rule",
        "RayJob.ray.io, which cannot be read",
        "rule shadowed applies to none",
        "rule typo applies to none",
        "prdo in scope.excludeNamespaces",
        "gpu in audit.clusterQueues",
        "tpu-* in audit.overrides",
        "mian in rule typo",
    ]
    problems = graded(result, "problem")
    assert len(problems) == len(expected)
    assert all(words in each["detail"] and each["fix"] for words, each in zip(expected, problems, strict=True))


@pytest.mark.parametrize(("after", "status"), [("0s", "warning"), ("null", "ok")])
def test_it_warns_while_kueues_own_retention_is_on(lab, namespace, after, status):
    text = f"kind: Configuration\nobjectRetentionPolicies:\n  workloads:\n    afterFinished: {after}\n"
    metadata = {"namespace": namespace, "name": "kueue-manager-config"}
    data = {"controller_manager_config.yaml": text}
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    result = doctor(lab.kubeconfig, {"audit": {"kueueNamespace": namespace}})
    assert result.status == 0
    assert "objectRetentionPolicies" in details(result, status, "kueue-retention")


def test_it_checks_kueue_its_metrics_the_provisioning_api_and_the_webhook_file(lab, namespace, tmp_path):
    check, lease = queues.admission_check("prov", queues.PROVISIONING, None), queues.kueue_lease(renewed=600)
    lease["metadata"]["namespace"] = namespace
    lab.load(check, lease)
    (tmp_path / "url").write_text("s3cr3t")
    with WebServer() as metrics:
        metrics.answer(401)
        audit = {"metricsUrl": metrics.url, "kueueNamespace": namespace}
        result = doctor(lab.kubeconfig, {"audit": audit, "slack": {"webhookUrlFile": str(tmp_path / "url")}})
    lab.api.delete(*ref(check))
    found = [each["check"] for each in graded(result, "problem")]
    assert (result.status, found) == (3, ["kueue-running", "provisioning-api", "kueue-metrics", "slack"])
    assert "s3cr3t" not in result.stdout + result.stderr


def test_without_a_connection_or_kueue_the_rest_is_skipped(lab, proxy):
    result = doctor(lab.write_kubeconfig(token="expired"))
    assert (result.status, graded(result, "ok")) == (1, [])
    assert "401" in details(result, "problem", "connection")

    proxy.on("GET", "^/apis$", times=None).answer(200, {"groups": []})
    result = doctor(proxy.kubeconfig)
    assert result.status == 3
    assert "install Kueue" in details(result, "problem", "kueue-api")
    assert graded(result, "skipped", "permissions")
