"""Somebody on call follows the runbook, with only the chart's Role."""

import re
import shlex

import pytest

from tests.deploy.chart import NAME, ROOT, install, quietly
from tests.deploy.pod import Pod
from tests.deploy.test_install import OLD, wait_until_it_may
from tests.lab import product
from tests.lab.objects import finished_job
from tests.lab.waiting import wait_for

pytestmark = pytest.mark.e2e


def test_the_runbook_stops_it_through_a_helm_upgrade_shows_why_and_resumes(lab, home, namespace, tmp_path):
    opening = (ROOT / "docs" / "runbook.md").read_text().split("\n## ")[1]
    assert opening.startswith("Stop it now")
    pause, status, resume = (shlex.split(line, comments=True) for line in re.findall(r"(?m)^kueue-gc (.*)", opening))
    config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "audit": {"enabled": False}}
    notes = install(lab, home, {"config": config})
    person = lab.user([])

    def follow(args):
        return product.run(*args, "--lease", f"{home}/{NAME}", kubeconfig=person.kubeconfig)

    wait_until_it_may(lab, home, "delete", namespace=namespace)
    with Pod(lab, home, tmp_path).daemon() as daemon:
        daemon.wait_for_log("sweep_finished")
        refused = follow(pause)
        assert (refused.status, "-on-call" in refused.stderr) == (1, True)
        binding = re.search(r"kubectl (.* create rolebinding .*) --group", notes)[1]
        quietly("kubectl", *binding.split(), "--user", person.name, lab=lab)
        wait_for(lambda: follow(pause).status == 0, "the binding to take effect")
        assert daemon.terminate() == 0

    lab.load(finished_job(namespace, "old", ago=OLD))
    install(lab, home, {"config": config | {"schedule": "1h"}})
    with Pod(lab, home, tmp_path).daemon() as daemon:
        assert daemon.wait_for_log("sweep_finished")["held_back"] == "paused"
        daemon.wait_for(lambda: daemon.metric("last_success_timestamp_seconds", task="sweep"), "it to count as well")
        assert f"paused by {person.name}" in follow(status).stdout
        assert lab.api.names("Workload", namespace)
        assert follow(resume).status == 0
        daemon.wait_for_log("workload_deleted")
