"""Comparing the deployed config with a proposed one, as docs/commands.md tells a pipeline to."""

import json
import re
import shlex

import pytest
import yaml

from tests.deploy.chart import ROOT, only, render
from tests.lab import objects
from tests.lab.control_plane import allow
from tests.lab.product import run

DAY = 86400
DEPLOYED = {"dryRun": False, "scope": {"namespaces": ["pipeline"]}, "retention": {"afterFinished": "7d"}}


@pytest.fixture(scope="module")
def deployed(lab):
    """The chart's ConfigMap, in a namespace with 100 Workloads that are 3 days old and one that is 2 days old."""
    name = lab.namespace("pipeline")
    lab.api.apply(only(render({"config": DEPLOYED}, namespace=name), "ConfigMap"))
    lab.load(
        (objects.finished_job(name, f"run-{n}", 3 * DAY) for n in range(100)),
        objects.finished_job(name, "new", 2 * DAY),
    )
    yield f"configmap:{name}/kueue-gc"
    lab.purge(name)


@pytest.fixture
def recipe(lab, deployed, tmp_path):
    """Runs the command in the docs, for values with this time to live."""
    text = (ROOT / "docs" / "commands.md").read_text().split("# In a pipeline\n")[1]
    command = re.search(r"```sh\nkueue-gc (.*)\n```", text)[1]
    command = command.replace("configmap:$NS/kueue-gc", deployed).replace("helm:my-", f"helm:{tmp_path}/")

    def recipe(ttl, *more, kubeconfig=lab.kubeconfig):
        values = {"replicaCount": 2, "config": DEPLOYED | {"retention": {"afterFinished": ttl}}}
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
        return run(*shlex.split(command), "-o", "json", *more, kubeconfig=kubeconfig)

    return recipe


def reader(lab, *resources):
    return lab.user([allow("get list", " ".join(("workloads namespaces pods", *resources)))]).kubeconfig


def test_the_recipe_passes_at_its_limit_and_fails_above_it_with_only_the_right_to_read(lab, deployed, recipe):
    kubeconfig = reader(lab, "jobs", "configmaps")
    within, above = (recipe(ttl, kubeconfig=kubeconfig) for ttl in ("60h", "1m"))
    assert (within.status, within.json["summary"]["newly_deleted"], within.stderr) == (0, 100, "")
    assert (above.status, above.json["summary"]["newly_deleted"]) == (3, 101)
    assert "101 Workload(s) would be newly deleted, which is more than 100" in above.stderr
    assert above.json["compare"]["before"] == deployed


def test_a_filter_hides_nothing_from_the_limit(recipe):
    result = recipe("1m", "--reason", "orphaned")
    assert (result.status, result.json["workloads"]) == (3, [])


def test_an_account_that_cannot_see_the_jobs_or_the_config_does_not_pass(lab, recipe):
    blind = recipe("1m", kubeconfig=reader(lab, "configmaps"))
    assert (blind.status, blind.json["summary"]["newly_deleted"]) == (1, 0)
    assert "the count may be too low" in blind.stderr
    refused = recipe("1m", kubeconfig=reader(lab, "jobs"))
    assert (refused.status, refused.stdout, "cannot get configmaps kueue-gc" in refused.stderr) == (1, "", True)


def test_a_deployed_config_names_the_lease_beside_it_and_a_missing_one_is_bad_input(lab, deployed):
    shown = run("config", "show", "-o", "json", env={"KUEUE_GC_CONFIG": deployed}, kubeconfig=lab.kubeconfig).json
    assert (shown["retention"]["afterFinished"], shown["leaderElection"]["namespace"]) == ("7d", "pipeline")
    missing = run("report", "--compare", "configmap:pipeline/none", kubeconfig=lab.kubeconfig)
    assert (missing.status, "no such ConfigMap" in missing.stderr) == (2, True)


def test_the_limit_needs_a_comparison_and_arming_is_pointed_out(dump, config, tmp_path):
    assert run("report", "--from-file", dump, "--fail-if-newly-deleted", "0").status == 2
    (tmp_path / "armed.yaml").write_text(json.dumps(config | {"dryRun": False}))
    result = run(
        "report",
        "--from-file",
        dump,
        "--compare",
        tmp_path / "armed.yaml",
        "--fail-if-newly-deleted",
        "0",
        config=config,
    )
    assert (result.status, "turns dryRun off, so all 122 that are due would go" in result.stderr) == (0, True)
