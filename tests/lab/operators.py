"""Real operators, each as a plain process beside a Lab.

    with Lab(kueue_versions=()) as lab, operator(lab, "jobset"), Kueue(lab, config) as kueue:
        ...

An operator has to start before Kueue does, since Kueue looks for its API only then.
"""

import json
from contextlib import ExitStack, contextmanager

import yaml

from tests.lab import crds, webhooks
from tests.lab.certificates import write_certificates
from tests.lab.process import Server, free_port
from tests.lab.tools import operator_release
from tests.lab.web import WebServer

_CONFIG_APIS = {"jobset": "config.jobset.x-k8s.io/v1alpha1", "lws": "config.lws.x-k8s.io/v1alpha1"}


class RayDashboard(WebServer):
    """Stands in for the dashboard of every Ray cluster. A job's status is its ID, such as SUCCEEDED."""

    def _answer_to(self, path):
        return 200, json.dumps({"status": path.rpartition("/")[2]}).encode(), {}


@contextmanager
def operator(lab, name):
    """Runs one of tools.OPERATORS inside the block."""
    release, folder = operator_release(name), lab.folder / name
    health, environment = f"127.0.0.1:{free_port()}", {}
    folder.mkdir()
    crds.install(lab.api, [yaml.load(path.read_text(), webhooks.YAML) for path in (release / "crds").iterdir()])
    flag = _configure_with_webhooks(lab, name, folder, health) if name in _CONFIG_APIS else f"--health={health}"
    with ExitStack() as stack:
        if name == "ray":
            # As its proxy, the stand-in gets each request for a dashboard, and no Service's name is looked up.
            environment["HTTP_PROXY"] = stack.enter_context(RayDashboard()).url
        server = Server([release / name, flag, f"--kubeconfig={lab.admin_kubeconfig}"], folder, environment)
        stack.callback(server.stop)
        server.wait_until(lambda: webhooks.is_ready(health))
        yield


def _configure_with_webhooks(lab, name, folder, health):
    """Registers the operator's webhooks, writes its config, and gives the flag that names that file."""
    port = free_port()
    write_certificates(folder, f"{name}-ca")
    # An operator's own manifests likewise keep its pod webhooks away from other pods.
    own_pods = {"matchExpressions": [{"key": "leaderworkerset.sigs.k8s.io/name", "operator": "Exists"}]}

    def selectors(webhook):
        return {"objectSelector": own_pods} if name == "lws" and webhook["name"].endswith("pod.kb.io") else {}

    webhooks.register(lab.api, name, operator_release(name) / "webhooks.yaml", port, folder, selectors)
    config = {
        "apiVersion": _CONFIG_APIS[name],
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": health},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(folder)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return "--config=config.json"
