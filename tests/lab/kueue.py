"""Real Kueue, with its webhooks, as a plain process beside a Lab.

    with kueue_lab() as kueue:
        namespace = kueue.tenant()
        job = kueue.submit_job(namespace, "train")
        kueue.wait_admitted(job)
        workload = kueue.finish_job(job)

The first half of the class runs Kueue; the second does what a user or a kubelet would.
"""

import base64
import json
import secrets
from contextlib import contextmanager

import yaml

from tests.lab import crds, objects, webhooks
from tests.lab.api import ApiError, condition, ref
from tests.lab.certificates import write_certificates
from tests.lab.control_plane import CONTROLLERS, Lab
from tests.lab.objects import KUEUE
from tests.lab.process import Server, free_port
from tests.lab.tools import kueue_release
from tests.lab.waiting import wait_for

NAMESPACE = "kueue-system"
LEASE = f"c1f6bfd2.{KUEUE}"
FRAMEWORKS = ["batch/job", "pod", "deployment", "statefulset"]
_CONVERTED = {"clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"}


@contextmanager
def kueue_lab(config=None, controllers=CONTROLLERS, **lab_options):
    """A Kueue on a Lab of its own, which is `kueue.lab`, with the controllers that run Jobs."""
    kueue_release()  # before anything is started, since it may take minutes or fail
    with Lab(kueue_versions=(), **lab_options) as lab, Kueue(lab, config) as kueue:
        if controllers:
            lab.start_controllers(controllers)
        yield kueue


class Kueue:
    """Needs a Lab(kueue_versions=()). `config` is merged into Kueue's Configuration, for example

    {"objectRetentionPolicies": {"workloads": {"afterFinished": "0s"}}, "clientConnection": {"qps": 50}}
    """

    def __init__(self, lab, config=None):
        self.lab, self.api = lab, lab.api
        self._config = config or {}
        self._folder = lab.folder / "kueue"
        self._webhook_port, self._health_port = free_port(), free_port()
        self._server = None
        self.log = self._folder / "kueue.log"

    def __enter__(self):
        self._install()
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        """None while it is stopped."""
        return self._server.pid if self._server and self._server.running else None

    def start(self, config=None, timeout=300):
        """Starts it unless it runs, and waits until it works. `config` is added for this run only."""
        if self.pid:
            return
        settings = merge(merge(self._defaults(), self._config), config or {})
        (self._folder / "config.json").write_text(json.dumps(settings))
        # The Lease of a killed Kueue would keep the new one waiting until it expired.
        if self.api.find("Lease", NAMESPACE, LEASE):
            self.api.delete("Lease", NAMESPACE, LEASE)
        self._server = Server(
            [kueue_release() / "kueue", "--config=config.json", f"--kubeconfig={self.lab.admin_kubeconfig}"],
            self._folder,
            {"NAMESPACE": NAMESPACE},
        )
        self._server.wait_until(lambda: webhooks.is_ready(f"127.0.0.1:{self._health_port}"), timeout)
        if settings["leaderElection"]["leaderElect"]:  # until then it puts off each event for 15 s
            self._server.wait_until(lambda: self.api.find("Lease", NAMESPACE, LEASE), timeout)
        self._server.wait_until(self._reconciles, timeout)

    def stop(self):
        """Stops it cleanly, so that it hands its Lease back. Its webhooks stay registered, and fail."""
        if self._server:
            self._server.stop(grace=30)

    def kill(self):
        """Stops it as a crash would, so that its Lease is left to expire."""
        if self._server:
            self._server.stop()

    def restart(self, config=None):
        self.stop()
        self.start(config)

    @contextmanager
    def stopped(self):
        """Kueue is down inside the block, and up again after it."""
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _defaults(self):
        concurrency = {"Job.batch": 5, "Pod": 5, f"Workload.{KUEUE}": 10, f"LocalQueue.{KUEUE}": 5}
        return {
            "apiVersion": f"config.{objects.KUEUE_API}",
            "kind": "Configuration",
            "health": {"healthProbeBindAddress": f"127.0.0.1:{self._health_port}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._webhook_port, "certDir": str(self._folder)},
            "leaderElection": {"leaderElect": True, "resourceName": LEASE, "resourceNamespace": NAMESPACE},
            # These two are as Kueue's own manifests have them, so that benchmarks are fair to it.
            "clientConnection": {"qps": 300, "burst": 500},
            "controller": {"groupKindConcurrency": concurrency | {f"ClusterQueue.{KUEUE}": 5}},
            "integrations": {"frameworks": FRAMEWORKS},
            "featureGates": {"VisibilityOnDemand": False, "ElasticJobsViaWorkloadSlices": True},
        }

    def _install(self):
        # With its own certificate management off, Kueue insists on files under /etc, even with
        # metrics off. So that stays on, and is handed certificates that it finds good enough to keep.
        write_certificates(self._folder, "kueue-ca", f"kueue-webhook-service.{NAMESPACE}.svc")
        files = {
            name: base64.b64encode((self._folder / name).read_bytes()).decode()
            for name in ("ca.crt", "ca.key", "tls.crt", "tls.key")
        }
        metadata = {"namespace": self.lab.namespace(NAMESPACE), "name": "kueue-webhook-server-cert"}
        self.api.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": files})

        definitions = [yaml.load(path.read_text(), webhooks.YAML) for path in (kueue_release() / "crds").iterdir()]
        for crd in definitions:
            if crd["spec"]["names"]["plural"] in _CONVERTED and len(crd["spec"]["versions"]) > 1:
                endpoint = webhooks.client_config(self._webhook_port, self._folder, "/convert")
                webhook = {"clientConfig": endpoint, "conversionReviewVersions": ["v1"]}
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        crds.install(self.api, definitions)

        system = {"key": "kubernetes.io/metadata.name", "operator": "NotIn"}
        system["values"] = ["kube-system", NAMESPACE]
        selectors = {"namespaceSelector": {"matchExpressions": [system]}}
        manifest = kueue_release() / "webhooks.yaml"
        webhooks.register(self.api, "kueue", manifest, self._webhook_port, self._folder, lambda _: selectors)

    def _reconciles(self):
        """Whether a flavor gets its finalizer from the webhook, and loses it to a controller."""
        try:
            flavor = self.api.create(objects.resource_flavor(f"lab-probe-{secrets.token_hex(4)}"))
        except ApiError:
            return False
        self.api.delete(*ref(flavor))
        return wait_for(lambda: not self.api.find(*ref(flavor)), "Kueue's controllers", 300)

    def tenant(self, quota=None, **spec):
        """A new Namespace's name. Its LocalQueue "main" feeds a new ClusterQueue of that same name."""
        namespace = self.lab.namespace()
        self.create_queues(namespace, "main", namespace, quota, **spec)
        return namespace

    def create_queues(self, namespace, local_queue, cluster_queue, quota=None, *, wait=True, **spec):
        """The flavor "default" and both queues. `quota` is like {"cpu": 2, "memory": "8Gi"}.

        More keywords go into the ClusterQueue's spec. Pass wait=False if it will not become active.
        """
        self.api.apply(objects.resource_flavor())
        self.api.apply(objects.cluster_queue(cluster_queue, quota, **spec))
        queue = self.api.apply(objects.local_queue(namespace, local_queue, cluster_queue))
        if wait:
            self.wait_condition(queue, "Active")

    def submit_job(
        self,
        namespace,
        name,
        *,
        queue="main",
        requests=objects.REQUESTS,
        labels=None,
        annotations=None,
        **spec,
    ):
        """Creates a Job and gives it as stored. More keywords, such as parallelism=, go into its spec."""
        labels = {f"{KUEUE}/queue-name": queue, **(labels or {})}
        metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations}
        spec = {"backoffLimit": 0, "template": {"spec": objects.pod_spec(requests)}, **spec}
        return self.api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    def submit_pod(self, namespace, name, *, queue="main", labels=None, annotations=None):
        labels = {f"{KUEUE}/queue-name": queue, **(labels or {})}
        metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": objects.pod_spec()}
        return self.api.create(pod)

    def submit_pod_group(self, namespace, name, count=2, *, queue="main", annotations=None):
        """Creates the pods NAME-0, NAME-1 and so on. The group's Workload is that of any of them."""
        labels = {f"{KUEUE}/pod-group-name": name}
        annotations = {f"{KUEUE}/pod-group-total-count": str(count), **(annotations or {})}
        return [
            self.submit_pod(namespace, f"{name}-{n}", queue=queue, labels=labels, annotations=annotations)
            for n in range(count)
        ]

    def submit_stateful_set(self, namespace, name, replicas=1, *, queue="main"):
        metadata = {"namespace": namespace, "name": name, "labels": {f"{KUEUE}/queue-name": queue}}
        template = {"metadata": {"labels": {"app": name}}, "spec": objects.pod_spec() | {"restartPolicy": "Always"}}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return self.api.create({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})

    def workloads_of(self, owner):
        """Those that name it now, by reference or by the job-uid label, oldest first."""
        uid, namespace = owner["metadata"]["uid"], owner["metadata"]["namespace"]
        if owner["kind"] == "Job":  # always labelled, so the server can do the searching
            found = self.api.list("Workload", namespace, labelSelector=f"{KUEUE}/job-uid={uid}")
        else:
            found = [w for w in self.api.list("Workload", namespace) if uid in _owner_uids(w)]
        return sorted(found, key=lambda workload: workload["metadata"]["creationTimestamp"])

    def workload_of(self, owner, having=None, timeout=60):
        """Waits for its newest Workload, or for the newest that has the condition `having`."""
        return wait_for(
            lambda: [w for w in self.workloads_of(owner) if not having or condition(w, having)],
            f"a Workload of {ref(owner)} {having or ''}",
            timeout,
        )[-1]

    def wait_admitted(self, owner, timeout=60):
        return self.workload_of(owner, "Admitted", timeout)

    def wait_condition(self, obj, type_, timeout=60):
        """Any object, read afresh, once this condition of it is True."""
        return wait_for(
            lambda: condition(fresh := self.api.get(*ref(obj)), type_) and fresh,
            f"{ref(obj)} to be {type_}",
            timeout,
        )

    def pods_of(self, owner):
        """The pods that a Job or a StatefulSet has now, or that a deleted Job left."""
        pods = self.api.list("Pod", owner["metadata"]["namespace"])
        return [pod for pod in pods if owner["metadata"]["uid"] in _owner_uids(pod)]

    def wait_pods(self, owner, count=1, timeout=60):
        """Its live pods, once there are at least this many."""

        def enough():
            pods = [p for p in self.pods_of(owner) if p["status"]["phase"] not in ("Succeeded", "Failed")]
            return pods if len(pods) >= count else None

        return wait_for(enough, f"{count} pod(s) of {ref(owner)}", timeout)

    def set_phase(self, pod, phase):
        """Reports "Running", "Succeeded" or "Failed", as a kubelet would."""
        ready = objects.status_condition("Ready", phase == "Running")
        return self.api.patch_status(*ref(pod), {"phase": phase, "conditions": [ready]})

    def finish_job(self, job, phase="Succeeded"):
        """Ends the Job's pods once it has them all, and gives its Workload once that is Finished."""
        for pod in self.wait_pods(job, job["spec"]["parallelism"]):
            self.set_phase(pod, phase)
        self.wait_condition(job, "Complete" if phase == "Succeeded" else "Failed")
        return wait_for(
            # Kueue takes its finalizer off a moment later, and only then leaves the Workload alone.
            lambda: [
                workload
                for workload in self.workloads_of(job)[-1:]
                if condition(workload, "Finished") and not workload["metadata"].get("finalizers")
            ],
            f"the Workload of {ref(job)} to finish",
        )[0]


def _owner_uids(obj):
    labels = obj["metadata"].get("labels", {})
    references = obj["metadata"].get("ownerReferences", [])
    return {labels.get(f"{KUEUE}/job-uid"), labels.get("controller-uid"), *(r["uid"] for r in references)}


def merge(base, extra):
    merged = dict(base)
    for key, value in extra.items():
        both_dicts = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_dicts else value
    return merged
