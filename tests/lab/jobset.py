"""The real JobSet operator, with its webhooks, as a plain process beside a Lab."""

import base64
import json
from contextlib import contextmanager

import urllib3
import yaml

from tests.lab import crds
from tests.lab.certificates import write_certificates
from tests.lab.process import Server, free_port
from tests.lab.tools import operator_release


@contextmanager
def jobset_operator(lab):
    """Enter it before Kueue starts, since Kueue looks for the JobSet API then."""
    release, folder = operator_release("jobset"), lab.folder / "jobset"
    webhook_port, health = free_port(), f"127.0.0.1:{free_port()}"
    write_certificates(folder, "jobset-ca")
    crds.install(lab.api, [yaml.safe_load(path.read_text()) for path in (release / "crds").iterdir()])
    authority = base64.b64encode((folder / "ca.crt").read_bytes()).decode()
    for configuration in yaml.safe_load_all((release / "webhooks.yaml").read_text()):
        configuration["metadata"]["name"] = f"jobset-{configuration['metadata']['name']}"
        for webhook in configuration["webhooks"]:
            url = f"https://127.0.0.1:{webhook_port}{webhook['clientConfig']['service']['path']}"
            webhook["clientConfig"] = {"url": url, "caBundle": authority}
        lab.api.apply(configuration)
    config = {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": health},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(folder)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    (folder / "config.json").write_text(json.dumps(config))

    def ready():
        try:
            return urllib3.request("GET", f"http://{health}/readyz", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    server = Server([release / "jobset", "--config=config.json", f"--kubeconfig={lab.admin_kubeconfig}"], folder)
    try:
        server.wait_until(ready)
        yield
    finally:
        server.stop()
