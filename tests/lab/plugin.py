"""A kubeconfig's credential plugin, which a test can make slow."""

import json
import os
import sys
import time
from pathlib import Path

import yaml

API_VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """Answers with `status`. Between `stall` and `resume` it keeps its caller waiting."""

    def __init__(self, folder, **status):
        self._folder = folder
        (folder / "status").write_text(json.dumps(status))
        (folder / "runs").touch()
        self.user = {"exec": {"apiVersion": API_VERSION, "command": sys.executable, "args": [__file__, str(folder)]}}

    def put_into(self, kubeconfig):
        """The path of a copy of that kubeconfig, whose user logs in through this plugin."""
        config = yaml.safe_load(kubeconfig.read_text())
        config["users"][0]["user"] = self.user
        (self._folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return self._folder / "kubeconfig"

    @property
    def runs(self):
        """For each so far, its `pid` and the `spec` that it was given."""
        return [json.loads(line) for line in (self._folder / "runs").read_text().splitlines()]

    def stall(self):
        (self._folder / "stalled").touch()

    def resume(self):
        (self._folder / "stalled").unlink(missing_ok=True)


def _answer(folder):
    parent, spec = os.getppid(), json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]
    with (folder / "runs").open("a") as runs:
        runs.write(json.dumps({"pid": os.getpid(), "spec": spec}) + "\n")
    while (folder / "stalled").exists() and os.getppid() == parent:
        time.sleep(0.05)
    status = json.loads((folder / "status").read_text())
    print(json.dumps({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
