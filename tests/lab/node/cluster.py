"""Starts the control plane, Kueue and the node in one private network, and does what a cluster's users would."""

import json
import os
import secrets
from contextlib import ExitStack, contextmanager

import yaml

from tests.lab.api import condition
from tests.lab.certificates import write_certificates
from tests.lab.kueue import kueue_lab
from tests.lab.node import images
from tests.lab.node.sandbox import ADDRESS, NAME, Sandbox
from tests.lab.process import Server, in_network_of, unwind_on_sigterm
from tests.lab.tools import kueue_release, kueue_roles, tool
from tests.lab.waiting import wait_for

GPUS = 64
_PROXY_USER = "front-proxy"


@contextmanager
def node_lab(kueue_config=None, restricted=False):
    """Gives a Node. Inside the block, this thread and all that it starts see only the node's network.

    With `restricted`, every namespace enforces the restricted Pod Security Standard.
    """
    images.require("buildah", "apt-get", "ip", "nsenter", "setpriv", "unshare")
    # Nothing can be downloaded from inside that network.
    for name in ("etcd", "kubelet", "kubectl", "helm", "helm@4", "postgres"):
        tool(name)
    kueue_release()
    kueue_roles()
    images.build_busybox()
    unwind_on_sigterm()
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(pause_image=images.BUSYBOX))
        stack.enter_context(in_network_of(sandbox.pid))
        flags = ["--kubelet-preferred-address-types=InternalIP", *_aggregation_flags(sandbox.folder / "front-proxy")]
        if restricted:
            flags.append(f"--admission-control-config-file={_write_restriction(sandbox.folder)}")
        options = {"controllers": ["*"], "node_address": ADDRESS, "apiserver_flags": flags}
        kueue = stack.enter_context(kueue_lab(kueue_config, **options))
        lab = kueue.lab
        for path in kueue_roles().glob("*.yaml"):
            role = yaml.safe_load(path.read_text())
            role["metadata"]["name"] = f"kueue-{role['metadata']['name']}"
            lab.api.apply(role)
        scheduling = f"--kubeconfig={lab.admin_kubeconfig}", "--secure-port=0", "--leader-elect=false"
        stack.callback(Server([tool("kube-scheduler"), *scheduling], lab.folder).stop)
        sandbox.start_kubelet(lab)
        sandbox.server.wait_until(lambda: condition(lab.api.find("Node", None, NAME), "Ready"))
        lab.api.patch_status("Node", None, NAME, {"capacity": {"nvidia.com/gpu": str(GPUS)}})
        wait_for(lambda: _takes_pods(lab.api.get("Node", None, NAME)), "the node to take pods", 180)
        yield Node(kueue, sandbox)


def _aggregation_flags(folder):
    write_certificates(folder, "front-proxy-ca", _PROXY_USER)
    return [
        f"--requestheader-client-ca-file={folder / 'ca.crt'}",
        f"--requestheader-allowed-names={_PROXY_USER}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={folder / 'tls.crt'}",
        f"--proxy-client-key-file={folder / 'tls.key'}",
        # There is no kube-proxy, so the API server goes straight to a Service's endpoints.
        "--enable-aggregator-routing=true",
    ]


def _write_restriction(folder):
    security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "restricted"},
    }
    plugins = [{"name": "PodSecurity", "configuration": security}]
    path = folder / "admission.json"
    path.write_text(
        json.dumps({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins})
    )
    return path


def _takes_pods(node):
    return not node["spec"].get("taints") and "nvidia.com/gpu" in node["status"]["allocatable"]


def pod_spec(script, requests=None, **container):
    """A pod that runs a shell script in Busybox, under the restricted standard. More keywords go into its container."""
    requests = requests or {"cpu": "10m"}
    container = {
        "name": "main",
        "image": images.BUSYBOX,
        "command": ["sh", "-c", script],
        "resources": {"requests": requests, "limits": {name: n for name, n in requests.items() if "/" in name}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        **container,
    }
    return {
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    }


class Node:
    """The node has the machine's CPUs and memory, and GPUS make-believe GPUs."""

    def __init__(self, kueue, sandbox):
        self.kueue, self.lab, self.api = kueue, kueue.lab, kueue.api
        self._sandbox = sandbox

    def submit_job(self, namespace, name, script="true", *, requests=None, container=None, pod=None, **job):
        """Creates a Job that really runs. `container` and `pod` add to those specs, and the rest is as for Kueue's."""
        template = {"spec": pod_spec(script, requests, **(container or {})) | (pod or {})}
        return self.kueue.submit_job(namespace, name, template=template, **job)

    def build_image(self, checkout, name):
        """Builds a checkout's Dockerfile, and puts the image on the node."""
        # The build downloads packages, so it runs in the network of whatever started the tests.
        with in_network_of(os.getppid()):
            images.build_product(checkout, name)
        self._sandbox.load_image(name)

    def add_volume(self):
        """Adds a PersistentVolume for the next claim that names no class, and gives its folder."""
        folder = self._sandbox.new_folder()
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NAME]}
        spec = {
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        metadata = {"name": f"volume-{secrets.token_hex(4)}"}
        self.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
        return folder
