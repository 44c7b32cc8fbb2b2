"""Does for an installed Deployment what a kubelet would, since only the node lab has one."""

import base64
from pathlib import Path

from tests.deploy.chart import NAME
from tests.lab import product

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

# Only root could put files at the real path, so the product is told of another as Python starts.
_REDIRECT = """
import pathlib, kueue_gc.api.credentials as credentials
credentials.SERVICE_ACCOUNT = pathlib.Path({root!r} + str(credentials.SERVICE_ACCOUNT))
"""


class Pod:
    """Writes the pod's volumes and its ServiceAccount's real token under `root`, at their mount paths."""

    def __init__(self, lab, namespace, root):
        self.root = root
        self.spec = lab.api.get("Deployment", namespace, NAME)["spec"]["template"]["spec"]
        self.container = self.spec["containers"][0]
        self.token = lab.service_account_token(namespace, self.spec["serviceAccountName"])
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(lab.port)}
        self.env |= {each["name"]: each["value"] for each in self.container["env"]}

        volumes = {each["name"]: each for each in self.spec["volumes"]}
        self.mounts = {
            mount["mountPath"]: _files(lab, namespace, volumes[mount["name"]])
            for mount in self.container["volumeMounts"]
            if "emptyDir" not in volumes[mount["name"]]
        }
        self.mounts[SERVICE_ACCOUNT] = {"token": self.token, "ca.crt": lab.ca_file.read_text(), "namespace": namespace}
        for folder, files in self.mounts.items():
            self.path(folder).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (self.path(folder) / name).write_text(text)

    def path(self, inside):
        return self.root / Path(inside).relative_to("/")

    def daemon(self):
        """The container's process, outside any container and on a loopback port."""
        assert self.container["args"] == ["run"]
        config, env = self._outside()
        daemon = product.Daemon(config, env=env)
        env["KUEUE_GC_METRICS__ADDRESS"] = daemon.address
        return daemon

    def exec(self, *args):
        """As `kubectl exec ... -- kueue-gc ARGS`."""
        config, env = self._outside()
        return product.run(*args, config=config, env=env)

    def _outside(self):
        (self.root / "sitecustomize.py").write_text(_REDIRECT.format(root=str(self.root)))
        env = self.env | {"PYTHONPATH": self.root, "KUBECONFIG": None}
        config = self.path(env.pop("KUEUE_GC_CONFIG")).read_text()
        for folder in self.mounts:
            config = config.replace(folder, str(self.path(folder)))
        return config, env


def _files(lab, namespace, volume):
    if "persistentVolumeClaim" in volume:
        lab.api.get("PersistentVolumeClaim", namespace, volume["persistentVolumeClaim"]["claimName"])
        return {}
    if "configMap" in volume:
        return lab.api.get("ConfigMap", namespace, volume["configMap"]["name"])["data"]
    data = lab.api.get("Secret", namespace, volume["secret"]["secretName"])["data"]
    return {item["path"]: base64.b64decode(data[item["key"]]).decode() for item in volume["secret"]["items"]}
