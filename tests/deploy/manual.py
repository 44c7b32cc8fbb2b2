"""A cluster admin who follows docs/deploy.md: the commands and the values are read from that page as they stand."""

import json
import os
import re
import subprocess

import yaml

from tests.deploy.chart import NAME, ROOT
from tests.lab.kueue import merge
from tests.lab.product import Result, environment
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

PATIENCE = 240  # A pod may need this many seconds to start on a busy machine.


def blocks(heading, language="sh", page="deploy.md"):
    """Gives the code blocks between a heading and the next one."""
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n##")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)


def documented_image():
    return re.search(r"docker push (\S+)", blocks("Build the image")[0])[1]


class Admin:
    """Works in `folder`, which has the checkout's chart and the page's my-values.yaml."""

    def __init__(self, lab, folder, helm, namespace=NAME):
        self._lab, self.folder, self.namespace = lab, folder, namespace
        self.kubectl = f"kubectl -n {namespace}"
        self.exec = f"{self.kubectl} exec deploy/{NAME} --"
        (folder / "bin").mkdir()
        for program in map(tool, (helm, "kubectl")):
            (folder / "bin" / program.name).symlink_to(program)
        self.use_checkout(ROOT)
        (folder / "my-values.yaml").write_text(blocks("Install", "yaml")[0])

    def use_checkout(self, checkout):
        (self.folder / "deploy").unlink(missing_ok=True)
        (self.folder / "deploy").symlink_to(checkout / "deploy")

    @property
    def values(self):
        return yaml.safe_load((self.folder / "my-values.yaml").read_text())

    @values.setter
    def values(self, values):
        (self.folder / "my-values.yaml").write_text(yaml.safe_dump(values))

    def add_values(self, heading):
        """Edits my-values.yaml as the section says."""
        self.values = merge(self.values, yaml.safe_load(blocks(heading, "yaml")[0]))

    def apply(self, heading):
        self.add_values(heading)
        return self.follow("Change the config")

    def attempt(self, script, kubeconfig=None):
        path = f"{self.folder / 'bin'}:{os.environ['PATH']}"
        env = environment(self.folder, {"KUBECONFIG": kubeconfig or self._lab.admin_kubeconfig, "PATH": path})
        env["NS"] = self.namespace
        done = subprocess.run(["bash", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def run(self, script, kubeconfig=None):
        """Gives the output of a script that must succeed."""
        result = self.attempt(script, kubeconfig)
        assert result.status == 0, f"{script}\n{result.stdout}{result.stderr}\n{self._describe_pods()}"
        return result.stdout

    def follow(self, heading, block=0):
        return self.run(blocks(heading)[block])

    def in_pod(self, arguments):
        """Gives the JSON that a command of the product prints in the collector's container."""
        return json.loads(self.run(f"{self.exec} kueue-gc {arguments} -o json"))

    def pods(self):
        return [pod for pod in self._lab.api.list("Pod", self.namespace) if "deletionTimestamp" not in pod["metadata"]]

    def wait_for_log(self, text):
        logs = f"{self.kubectl} logs -l app.kubernetes.io/name={NAME} --tail=-1"
        wait_for(lambda: text in self.run(f"sleep 1; {logs}"), f"{text} in the log", PATIENCE)

    def _describe_pods(self):
        logs = f"{self.kubectl} logs -l app.kubernetes.io/name={NAME} --all-containers --tail=20"
        result = self.attempt(f"{self.kubectl} get pods,events; {logs}")
        return result.stdout + result.stderr
