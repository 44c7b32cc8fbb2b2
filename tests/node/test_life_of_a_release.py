"""Follows docs/deploy.md from the install to the uninstall, with Helm 4. Each test goes on from the one before it."""

import base64
import csv
import json
import re
import shlex
import time

import pytest

from tests.deploy.chart import NAME, ROOT
from tests.deploy.manual import PATIENCE, Admin, blocks, documented_image
from tests.lab import product
from tests.lab.api import condition, ref
from tests.lab.certificates import write_certificates
from tests.lab.kueue import merge
from tests.lab.node.sandbox import ADDRESS
from tests.lab.waiting import wait_for
from tests.node.teams import GPU, Team

RESTRICTED = True
HOME = "batch-ops"  # The page must be true in any namespace.
KUEUE_METRICS = f"{ADDRESS}:8443"
KUEUE_CONFIG = {"metrics": {"bindAddress": KUEUE_METRICS}}
API_SERVICE = "APIService", None, "v1.history.kueue-gc"
TENANTS = "Let tenants read history"
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def admin(node, tmp_path_factory):
    node.build_image(ROOT, documented_image())
    node.add_volume()
    return Admin(node.lab, tmp_path_factory.mktemp("admin"), "helm@4", HOME)


@pytest.fixture(scope="module")
def vision(node):
    return Team(node, "vision")


@pytest.fixture(scope="module")
def jobs(vision):
    """These exist before the install: one that succeeded, one that failed and one that runs to the end of the tests."""
    running = vision.submit("endless", "sleep infinity")
    return {"train": vision.run_job("train"), "broken": vision.run_job("broken", "exit 1"), "endless": running}


def change_config(admin, **config):
    admin.values |= {"config": admin.values["config"] | config}
    return admin.follow("Change the config")


def endings(document):
    return {each["owner"].removeprefix("Job/"): (each["outcome"], each["removed_by"]) for each in document["workloads"]}


def is_available(node):
    return bool(condition(node.api.get(*API_SERVICE), "Available"))


def delete_a_namespace(node):
    namespace = node.lab.namespace()
    node.api.delete("Namespace", None, namespace)
    return lambda: not node.api.find("Namespace", None, namespace)


def test_the_install_passes_doctor_and_records_without_deleting(admin, vision, jobs):
    admin.values |= {"restartOnConfigChange": False}
    admin.values |= {
        "config": admin.values["config"] | {"schedule": "2s", "retention": {"afterFinished": "1s", "afterFailed": "1d"}}
    }

    said = admin.follow("Install")

    assert "This is a dry run" in said
    assert "1 of 3 Workloads would be deleted" in said
    admin.wait_for_log("sweep_finished")
    recorded = {"train": ("succeeded", None), "broken": ("failed", None), "endless": ("running", None)}
    wait_for(lambda: endings(admin.in_pod("history")) == recorded, "the records", PATIENCE)
    assert all(map(vision.has_workload, jobs.values()))


def test_arming_collects_what_is_due_and_touches_no_job_or_pod(node, admin, vision, jobs):
    before = node.api.list("Job", vision.name), node.api.list("Pod", vision.name)

    admin.follow("Install", block=1)
    assert "is armed" in admin.apply("Arm it")

    vision.wait_until_collected(jobs["train"])
    wait_for(lambda: endings(admin.in_pod("history"))["train"] == ("succeeded", "kueue-gc"), "the record", PATIENCE)
    assert [name for name, job in jobs.items() if vision.has_workload(job)] == ["broken", "endless"]
    assert (node.api.list("Job", vision.name), node.api.list("Pod", vision.name)) == before
    (row,) = admin.in_pod("usage --by label:team")["rows"]
    assert row["hours"][GPU] > 0
    assert "vision" in json.dumps(row)
    admin.follow("Arm it")
    admin.run(blocks("Bill by team")[0].replace("2026-03", time.strftime("%Y-%m", time.gmtime())))
    (bill,) = csv.DictReader((admin.folder / "bill.csv").read_text().splitlines())
    assert (bill["label:team"], float(bill[f"hours:{GPU}"]) > 0) == ("vision", True)


def test_a_changed_policy_is_reloaded_by_the_same_process(admin, vision, jobs):
    (before,) = admin.pods()

    change_config(admin, retention={"afterFinished": "1s", "afterFailed": "1s"})

    vision.wait_until_collected(jobs["broken"])
    (after,) = admin.pods()
    assert after["status"]["containerStatuses"] == before["status"]["containerStatuses"]


def test_a_pause_outlasts_the_pod_and_resume_ends_it(admin, vision):
    admin.follow("Pause it")
    job = vision.run_job("during-the-pause")
    admin.run(
        f"kubectl -n {HOME} delete pods --all; kubectl -n {HOME} wait --for=condition=Ready pods --all --timeout=4m"
    )
    wait_for(lambda: admin.in_pod("report")["summary"]["delete"] == 1, "the Workload to be due", PATIENCE)
    admin.wait_for_log('"paused"')
    assert vision.has_workload(job)

    admin.follow("Pause it", 1)

    vision.wait_until_collected(job)


def test_the_documented_binding_lets_a_group_work_the_brakes(admin):
    may_pause = f"kubectl auth can-i update lease/{NAME} -n {HOME} --as somebody --as-group YOUR-GROUP"
    assert admin.attempt(may_pause).stdout == "no\n"

    admin.follow("Permissions")

    wait_for(lambda: admin.attempt(may_pause).stdout == "yes\n", "the binding to take effect")


def test_real_kueue_is_scraped_with_a_token_that_may_do_nothing_else(node, admin):
    admin.run("kubectl create clusterrole kueue-metrics-reader --verb get --non-resource-url /metrics")
    admin.add_values("Scrape Kueue's metrics")
    # The node has no DNS, so the address stands in for the name of Kueue's Service.
    admin.values = merge(admin.values, {"config": {"audit": {"metricsUrl": f"https://{KUEUE_METRICS}"}}})

    admin.follow("Change the config")

    wait_for(lambda: len(admin.run(f"{admin.kubectl} get pods -o name").split()) == 1, "one pod", PATIENCE)
    audit = admin.attempt(f"{admin.exec} kueue-gc audit -o json").json
    assert [queue["admitted_workloads_total"] for queue in audit["queues"]] == [4], audit
    token = admin.run(f"{admin.exec} cat /var/run/kueue-gc/kueue-metrics/token")
    kubeconfig = node.lab.write_kubeconfig(token=token)
    for what in ("delete workloads -n vision", "list pods -n vision"):
        assert admin.attempt(f"kubectl auth can-i {what}", kubeconfig).stdout == "no\n"
    may_scrape = f"kubectl auth can-i get /metrics --as system:serviceaccount:{HOME}:{NAME}"
    assert admin.attempt(may_scrape).stdout == "no\n"


def test_a_kubeconfig_with_embedded_certificates_works_in_the_pod(node, admin):
    config = json.loads(node.lab.kubeconfig.read_text())
    embedded = base64.b64encode(node.lab.ca_file.read_bytes()).decode()
    config["clusters"][0]["cluster"] = {"server": node.lab.url, "certificate-authority-data": embedded}
    certificate, key = (
        base64.b64encode(path.read_bytes()).decode() for path in (node.lab.cert_file, node.lab.key_file)
    )
    config["users"][0]["user"] |= {"client-certificate-data": certificate, "client-key-data": key}
    path, mark = "/var/lib/kueue-gc/kubeconfig", node.lab.audit.mark()
    admin.run(f"echo {shlex.quote(json.dumps(config))} | kubectl -n {HOME} exec -i deploy/{NAME} -- tee {path}")

    assert admin.in_pod(f"report --kubeconfig {path}")["summary"]["keep"] == 1

    assert "workloads" in {each.resource for each in node.lab.audit.requests(mark, user="kueue-gc")}


def test_a_backup_has_every_record_and_leaves_nothing_on_the_volume(admin):
    admin.follow("Back up")

    config = {"clusterName": "prod", "history": {"url": str(admin.folder / "backup.db")}}
    copied = endings(product.run("history", "-o", "json", config=config).json)
    assert copied == endings(admin.in_pod("history"))
    assert copied.keys() == {"train", "broken", "endless", "during-the-pause"}
    assert "backup" not in admin.run(f"kubectl -n {HOME} exec deploy/{NAME} -- ls /var/lib/kueue-gc")


def test_a_researcher_reads_their_own_history_with_kubectl_and_no_other(node, admin, vision):
    speech = Team(node, "speech")
    speech.run_job("transcribe")
    researcher = vision.researcher()

    admin.apply(TENANTS)
    admin.follow(TENANTS)

    said = admin.run(blocks(TENANTS)[1], researcher)
    assert all(word in said for word in ("train", "broken", "succeeded", "failed"))
    assert "transcribe" not in said
    record = json.loads(admin.run("kubectl get wlr train -n vision -o json", researcher))["record"]
    assert (record["outcome"], record["removed_by"], record["labels"]) == ("succeeded", "kueue-gc", {"team": "vision"})
    for elsewhere in ("-n speech", "--all-namespaces"):
        assert "Forbidden" in admin.attempt(f"kubectl get workloadrecords {elsewhere}", researcher).stderr
    wait_for(lambda: "transcribe" in admin.run("kubectl get workloadrecords -n speech"), "the other team's record")
    admin.run(f"kubectl -n {HOME} exec deploy/{NAME} -- kueue-gc doctor")


def test_the_api_server_verifies_a_certificate_from_a_secret(node, admin, vision):
    write_certificates(admin.folder, "company-ca", f"{NAME}-history.{HOME}.svc")

    admin.follow("Verify its certificate")
    admin.add_values("Verify its certificate")
    admin.values = merge(admin.values, {"historyApi": {"caBundle": (admin.folder / "ca.crt").read_text()}})
    admin.follow("Change the config")

    assert not node.api.get(*API_SERVICE)["spec"].get("insecureSkipTLSVerify")
    researcher = vision.researcher()
    wait_for(lambda: "train" in admin.attempt("kubectl get wlr -n vision", researcher).stdout, "an answer", PATIENCE)


def break_the_collector(admin, values):
    """Sets values that replace the pod, and waits until the new collector crashes in a loop."""
    (old,) = admin.pods()
    admin.run(f"helm upgrade {NAME} deploy/helm/{NAME} -n {HOME} -f my-values.yaml --set {values}")
    admin.run(f"kubectl -n {HOME} wait --for=delete pod/{old['metadata']['name']} --timeout=4m")

    def loops(pod):
        statuses = {each["name"]: each for each in pod["status"].get("containerStatuses", ())}
        return statuses and statuses[NAME]["restartCount"] >= 2 and statuses["history-api"]["ready"]

    (pod,) = wait_for(lambda: list(filter(loops, admin.pods())), "the collector to crash in a loop", PATIENCE)
    assert not condition(pod, "Ready")


def test_a_collector_that_crashes_in_a_loop_does_not_take_the_api_down(node, admin, vision):
    # Only the collector listens on the metrics port, and its user may not bind this one.
    break_the_collector(admin, "config.metrics.address=:80")

    wait_for(lambda: is_available(node), "the API", PATIENCE)
    assert "train" in admin.run("kubectl get workloadrecords -n vision", vision.researcher())
    wait_for(delete_a_namespace(node), "a namespace to be deleted", PATIENCE)


def test_a_refused_config_does_not_take_the_api_down(node, admin, vision):
    break_the_collector(admin, "config.timeZone=Europe/Pariss")

    wait_for(lambda: is_available(node), "the API", PATIENCE)
    assert "ServiceUnavailable" in admin.attempt("kubectl get workloadrecords -n vision", vision.researcher()).stderr
    wait_for(delete_a_namespace(node), "a namespace to be deleted", PATIENCE)


def test_with_no_pod_the_alerts_series_rises_and_the_runbooks_command_frees_a_stalled_namespace(node, admin):
    admin.run(f"kubectl -n {HOME} scale deploy/{NAME} --replicas=0")
    (series,) = re.findall(r"aggregator_\w+{.*?}", (ROOT / "deploy/monitoring/alerts.yaml").read_text())
    wait_for(lambda: not is_available(node), "the API to go down", PATIENCE)
    assert f"{series} 1" in node.api.request("GET", "/metrics", accept="text/plain")
    is_gone = delete_a_namespace(node)
    stalled = "NamespaceDeletionDiscoveryFailure"
    wait_for(lambda: any(condition(each, stalled) for each in node.api.list("Namespace")), "the namespace to stall")

    admin.run(blocks("KueueGcHistoryApiDown", page="runbook.md")[0])

    wait_for(is_gone, "the namespace to be deleted", PATIENCE)
    assert f"{series} 1" not in node.api.request("GET", "/metrics", accept="text/plain")


def test_a_good_config_brings_it_all_back_and_disarming_takes_the_right_to_delete(node, admin):
    change_config(admin)
    wait_for(lambda: is_available(node), "the API", PATIENCE)
    may_delete = f"kubectl auth can-i delete workloads -n vision --as system:serviceaccount:{HOME}:{NAME}"
    assert admin.attempt(may_delete).stdout == "yes\n"

    assert "This is a dry run" in admin.apply("Disarm it")

    assert admin.attempt(may_delete).stdout == "no\n"


def test_uninstalling_leaves_nothing_behind_and_the_running_job_never_noticed(node, admin, jobs):
    admin.follow("Remove it")

    kinds = "apiservices,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts"
    kinds += ",configmaps,secrets,services,pods,pvc"
    left = f"kubectl get {kinds} --all-namespaces -l app.kubernetes.io/name={NAME} -o name"
    wait_for(lambda: not admin.run(left), "the release's objects to go", PATIENCE)
    node.api.delete("Namespace", None, HOME)
    wait_for(lambda: not node.api.find("Namespace", None, HOME), "its namespace to be deleted", PATIENCE)
    (pod,) = node.kueue.pods_of(jobs["endless"])
    assert (pod["status"]["phase"], pod["status"]["containerStatuses"][0]["restartCount"]) == ("Running", 0)
    assert node.api.get(*ref(jobs["endless"]))["status"].keys().isdisjoint({"failed", "succeeded"})
