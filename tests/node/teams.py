"""A team's namespace on the node, whose jobs really run."""

from tests.deploy.manual import PATIENCE
from tests.lab.api import ref
from tests.lab.waiting import wait_for

GPU = "nvidia.com/gpu"


class Team:
    def __init__(self, node, name):
        self._node, self.name = node, node.lab.namespace(name, labels={"team": name})
        node.kueue.create_queues(name, "main", name, {GPU: 16})

    def submit(self, name, script):
        return self._node.submit_job(self.name, name, script, requests={GPU: "4"})

    def run_job(self, name, script="sleep 2"):
        """Runs a job to its end. Its Workload may already have been collected by then."""
        job = self.submit(name, script)
        wait_for(lambda: _has_ended(self._node.api.get(*ref(job))), f"the job {name} to end", PATIENCE)
        return job

    def has_workload(self, job):
        return bool(self._node.kueue.workloads_of(job))

    def wait_until_collected(self, job):
        wait_for(lambda: not self.has_workload(job), f"the Workload of {ref(job)} to go", PATIENCE)

    def researcher(self):
        """Gives the kubeconfig of somebody who has Kueue's batch-user role here, and no other right."""
        lab = self._node.lab
        token = lab.service_account_token(self.name, "researcher")
        rbac = "rbac.authorization.k8s.io"
        lab.api.apply(
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "RoleBinding",
                "metadata": {"namespace": self.name, "name": "researcher"},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "kueue-batch-user-role"},
                "subjects": [{"kind": "ServiceAccount", "namespace": self.name, "name": "researcher"}],
            }
        )
        return lab.write_kubeconfig(token=token)


def _has_ended(job):
    return any(each["type"] in ("Complete", "Failed") for each in job["status"].get("conditions", ()))
