"""Users read history with kubectl and with the commands, through a real API server."""

import base64
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.history.api.scene import READ, ROOT
from tests.history.stores import GPU, at
from tests.history.test_commands import lines
from tests.lab.control_plane import User
from tests.lab.product import run
from tests.lab.proxy import Proxy

pytestmark = pytest.mark.e2e

OWN = ["job-broke-1f3c2", "job-urgent-1f3c2", "job-train-1f3c2", "job-train-older"]
OWN_HOURS = 24 + 1 + 2
MARCH = ("--since", "2026-03", "--until", "2026-04")


@pytest.fixture
def get(cluster, served):
    def get(kubeconfig, *args):
        done = cluster.kubectl(kubeconfig, "get", *args)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if {"json", "--raw"} & set(args) else done.stdout

    return get


def names(document):
    return [each["metadata"]["name"] for each in document["items"]]


def hours(usage):
    return sum(row["hours"].get(GPU, 0) for row in usage["usage"]["rows"])


def test_a_token_user_and_a_certificate_user_each_read_their_own_namespace(get, users, cluster):
    assert names(get(users.vision, "wlr", "-o", "json", "--chunk-size=3")) == OWN
    assert names(get(users.speech, "workloadrecords", "-o", "json")) == ["job-secret-1f3c2"]
    for args in (("wlr", "-n", "speech"), ("wlu", "2026-03", "-n", "speech"), ("wlr", "-A")):
        assert "Forbidden" in cluster.kubectl(users.vision, "get", *args).stderr


def test_the_tables_read_well(get, users):
    assert [re.sub(r" \S+$", "", line) for line in lines(get(users.vision, "wlr", "train"))] == [
        "NAME JOB QUEUE OUTCOME WAITED RAN EVICTIONS",
        "job-train-1f3c2 Job/train main succeeded 1h 3h 2",
    ]
    assert lines(get(users.vision, "wlu", "2026-03-02")) == [
        "NAME NVIDIA.COM/GPU (H) WORKLOADS EVICTIONS WAIT P50 WAIT P95 UNRECORDED NOT STARTED LONGEST WAIT",
        "2026-03-02 27.0 4 2 0s 1h 0s 0 1h",
    ]
    assert len(lines(get(users.vision, "wlu"))) == 3


def test_the_commands_on_the_researchers_page_give_rows(get, users):
    page = (Path(__file__).parents[3] / "docs" / "researchers.md").read_text()
    commands = set(re.findall(r"kubectl get (workload(?:records|usages)[^`\n]*)", page))
    assert len(commands) > 1
    for command in commands:
        assert len(lines(get(users.vision, *command.split()))) > 1, command


def test_both_selectors_narrow_a_list(get, users):
    assert names(get(users.vision, "wlr", "-l", "team=vision", "-o", "json")) == OWN[1:3]
    assert names(get(users.vision, "wlr", "--field-selector", "outcome=failed", "-o", "json")) == OWN[:1]
    assert names(get(users.vision, "wlr", "--field-selector", "outcome!=failed", "-o", "json")) == OWN[1:]


def test_a_preemptor_is_named_to_a_tenant_only_if_it_is_their_own(get, users, cluster):
    runs = get(users.vision, "wlr", "train", "-o", "json")["record"]["runs"]
    assert [(run["preempted_by"], run["preemptor_uid"]) for run in runs[:2]] == [
        (None, "uid-speech-secret"),
        ("vision/job-urgent-1f3c2", "uid-vision-urgent"),
    ]
    assert "speech/" not in json.dumps(
        get(users.vision, "--raw", f"{ROOT}/namespaces/vision/workloadrecords?whole=true")
    )
    everything = get(cluster.lab.kubeconfig, "wlr", "-A", "-o", "json")
    assert "speech/job-secret-1f3c2" in json.dumps(everything)


def test_no_parameter_gets_a_tenant_another_namespace_an_earlier_holder_or_another_cluster(served, cluster, users):
    token = base64.urlsafe_b64encode(json.dumps([at(99), "uid-speech-secret"]).encode()).decode()
    cluster.lab.grant(User("vera", "", None), [READ], "vision")
    headers = {"X-Remote-User": "vera"}
    tries = [
        {}, {"namespaces": "speech"}, {"namespaces": "*"}, {"clusters": "prod,other"}, {"clusters": "other"},
        {"uid": "uid-speech-secret"}, {"uid": "uid-vision-earlier-holder"}, {"uid": "uid-vision-elsewhere"},
        {"name": "secret"}, {"name": "unnamed"}, {"labelSelector": "team=speech"}, {"continue": token},
        {"fieldSelector": "metadata.namespace=speech"}, {"since": "0", "until": str(at(99))}, {"created_since": "0"},
        {"by": "cluster,namespace,clusterQueue,label:team"}, {"forPage": "true", "whole": "true"},
    ]  # fmt: skip
    for parameters in tries:
        for path in ("workloadrecords", "workloadusages/2026-03"):
            status, text = served.serve.get(
                f"{ROOT}/namespaces/vision/{path}?{urlencode(parameters)}", cluster.proxy, headers
            )
            assert status in (200, 400), text
            text = text.replace("uid-speech-secret", "").replace("team speech", "")
            assert not re.search('speech|secret|earlier-holder|elsewhere|unnamed|"other"|cluster other', text), (
                parameters
            )
            assert all(float(amount) <= OWN_HOURS for amount in re.findall(f'"{GPU}":([0-9.]+)', text)), parameters
    for name in ("secret", "earlier-holder", "elsewhere", "unnamed"):
        assert "NotFound" in cluster.kubectl(users.vision, "get", "wlr", name).stderr


def test_a_cluster_wide_request_gets_all_of_this_cluster_and_an_absent_namespace_nothing(get, cluster):
    admin = cluster.lab.kubeconfig
    records = get(admin, "wlr", "-A", "-o", "json")["items"]
    assert {each["record"]["owner"] for each in records} == {
        f"Job/{name}" for name in ("train", "urgent", "broke", "earlier-holder", "secret", "job")
    }
    assert hours(get(admin, "wlu", "2026-03", "-n", "vision", "-o", "json")) == OWN_HOURS
    assert get(admin, "--raw", f"{ROOT}/namespaces/gone/workloadrecords")["items"] == []
    assert cluster.kubectl(admin, "get", "--raw", f"{ROOT}/namespaces/gone/workloadusages/2026-03").returncode == 1


@pytest.mark.parametrize(
    ("path", "code", "said"),
    [
        ("workloadrecords?continue=x", 400, "list again from the start"),
        ("workloadrecords?limit=-1", 400, "whole number"),
        ("workloadrecords?fieldSelector=queue%3Dmain", 400, "like outcome=failed"),
        ("workloadrecords?labelSelector=%28", 400, "not a selector term"),
        ("workloadrecords?since=nan", 400, "seconds since the epoch"),
        ("workloadrecords/a%00b", 400, "plain text"),
        ("workloadrecords?watch=true", 405, "only be read"),
        ("workloadrecords?watch=True", 405, "only be read"),
        ("workloadusages/9999-12", 404, "name a month"),
        ("workloadusages/7d?timeZone=../x", 400, "time zone"),
    ],
)
def test_a_bad_request_gets_a_status_that_says_what_to_do(served, cluster, path, code, said):
    status, text = served.serve.get(f"{ROOT}/namespaces/vision/{path}", cluster.proxy, {"X-Remote-User": "kueue-gc"})
    assert (status, json.loads(text)["kind"], json.loads(text)["code"], said in text) == (code, "Status", code, True)


@pytest.mark.parametrize(
    "command",
    [
        ("history", "vision/train"),
        ("history", "-n", "vis*", "-l", "team in (vision,x)", "-o", "csv"),
        ("usage", *MARCH, "--by", "day,label:team", "-o", "html"),
        ("usage", *MARCH, "--breakdown", "-o", "json"),
        ("usage", "--month", "2026-03", "--resource", GPU, "-o", "csv"),
    ],
    ids=lambda command: f"{command[0]}-{command[-1]}",
)
def test_a_command_gives_the_same_through_the_api_as_from_the_store(served, cluster, command):
    through_the_api = run(*command, "--cluster", "prod", kubeconfig=cluster.lab.kubeconfig)
    assert (through_the_api.status, through_the_api) == (0, run(*command, "--cluster", "prod", config=served.config))


def test_a_tenants_commands_read_the_namespace_of_their_context(served, users):
    assert [each["name"] for each in run("history", "-o", "json", kubeconfig=users.vision).json["workloads"]] == OWN
    (row,) = run("usage", *MARCH, "--by", "clusterQueue", "-o", "json", kubeconfig=users.vision).json["rows"]
    assert (row["hours"][GPU], row["quota_hours"], row["borrowed_hours"], row["unused_hours"]) == (
        OWN_HOURS,
        None,
        None,
        None,
    )
    assert run("explain", "vision/train", "-o", "json", kubeconfig=users.vision).json["gone"] is True
    refused = run("history", "-n", "speech", kubeconfig=users.vision)
    assert (refused.status, "you may not list workloadrecords" in refused.stderr) == (1, True)


def test_an_answer_in_another_releases_form_is_an_error_that_says_so(served, cluster):
    with Proxy(cluster.lab) as proxy:
        proxy.on("GET", "/workloadusages/").answer(200, {"result": {"since": 0, "until": 1, "extent": {}}})
        refused = run("usage", *MARCH, "-o", "csv", kubeconfig=proxy.kubeconfig)
    assert (refused.status, refused.stdout, "another release" in refused.stderr) == (1, "", True)


def test_a_deployed_config_that_names_a_file_in_the_pod_leads_to_the_api(served, cluster):
    data = {"config.yaml": "history: {url: /var/lib/kueue-gc/history.db}"}
    cluster.api.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "gc"}, "data": data}
    )
    found = run(
        "history", "speech/secret", "--config", "configmap:default/gc", "-o", "json", kubeconfig=cluster.lab.kubeconfig
    )
    assert found.json["workloads"][0]["uid"] == "uid-speech-secret"
