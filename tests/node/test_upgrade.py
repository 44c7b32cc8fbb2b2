"""Upgrades the chart and the image of the last release, with history on a volume, as docs/deploy.md says."""

import pytest

from tests.deploy.chart import NAME, ROOT
from tests.deploy.manual import PATIENCE, Admin, documented_image
from tests.history.stores import as_much_as
from tests.lab.releases import LAST_RELEASE, release_source
from tests.lab.waiting import wait_for
from tests.node.teams import Team

RESTRICTED = True
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def released(node):
    """Gives a checkout of the release. Its image and the new one are on the node."""
    folder = release_source()
    node.build_image(folder, f"localhost/released:{LAST_RELEASE}")
    node.build_image(ROOT, documented_image())
    return folder


def records(admin):
    return {each["owner"].removeprefix("Job/"): each for each in admin.in_pod("history")["workloads"]}


def test_an_armed_release_is_upgraded_loses_no_record_and_carries_on(node, released, tmp_path):
    node.add_volume()
    admin, team = Admin(node.lab, tmp_path, "helm"), Team(node, "vision")
    new_repository = admin.values["image"]["repository"]
    config = {"dryRun": False, "schedule": "2s", "retention": {"afterFinished": "1s", "afterFailed": "1d"}}
    admin.values |= {
        "image": {"repository": "localhost/released"},
        "config": config | {"history": {"labels": ["team"]}},
    }
    admin.use_checkout(released)
    admin.follow("Install")
    admin.wait_for_log("sweep_finished")
    spanning = team.submit("spanning", "until [ -e /dev/shm/done ]; do sleep 1; done")
    team.run_job("kept", "exit 1")
    team.wait_until_collected(team.run_job("collected"))
    wait_for(lambda: records(admin)["collected"]["removed_by"], "the record of the delete", PATIENCE)
    before = records(admin)
    assert {name: each["outcome"] for name, each in before.items()} == {
        "spanning": "running",
        "kept": "failed",
        "collected": "succeeded",
    }

    admin.use_checkout(ROOT)
    admin.values |= {"image": {"repository": new_repository}}
    assert "is armed" in admin.follow("Upgrade")

    admin.wait_for_log("sweep_finished")
    admin.run("kubectl -n vision exec job/spanning -- touch /dev/shm/done")
    team.wait_until_collected(spanning)
    wait_for(lambda: records(admin)["spanning"]["removed_by_certain"], "the record of the delete", PATIENCE)
    after = records(admin)
    assert after.keys() == before.keys()
    for name in ("kept", "collected"):
        assert as_much_as(before[name], after[name]) == before[name]
    (run,) = after["spanning"]["runs"]
    assert run["admitted_at"] == before["spanning"]["runs"][0]["admitted_at"]
    assert (after["spanning"]["outcome"], after["spanning"]["labels"]) == ("succeeded", {"team": "vision"})
    admin.run(f"kubectl -n {NAME} exec deploy/{NAME} -- kueue-gc doctor")
