"""An upgrade from the values of the 0.1.0 chart.

With --reuse-values, Helm puts the old chart's defaults in place of the new one's, so every newer value is absent.
"""

import json
import shutil

import pytest
import yaml

from kueue_gc import __version__
from tests.deploy.chart import CHART, NAME, ROOT, WITH_HISTORY_API, documents, quietly, render
from tests.deploy.pod import Pod
from tests.deploy.test_chart import as_the_daemon_reads, writes
from tests.deploy.test_install import EVERYTHING, OLD, wait_until_it_may
from tests.lab.api import ref
from tests.lab.objects import finished_job

OLD_DEFAULTS = ROOT / "tests" / "data" / "chart-0.1.0-values.yaml"
OLD_CONFIG = yaml.safe_load((ROOT / "tests" / "data" / "config-0.1.0.yaml").read_text())
INSTALLS = {
    "defaults": {},
    "every extra, armed": EVERYTHING | {"config": {"dryRun": False}},
    "then with a volume": {"history": {"persistence": {"enabled": True}}},
    "then with PostgreSQL": {"history": {"existingSecret": "database"}, "config": {"clusterName": "prod"}},
    "then with the history API": WITH_HISTORY_API,
    "roles alone": {"config": {"dryRun": False, "scope": {"namespaces": ["a"]}, "audit": {"enabled": False}}},
}


@pytest.fixture(scope="module")
def with_old_defaults(tmp_path_factory):
    chart = shutil.copytree(CHART, tmp_path_factory.mktemp("chart") / NAME)
    shutil.copy(OLD_DEFAULTS, chart / "values.yaml")
    return chart


@pytest.mark.parametrize("values", INSTALLS.values(), ids=INSTALLS)
def test_the_old_values_reused_or_given_as_a_file_render_what_a_new_install_does(with_old_defaults, values):
    fresh, given = render(values), json.dumps(values)
    for chart in ((with_old_defaults,), (CHART, "--values", OLD_DEFAULTS)):
        args = "template", NAME, *chart, "--namespace", NAME, "--values", "-"
        assert documents(quietly("helm", *args, stdin=given)) == fresh


def test_every_key_of_the_old_example_config_keeps_its_value_and_arms_nothing():
    config = {key: value for key, value in OLD_CONFIG.items() if key not in ("metrics", "leaderElection")}
    objects = render({"config": config})
    assert as_the_daemon_reads(objects) == as_the_daemon_reads(render())
    assert writes(objects) == writes(render())


def test_an_armed_release_is_upgraded_with_its_values_reused_collects_and_rolls_back(
    lab, home, namespace, with_old_defaults, tmp_path
):
    config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "retention": {"afterFinished": "3d"}}
    release = "--namespace", home
    values = json.dumps({"config": config, "dashboard": {"enabled": True}})
    quietly("helm", "install", NAME, with_old_defaults, *release, "--values", "-", lab=lab, stdin=values)
    lab.load(finished_job(namespace, "due", 2 * OLD), kept := finished_job(namespace, "not-yet", OLD))

    assert "is armed" in quietly("helm", "upgrade", NAME, CHART, *release, "--reuse-values", lab=lab)

    wait_until_it_may(lab, home, "delete", namespace=namespace)
    pod = Pod(lab, home, tmp_path)
    assert pod.container["image"] == f"kueue-gc:{__version__}"
    assert pod.exec("run", "--once").status == 0
    assert lab.api.names("Workload", namespace) == {kept[1]["metadata"]["name"]}

    # History changes how pods are replaced, and brings a claim that a rollback must leave alone.
    quietly(
        "helm", "upgrade", NAME, CHART, *release, "--reuse-values", "--set=history.persistence.enabled=true", lab=lab
    )
    (claim,) = lab.api.list("PersistentVolumeClaim", home)
    quietly("helm", "rollback", NAME, "1", *release, lab=lab)
    assert "history" not in lab.api.get("ConfigMap", home, NAME)["data"]["config.yaml"]
    assert "deletionTimestamp" not in lab.api.get(*ref(claim))["metadata"]
    quietly(
        "helm", "upgrade", NAME, CHART, *release, "--reuse-values", "--set=history.persistence.enabled=true", lab=lab
    )
    assert lab.api.get(*ref(claim))["metadata"]["uid"] == claim["metadata"]["uid"]
