"""Installs on the real API server, and runs the daemon as the installed Deployment says."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.deploy.chart import DEPLOY, NAME, documents, install, only, quietly, template_args, uninstall
from tests.deploy.pod import Pod
from tests.lab import crds
from tests.lab.api import Api, ApiError, ref
from tests.lab.objects import cluster_queue, finished_job, job, local_queue, pod_group, pod_of, workload
from tests.lab.waiting import wait_for

OLD = 2 * 86400
EXTRAS = ["serviceMonitor", "prometheusRule", "dashboard", "networkPolicy", "podDisruptionBudget", "kueueMetricsReader"]
EVERYTHING = {name: {"enabled": True} for name in EXTRAS} | {
    "networkPolicy": {"enabled": True, "from": [{"podSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
    "replicaCount": 2,
    "image": {"repository": "registry.example/kueue-gc", "digest": f"sha256:{'0' * 64}"},
    "imagePullSecrets": [{"name": "pull"}],
    "slack": {"existingSecret": "slack"},
    "commonLabels": {"team": "1"},
    "podLabels": {"app.kubernetes.io/name": "would-break-the-selector"},
    "podAnnotations": {"note": "true"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"operator": "Exists"}],
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    ],
    "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
}


def wait_until_it_may(lab, home, verb, expected=True, namespace=None):
    attributes = {"verb": verb, "group": "kueue.x-k8s.io", "resource": "workloads", "namespace": namespace}
    spec = {"user": f"system:serviceaccount:{home}:{NAME}", "resourceAttributes": attributes}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    wait_for(lambda: lab.api.create(review)["status"]["allowed"] is expected, f"the right to {verb} to be {expected}")


def status_for(lab, pod, method, path, body=None):
    api = Api(lab.url, lab.ca_file, pod.token)
    try:
        api.request(method, path, body, "application/merge-patch+json" if method == "PATCH" else "application/json")
    except ApiError as error:
        return error.status
    finally:
        api.close()
    return 200


def refused(lab, home, since):
    """The resources that the API server refused the ServiceAccount."""
    return {each.resource for each in lab.audit.requests(since, user=f"system:serviceaccount:{home}:{NAME}", code=403)}


@pytest.fixture
def operator_crds(lab):
    installed = [crds.stand_in("monitoring.coreos.com", kind, ["v1"]) for kind in ("ServiceMonitor", "PrometheusRule")]
    crds.install(lab.api, installed)
    yield
    for crd in installed:
        lab.api.delete(*ref(crd))


@pytest.fixture
def garbage(lab, namespace):
    """Three Workloads that are due, by three paths through the permissions, and gives the name of one that is not."""
    running = job(namespace, "running", "running")
    orphan = workload(job(namespace, "gone", "running"), created=OLD)
    lab.load(finished_job(namespace, "old", ago=OLD), pod_group(namespace, "group", finished=OLD), orphan)
    lab.load(running, kept := workload(running), pod_of(running))
    return kept["metadata"]["name"]


def test_every_render_is_the_same():
    assert len({quietly("helm", *template_args(), stdin=json.dumps(EVERYTHING)) for _ in range(3)}) == 1


def test_helm_installs_arms_disarms_and_uninstalls_without_a_warning(lab, operator_crds, home):
    assert "dry run" in install(lab, home, EVERYTHING)
    objects = documents(quietly("helm", "get", "manifest", NAME, "--namespace", home, lab=lab))
    # Helm drops a misspelt field with a warning at most, and this makes an error of it.
    quietly("kubectl", "replace", "--dry-run=server", "--validate=strict", "-f", "-", lab=lab, stdin=as_list(objects))
    assert {"PrometheusRule", "NetworkPolicy", "PodDisruptionBudget"} <= {each["kind"] for each in objects}
    assert only(objects, "ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"]
    assert "kueue-metrics-reader" in [each["roleRef"]["name"] for each in objects if "roleRef" in each]
    wait_until_it_may(lab, home, "list")
    wait_until_it_may(lab, home, "delete", False)

    for armed in (True, False):
        assert ("is armed" in install(lab, home, EVERYTHING | {"config": {"dryRun": not armed}})) is armed
        wait_until_it_may(lab, home, "delete", armed)

    uninstall(lab, home)
    assert not [ref(each) for each in objects if lab.api.find(*ref(each))]


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def test_the_manifests_apply_without_a_warning_and_the_dry_run_revokes_the_live_one(lab):
    dry_run, live = DEPLOY / "manifests" / "dry-run.yaml", DEPLOY / "manifests" / "live.yaml"
    try:
        for path in (dry_run, live, dry_run):
            quietly("kubectl", "apply", "--warnings-as-errors", "-f", path, lab=lab)
            wait_until_it_may(lab, NAME, "list")
            wait_until_it_may(lab, NAME, "delete", path is live)
            config = lab.api.get("ConfigMap", NAME, NAME)["data"]["config.yaml"]
            assert documents(config)[0]["dryRun"] is (path is dry_run)
        assert lab.api.find("ServiceAccount", NAME, NAME)
    finally:
        quietly("kubectl", "delete", "--wait=false", "--ignore-not-found", "-f", dry_run, lab=lab)
        lab.purge(NAME)


def test_with_its_own_token_it_reports_in_a_dry_run_then_collects_and_audits(lab, home, namespace, garbage, tmp_path):
    queue = cluster_queue(home)
    lab.api.apply(queue)
    lab.api.apply(local_queue(namespace, cluster_queue=home))
    mark = lab.audit.mark()
    try:
        install(lab, home)
        wait_until_it_may(lab, home, "list")
        pod = Pod(lab, home, tmp_path)
        assert pod.exec("report", "-o", "json").json["summary"]["delete"] == 3

        install(lab, home, {"config": {"dryRun": False}})
        wait_until_it_may(lab, home, "delete")
        pod = Pod(lab, home, tmp_path)
        with pod.daemon() as daemon:
            assert daemon.wait_for_log("sweep_finished")["outcomes"]["deleted"] == 3
            daemon.wait_for(lambda: daemon.metric("audit_threshold", cluster_queue=home), "the audit")
            assert lab.api.get("Lease", home, NAME)["spec"]["holderIdentity"]
            for probe in ("livenessProbe", "readinessProbe"):
                assert daemon.get(pod.container[probe]["httpGet"]["path"])[0] == 200
        assert not refused(lab, home, mark)
        doctor = pod.exec("doctor")
        assert doctor.status == 0, doctor.stdout + doctor.stderr
    finally:
        lab.api.delete(*ref(queue))
    assert lab.api.names("Workload", namespace) == {garbage}
    assert lab.api.names("Job", namespace) == {"old", "running"}

    forbidden = [("GET", lab.api.path("Secret", home)), ("PUT", lab.api.path("Lease", home, "another"))]
    forbidden += [("POST", lab.api.path(kind, namespace)) for kind in ("Job", "Pod", "Workload")]
    for kind, name in (("Job", "old"), ("Pod", "group-0"), ("LocalQueue", "main")):
        forbidden += [(method, lab.api.path(kind, namespace, name)) for method in ("DELETE", "PATCH", "PUT")]
    forbidden.append(("DELETE", lab.api.path("Workload", namespace)))
    assert {each: status_for(lab, pod, *each) for each in forbidden} == dict.fromkeys(forbidden, 403)
    assert status_for(lab, pod, "GET", lab.api.path("Job", namespace, "old")) == 200


def test_doctor_in_the_pod_reads_kueues_config_map_and_no_other(lab, home, namespace, tmp_path):
    data = {"controller_manager_config.yaml": "objectRetentionPolicies: {workloads: {afterFinished: 1h}}"}
    for name in ("kueue-manager-config", "another"):
        metadata = {"namespace": namespace, "name": name}
        lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    install(lab, home, {"config": {"audit": {"kueueNamespace": namespace}}})
    wait_until_it_may(lab, home, "list")
    pod = Pod(lab, home, tmp_path)

    assert "objectRetentionPolicies is on" in pod.exec("doctor", "-o", "json").stdout
    for name in ("another", None):
        assert status_for(lab, pod, "GET", lab.api.path("ConfigMap", namespace, name)) == 403


def test_it_collects_on_namespaced_roles_alone(lab, home, namespace, garbage, tmp_path):
    config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "audit": {"enabled": False}}
    install(lab, home, {"config": config})
    wait_until_it_may(lab, home, "delete", namespace=namespace)
    pod, mark = Pod(lab, home, tmp_path), lab.audit.mark()

    with pod.daemon() as daemon:
        assert daemon.wait_for_log("sweep_finished")["result"] == "success"

    assert lab.api.names("Workload", namespace) == {garbage}
    assert refused(lab, home, mark) <= {"customresourcedefinitions"}  # which it can do without
    for elsewhere in (None, home):
        assert status_for(lab, pod, "GET", lab.api.path("Workload", elsewhere)) == 403
    doctor = pod.exec("doctor")
    assert doctor.status == 0, doctor.stdout + doctor.stderr


def test_the_slack_url_reaches_the_daemon_from_a_secret_that_it_cannot_read(lab, home, tmp_path):
    posts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": home, "name": "chat"}}
        lab.api.create(secret | {"stringData": {"url": f"http://127.0.0.1:{server.server_port}/hush\n"}})
        queue = lab.api.apply(cluster_queue(home))
        stack.callback(lab.api.delete, *ref(queue))
        lab.api.patch_status(*ref(queue), {"pendingWorkloads": 70})

        install(lab, home, {"slack": {"existingSecret": "chat", "key": "url"}})
        wait_until_it_may(lab, home, "list")
        pod = Pod(lab, home, tmp_path)
        with pod.daemon() as daemon:
            daemon.wait_for(lambda: posts, "a post")

    assert posts[0][0] == "/hush"
    assert home in posts[0][1]
    assert status_for(lab, pod, "GET", lab.api.path("Secret", home, "chat")) == 403
