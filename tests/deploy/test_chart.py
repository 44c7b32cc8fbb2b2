"""What the chart renders. These need helm, and no cluster."""

import json
from itertools import product as combinations

import pytest
import yaml

from kueue_gc import __version__
from kueue_gc.core.owner_rules import BUILT_IN
from tests.deploy.chart import (
    CHART,
    DEPLOY,
    ROOT,
    WITH_HISTORY_API,
    attempt,
    documents,
    only,
    quietly,
    render,
    template_args,
)
from tests.lab import product
from tests.tools.render import GENERATED

READS = {"get", "list", "watch"}
LEASE_WRITES = {("kueue-gc", "leases", "create"), ("kueue-gc", "leases", "update")}


def grants(objects):
    """Each as (namespace or None, group, resource, verb)."""
    return {
        (role["metadata"].get("namespace"), *each)
        for role in objects
        if role["kind"] in ("Role", "ClusterRole")
        for rule in role["rules"]
        for each in combinations(rule["apiGroups"], rule["resources"], rule["verbs"])
    }


def writes(objects):
    return {(namespace, resource, verb) for namespace, _, resource, verb in grants(objects) if verb not in READS}


def as_the_daemon_reads(objects):
    return product.run("config", "show", "-o", "json", config=only(objects, "ConfigMap")["data"]["config.yaml"]).json


def pod_template(values):
    return only(render(values), "Deployment")["spec"]["template"]


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: str(path.relative_to(DEPLOY)))
def test_a_generated_file_is_current(path):
    assert path.read_text() == GENERATED[path](), "run `make manifests`"


def test_the_chart_passes_lint_and_has_the_version_of_the_product():
    quietly("helm", "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_it_reads_every_built_in_owner_kind_and_no_secret_or_wildcard():
    granted = grants(render())
    owners = {(None, kind.group, f"{kind.name.lower()}s", verb) for kind in BUILT_IN for verb in READS}
    assert owners <= granted
    others = "workloads clusterqueues localqueues admissionchecks namespaces customresourcedefinitions leases"
    others += " cohorts configmaps events"
    assert {resource for _, _, resource, _ in granted - owners} == set(others.split())


def test_it_reads_the_kinds_that_the_config_adds():
    kinds = [{"group": "example.com", "kind": kind} for kind in ("Simulation", "Study", "Batch", "Relay", "Cactus")]
    objects = render({"config": {"ownerKinds": kinds}, "rbac": {"plurals": {"Cactus.example.com": "cacti"}}})
    plurals = ("simulations", "studies", "batches", "relays", "cacti")
    assert grants(objects) - grants(render()) == set(combinations([None], ["example.com"], plurals, READS))


@pytest.mark.parametrize(
    ("config", "armed"), [({}, False), ({"dryRun": None}, False), (None, False), ({"dryRun": False}, True)]
)
def test_it_may_write_workloads_just_when_the_daemon_reads_the_config_as_armed(config, armed):
    objects = render({"config": config})
    assert as_the_daemon_reads(objects)["dryRun"] is not armed
    on_workloads = {(None, "workloads", "delete"), (None, "workloads", "patch")}
    assert writes(objects) == LEASE_WRITES | (on_workloads if armed else set())


@pytest.mark.parametrize("orphans", [{}, {"after": "2h"}, {"releaseFinalizers": True}, {"releaseFinalizers": False}])
@pytest.mark.parametrize("namespaces", [[], ["a"]])
def test_it_may_patch_just_when_the_daemon_would_release_finalizers(orphans, namespaces):
    objects = render({"config": {"dryRun": False, "scope": {"namespaces": namespaces}, "orphans": orphans}})
    verbs = {verb for _, _, verb in writes(objects) - LEASE_WRITES}
    assert verbs == (
        {"delete", "patch"} if as_the_daemon_reads(objects)["orphans"]["releaseFinalizers"] else {"delete"}
    )


@pytest.mark.parametrize(
    ("scope", "audit", "cluster_role", "where"),
    [
        ({"namespaces": ["a", "b", "a"]}, False, False, ["a", "b"]),
        ({"namespaces": ["a", "b"], "excludeNamespaces": ["b"]}, False, False, ["a"]),
        ({"namespaces": ["a", "123"]}, True, True, ["a", "123"]),
        ({"namespaces": ["a", "ci-*"]}, False, True, [None]),
        ({"namespaces": ["ci-[ab]"]}, False, True, [None]),
        ({"namespaces": []}, False, True, [None]),
    ],
)
def test_literal_namespaces_confine_the_writes_and_without_the_audit_the_reads(scope, audit, cluster_role, where):
    objects = render({"config": {"dryRun": False, "scope": scope, "audit": {"enabled": audit}}})
    assert writes(objects) == LEASE_WRITES | set(combinations(where, ["workloads"], ["delete", "patch"]))
    assert any(each["kind"].startswith("Cluster") for each in objects) is cluster_role
    assert any("clusterqueues" in each for each in grants(objects)) is audit


@pytest.mark.parametrize(("count", "listed"), [(4, False), (5, True)])
def test_a_long_list_of_namespaces_may_be_read_as_a_glob_is_but_not_written(count, listed):
    names = [f"team-{n}" for n in range(count)]
    objects = render({"config": {"dryRun": False, "scope": {"namespaces": names}}})
    assert ((None, "", "namespaces", "watch") in grants(objects)) is listed
    assert writes(objects) == LEASE_WRITES | set(combinations(names, ["workloads"], ["delete", "patch"]))


def test_values_reach_the_daemon_as_they_were_written():
    rule = {"name": "no", "match": {"namespaces": ["010"], "selector": "!keep"}, "keepLast": None}
    config = {
        "clusterName": "{{ .Release.Name }}: #1",
        "pacing": {"maxPerSweep": 25_000_000, "maxPerSecond": 0.5},
        "retention": {"keepLast": 3, "rules": [rule]},
    }
    read = as_the_daemon_reads(render({"config": config}))
    assert read["clusterName"] == config["clusterName"]
    assert config["pacing"].items() <= read["pacing"].items()
    assert read["retention"]["rules"] == [rule]


def test_kueues_metrics_are_scraped_with_the_token_of_an_account_that_has_no_other_role():
    values = {"config": {"audit": {"metricsUrl": "https://kueue.example"}}, "kueueMetricsReader": {"enabled": True}}
    objects = render(values)
    folder, _, file = as_the_daemon_reads(objects)["audit"]["metricsTokenFile"].rpartition("/")
    pod, secret = only(objects, "Deployment")["spec"]["template"]["spec"], only(objects, "Secret")["metadata"]
    (mount,) = (each for each in pod["containers"][0]["volumeMounts"] if each["mountPath"] == folder)
    (volume,) = (each["secret"] for each in pod["volumes"] if each["name"] == mount["name"])
    assert volume == {"secretName": secret["name"], "items": [{"key": "token", "path": file}]}

    def roles_of(account):
        return {each["roleRef"]["name"] for each in objects if each.get("subjects", [{}])[0].get("name") == account}

    assert roles_of(secret["annotations"]["kubernetes.io/service-account.name"]) == {"kueue-metrics-reader"}
    assert "kueue-metrics-reader" not in roles_of(pod["serviceAccountName"])


@pytest.mark.parametrize(
    ("election", "audit", "args"), [(False, False, ["--standalone"]), (False, True, []), (True, False, [])]
)
def test_it_stands_alone_only_with_no_election_and_no_right_to_look_for_other_daemons(election, audit, args):
    config = {"scope": {"namespaces": ["a"]}, "audit": {"enabled": audit}, "leaderElection": {"enabled": election}}
    objects = render({"config": config})
    assert only(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"] == ["run", *args]
    assert ((None, "coordination.k8s.io", "leases", "list") in grants(objects)) is audit
    assert ((None, "", "namespaces", "get") in grants(objects)) is audit


def test_on_the_hosts_network_it_still_finds_services_and_the_old_pod_frees_its_ports_first():
    spec = only(render({"hostNetwork": True}), "Deployment")["spec"]
    assert {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}.items() <= spec["template"]["spec"].items()
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_beside_another_container_kubectl_exec_still_reaches_the_collector():
    proxy = {"name": "proxy", "image": "registry.example/proxy"}
    pod = pod_template({"extraContainers": [proxy]})
    collector, added = pod["spec"]["containers"]
    assert added == proxy
    assert pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] == collector["name"]


def test_a_copy_of_the_config_names_the_releases_lease_wherever_it_is_run():
    election = as_the_daemon_reads(render(namespace="ops"))["leaderElection"]
    assert (election["namespace"], election["name"]) == ("ops", "kueue-gc")


def test_the_roles_that_people_bind_have_the_documented_names_in_any_namespace():
    names = {each["metadata"]["name"] for each in render(WITH_HISTORY_API, namespace="ops")}
    assert {"kueue-gc-on-call", "kueue-gc-history-reader"} <= names


def test_the_example_config_is_a_valid_value():
    example = yaml.safe_load((ROOT / "config.example.yaml").read_text())
    example.pop("metrics", None)
    assert as_the_daemon_reads(render({"config": example}))["dryRun"]


@pytest.mark.parametrize(
    ("values", "flags", "named"),
    [
        ({"config": {"retention": {"afterFinishd": "1h"}}}, [], "afterFinishd"),
        ({"config": {"retention": {"afterFinished": 30}}}, [], "afterFinished"),
        ({"config": {"scope": {"namespaces": "a,b"}}}, [], "namespaces"),
        # A key left blank in a values file is null, and to the daemon a null scope is everything.
        ({"config": {"scope": {"namespaces": None}}}, [], "namespaces"),
        ({"config": {"scope": {"selector": None}}}, [], "selector"),
        ({"config": {"scope": None}}, [], "scope"),
        ({"dryRun": False}, [], "dryRun"),
        ({"config": {"dryRun": "false"}}, [], "dryRun"),
        ({"config": {"dryRun": "false"}}, ["--skip-schema-validation"], "config.dryRun must be true or false"),
        ({"config": {"metrics": {"address": "127.0.0.1:8080"}}}, [], "probes can reach"),
        ({"config": {"slack": {"webhookUrl": "https://hooks.example/hush"}}}, [], "slack.existingSecret"),
        ({"config": {"ownerKinds": [{"group": "", "kind": "Secret"}]}}, [], "no Secrets"),
        ({"config": {"ownerKinds": [{"group": "*", "kind": "Job"}]}}, [], "no wildcard"),
        ({"config": {"leaderElection": {"enabled": False}}, "replicaCount": 2}, [], "replicaCount"),
        ({"extraEnv": [{"name": "KUEUE_GC_DRY_RUN", "value": "false"}]}, [], "set it under config"),
        ({"clusterLabel": "k8s.cluster", "prometheusRule": {"enabled": True}}, [], "clusterLabel"),
        (
            {"config": {"audit": {"metricsTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token"}}},
            [],
            "kueueMetricsReader.enabled",
        ),
        ({"serviceAccount": {"create": False}}, [], "serviceAccount.name"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(values, flags, named):
    result = attempt("helm", *template_args(*flags), stdin=json.dumps(values))
    assert result.status != 0
    assert named in result.stderr
    assert "hush" not in result.stderr


def test_the_probes_reach_the_port_that_the_config_names():
    (container,) = pod_template({"config": {"metrics": {"address": "0.0.0.0:9102"}}})["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert [ports[container[probe]["httpGet"]["port"]] for probe in ("livenessProbe", "readinessProbe")] == [9102] * 2
    assert container["securityContext"]["readOnlyRootFilesystem"]


@pytest.mark.parametrize(("values", "seconds"), [({}, 900), ({"startupSeconds": 3601}, 3605)])
def test_the_probes_and_the_rollout_outlast_a_long_start(values, seconds):
    spec = only(render(values), "Deployment")["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    probe = container["startupProbe"]
    assert probe["httpGet"] == container["livenessProbe"]["httpGet"]
    assert spec["progressDeadlineSeconds"] > probe["periodSeconds"] * probe["failureThreshold"] == seconds


@pytest.mark.parametrize("mounts", [[], [{"name": "tmp", "mountPath": "/tmp/"}]], ids=["the chart's", "your own"])
def test_the_pod_has_one_folder_for_temporary_files(mounts):
    volumes = [{"name": each["name"], "emptyDir": {}} for each in mounts]
    spec = pod_template({"extraVolumeMounts": mounts, "extraVolumes": volumes})["spec"]
    (mount,) = (each for each in spec["containers"][0]["volumeMounts"] if each["mountPath"].startswith("/tmp"))
    assert not mount.get("readOnly")
    assert [each["name"] for each in spec["volumes"] if "emptyDir" in each] == [mount["name"]]


@pytest.mark.parametrize(
    ("change", "restart", "replaced"),
    [
        ({"schedule": "1m"}, True, True),
        ({"schedule": "1m"}, False, False),
        ({"dryRun": False}, False, True),
        ({"leaderElection": {"leaseDuration": "30s"}}, False, True),
    ],
)
def test_which_changes_of_config_replace_the_pods(change, restart, replaced):
    values = {"restartOnConfigChange": restart}
    assert (pod_template(values) != pod_template(values | {"config": change})) is replaced


def test_releases_of_one_name_in_two_namespaces_share_no_object():
    values = {"config": {"scope": {"namespaces": ["team"]}}, "kueueMetricsReader": {"enabled": True}}
    first, second = (
        {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in objects}
        for objects in (render(values, namespace="one"), render(values, namespace="two"))
    )
    assert first
    assert not first & second


@pytest.mark.parametrize("name", ["dry-run.yaml", "live.yaml"])
def test_a_manifest_is_a_kustomize_base(tmp_path, name):
    (tmp_path / name).write_text((DEPLOY / "manifests" / name).read_text())
    image = {"name": "kueue-gc", "newName": "registry.example/kueue-gc", "newTag": "7"}
    (tmp_path / "kustomization.yaml").write_text(
        json.dumps({"resources": [name], "namespace": "ops", "images": [image]})
    )

    objects = documents(quietly("kustomize", "build", tmp_path))

    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "registry.example/kueue-gc:7"
    assert "namespace" not in yaml.safe_load(only(objects, "ConfigMap")["data"]["config.yaml"])["leaderElection"]
    subjects = [subject for each in objects for subject in each.get("subjects", ())]
    assert {(each["namespace"], each["name"]) for each in subjects} == {("ops", "kueue-gc")}
