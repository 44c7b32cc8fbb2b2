"""Changes an installed release as docs/deploy.md says. No kubelet runs here, so each `--wait` times out."""

import re

import pytest

from kueue_gc import __version__
from tests.deploy.chart import CHART, NAME, ROOT
from tests.deploy.manual import Admin, blocks
from tests.deploy.pod import Pod
from tests.deploy.test_install import OLD, wait_until_it_may
from tests.lab.api import ref
from tests.lab.objects import finished_job
from tests.lab.releases import release_source

pytestmark = pytest.mark.e2e


def without_waiting(heading):
    return blocks(heading)[0].splitlines()[0].replace(" --wait", "")


def test_an_armed_install_of_the_last_release_is_upgraded_collects_and_rolls_back(lab, home, namespace, tmp_path):
    admin = Admin(lab, tmp_path, "helm", home)
    config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "retention": {"afterFinished": "3d"}}
    admin.values = {"config": config, "dashboard": {"enabled": True}}
    admin.use_checkout(release_source())
    admin.run(without_waiting("Install"))
    lab.load(finished_job(namespace, "due", 2 * OLD), kept := finished_job(namespace, "not-yet", OLD))

    admin.use_checkout(ROOT)
    assert "is armed" in admin.run(without_waiting("Upgrade"))

    wait_until_it_may(lab, home, "delete", namespace=namespace)
    pod = Pod(lab, home, tmp_path)
    assert pod.container["image"] == f"kueue-gc:{__version__}"
    assert pod.exec("run", "--once").status == 0
    assert lab.api.names("Workload", namespace) == {kept[1]["metadata"]["name"]}

    # History changes how pods are replaced, and brings a claim that a rollback must leave alone.
    admin.values |= {"history": {"persistence": {"enabled": True}}}
    admin.run(without_waiting("Change the config"))
    (claim,) = lab.api.list("PersistentVolumeClaim", home)
    admin.run(f"helm rollback {NAME} 1 -n {home}")
    assert "history" not in lab.api.get("ConfigMap", home, NAME)["data"]["config.yaml"]
    assert "deletionTimestamp" not in lab.api.get(*ref(claim))["metadata"]
    admin.run(without_waiting("Change the config"))
    assert lab.api.get(*ref(claim))["metadata"]["uid"] == claim["metadata"]["uid"]


@pytest.mark.parametrize("helm", ["helm", "helm@4"])
def test_a_disarm_whose_wait_timed_out_is_not_undone_by_the_next_upgrade(lab, home, tmp_path, helm):
    admin = Admin(lab, tmp_path, helm, home)
    admin.add_values("Arm it")
    admin.run(without_waiting("Install"))
    wait_until_it_may(lab, home, "delete")

    admin.add_values("Disarm it")
    assert admin.attempt(f"{blocks('Change the config')[0].strip()} --timeout 2s").status == 1
    assert "STATUS: failed" in admin.run(f"helm status {NAME} -n {home}")
    wait_until_it_may(lab, home, "delete", False)

    for heading in ("Upgrade", "Change the config"):
        admin.run(without_waiting(heading))
        assert "dryRun: true" in lab.api.get("ConfigMap", home, NAME)["data"]["config.yaml"]
        wait_until_it_may(lab, home, "delete", False)


def test_every_documented_install_and_upgrade_takes_its_values_from_the_file_alone():
    pages = [ROOT / "README.md", CHART / "templates" / "NOTES.txt", *(ROOT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text() for page in pages)
    commands = re.findall(r"helm (?:install|upgrade) \w.*", text)
    assert commands
    assert [each for each in commands if "-f my-values.yaml" not in each] == []
    assert re.findall(r"--reuse-values --set.*|--set(?:-file)? \w.*", text) == []
