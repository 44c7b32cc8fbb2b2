"""The other tests of the chart use Helm 3. Helm 4 merges values differently, and installs by server-side apply."""

import json
import shutil

import pytest

from tests.deploy.chart import CHART, NAME, WITH_HISTORY_API, attempt, documents, only, quietly, render, template_args
from tests.deploy.test_install import EVERYTHING, wait_until_it_may
from tests.lab.api import ref

pytestmark = pytest.mark.e2e

INSTALLS = [
    {},
    EVERYTHING | {"config": {"dryRun": False}},
    EVERYTHING | WITH_HISTORY_API | {"replicaCount": 1, "hostNetwork": True},
    {"history": {"persistence": {"enabled": True}}},
    {"history": {"existingSecret": "database"}, "config": {"clusterName": "prod"}},
    {"config": {"dryRun": False, "scope": {"namespaces": ["a"]}, "audit": {"enabled": False}}},
]


def test_the_chart_passes_lint():
    assert "0 chart(s) failed" in quietly("helm@4", "lint", "--strict", CHART)


@pytest.mark.parametrize("values", INSTALLS)
def test_it_renders_what_helm_3_does(values):
    assert documents(quietly("helm@4", *template_args(), stdin=json.dumps(values))) == render(values)


@pytest.mark.parametrize("scope", [None, {"namespaces": None}, {"selector": None}])
def test_a_scope_that_was_left_blank_is_refused_and_not_taken_for_everything(scope):
    result = attempt("helm@4", *template_args(), stdin=json.dumps({"config": {"scope": scope}}))
    assert (result.status, "scope" in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("helm", ["helm", "helm@4"])
@pytest.mark.parametrize(("enabled", "ids"), [(True, {"runAsUser", "runAsGroup", "fsGroup"}), (False, set())])
def test_an_umbrella_chart_can_leave_the_pods_ids_to_the_platform(tmp_path, helm, enabled, ids):
    shutil.copytree(CHART, tmp_path / "charts" / NAME)
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: umbrella, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text(json.dumps({NAME: WITH_HISTORY_API | {"podIds": {"enabled": enabled}}}))

    objects = documents(quietly(helm, "template", "platform", tmp_path))

    security = only(objects, "Deployment")["spec"]["template"]["spec"]["securityContext"]
    assert security.keys() - {"fsGroupChangePolicy"} == {"runAsNonRoot", "seccompProfile"} | ids


def test_it_installs_arms_adds_a_volume_and_uninstalls(lab, home):
    def helm(command, *args):
        return quietly("helm@4", *command.split(), NAME, *args, "--namespace", home, lab=lab)

    assert "dry run" in helm("install", CHART)
    helm("upgrade", CHART, "--set=config.dryRun=false,history.persistence.enabled=true")
    wait_until_it_may(lab, home, "delete")
    assert lab.api.get("Deployment", home, NAME)["spec"]["strategy"] == {"type": "Recreate"}
    objects = documents(helm("get manifest"))

    helm("uninstall")

    assert [each["kind"] for each in objects if lab.api.find(*ref(each))] == ["PersistentVolumeClaim"]
