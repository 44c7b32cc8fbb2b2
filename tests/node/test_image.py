"""The image, as the chart runs it with its default values."""

import pytest

from tests.deploy.chart import NAME, ROOT
from tests.deploy.manual import Admin, documented_image

RESTRICTED = True


@pytest.fixture(scope="module")
def admin(node, tmp_path_factory):
    node.build_image(ROOT, documented_image())
    admin = Admin(node.lab, tmp_path_factory.mktemp("admin"), "helm")
    admin.values = {"image": admin.values["image"]}
    admin.follow("Install")
    return admin


def in_container(admin, command):
    return admin.attempt(f"kubectl -n {NAME} exec deploy/{NAME} -- sh -c '{command}'")


def test_every_module_is_precompiled_and_the_builds_tools_are_left_behind(admin):
    files = in_container(admin, "find /opt /src -type f").stdout.splitlines()

    sources = {name.removesuffix(".py") for name in files if name.endswith(".py")}
    compiled = {name.replace("/__pycache__", "").rsplit(".", 2)[0] for name in files if name.endswith(".pyc")}
    assert any("/kueue_gc/" in name for name in sources)
    assert sources <= compiled
    assert [name for name in files if "/pip/" in name or not name.startswith(f"/opt/{NAME}/")] == []


def test_the_daemon_is_process_1_without_privileges_and_can_write_only_temporary_files(admin):
    status = dict(line.split(":", 1) for line in in_container(admin, "cat /proc/1/status").stdout.splitlines())

    assert (status["Name"].strip(), set(status["Uid"].split()), int(status["CapEff"], 16)) == (NAME, {"65532"}, 0)
    assert "Read-only file system" in in_container(admin, "touch /var/tmp/file").stderr
    assert in_container(admin, "touch /tmp/file").status == 0


def test_when_the_pod_is_stopped_the_daemon_hands_its_lease_back(node, admin):
    admin.wait_for_log("sweep_finished")
    assert node.api.get("Lease", NAME, NAME)["spec"]["holderIdentity"]

    admin.run(f"kubectl -n {NAME} delete deploy/{NAME} --cascade=foreground")

    assert not node.api.get("Lease", NAME, NAME)["spec"].get("holderIdentity")
