"""kubectl and Python's client get whole lists, distinct names and a schema, through a real API server."""

import json
import re
from types import SimpleNamespace

import jsonschema
import kubernetes
import pytest
import urllib3

from kueue_gc.history.api.protocol import GROUP
from kueue_gc.history.records.record import Shrink
from tests.history.api.scene import ROOT
from tests.history.stores import GPU, at, fill, gpus, make_record, ran, sql
from tests.lab.product import run
from tests.lab.waiting import wait_for

MANY = [make_record(f"vision/n{n}", ran(1, 2), created=n / 2000) for n in range(1200)]
GROUP_OF_PODS = {"name": "group", "owner_kind": None, "owner_name": None}
# The pod group ran three times. A Job has since taken the name of another.
RUN_AGAIN = [
    *(make_record("speech/group", ran(n, n + 1), created=n, uid=f"run-{n}", **GROUP_OF_PODS) for n in (1, 2, 3)),
    make_record("speech/x", ran(4, 5), created=4, uid="pods", **GROUP_OF_PODS | {"name": "train"}),
    make_record(
        "speech/train", ran(14, 16, shrinks=(Shrink(at(15), gpus(4)),)), created=5, uid="job", labels={"a": "b"}
    ),
]


@pytest.fixture(scope="module")
def served(cluster, tmp_path_factory):
    url = str(tmp_path_factory.mktemp("store") / "history.db")
    fill(url, [*MANY, *RUN_AGAIN], recorded=[(at(0), at(48))])
    config = {"clusterName": "prod", "history": {"url": url}, "timeZone": "Asia/Tokyo"}
    with cluster.serving(config) as serve, cluster.registered(serve):
        yield SimpleNamespace(serve=serve, url=url)


@pytest.fixture
def kubectl(cluster, served):
    def kubectl(kubeconfig, *args):
        done = cluster.kubectl(kubeconfig, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return kubectl


def python_lists(kubeconfig, **options):
    with kubernetes.config.new_client_from_config(str(kubeconfig)) as client:
        api = kubernetes.client.CustomObjectsApi(client)
        return api.list_namespaced_custom_object(GROUP, "v1", "vision", "workloadrecords", **options)


def uids(document):
    return [each["metadata"]["uid"] for each in document["items"]]


def test_kubectl_and_pythons_client_each_read_1200_records_and_none_of_another_tenant(kubectl, users):
    expected = [each.uid for each in reversed(MANY)]
    assert uids(python_lists(users.vision)) == uids(python_lists(users.vision, watch=False)) == expected
    for chunk in ("--chunk-size=500", "--chunk-size=0"):
        assert uids(json.loads(kubectl(users.vision, "get", "wlr", "-o", "json", chunk))) == expected
    assert len(kubectl(users.vision, "get", "wlr", "--no-headers", "--chunk-size=0").splitlines()) == 1200


def test_a_list_that_fails_half_way_is_an_error_to_each_client(served, cluster, users):
    sql(served.url, f"UPDATE workloads SET images = '7' WHERE uid = '{MANY[100].uid}'")
    try:
        with pytest.raises(urllib3.exceptions.ProtocolError):
            python_lists(users.vision)
        done = cluster.kubectl(users.vision, "get", "wlr", "--chunk-size=0")
        assert (done.returncode, done.stdout) == (1, "")
    finally:
        sql(served.url, "UPDATE workloads SET images = '[]'")


def test_each_record_has_a_name_of_its_own_that_leads_back_to_it(kubectl, users):
    listed = json.loads(kubectl(users.speech, "get", "wlr", "-o", "json", "--chunk-size=2"))
    names = [each["metadata"]["name"] for each in listed["items"]]
    assert names == ["job-train-1f3c2", "train~pods", "group", "group~run-2", "group~run-1"]
    assert [line.split()[0] for line in kubectl(users.speech, "get", "wlr", "--no-headers").splitlines()] == names
    assert json.loads(kubectl(users.speech, "get", "wlr", *names, "-o", "json"))["items"] == listed["items"]
    assert re.findall(r"(?s)\nMetadata:.*? UID: +(\S+)", kubectl(users.speech, "describe", "wlr")) == uids(listed)
    for name, found in (("group", ["run-3", "run-2", "run-1"]), ("group~run-2", ["run-2"])):
        selected = kubectl(users.speech, "get", "wlr", "-o", "json", f"--field-selector=metadata.name={name}")
        assert uids(json.loads(selected)) == found


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
def test_kubectl_explains_both_resources(served, cluster, users, output):
    def explained(what):
        return cluster.kubectl(users.vision, "explain", what, "-o", output).stdout

    wait_for(lambda: re.search(r"record\s+<Object>", explained("workloadrecords")), "the API server to fetch OpenAPI")
    assert re.search(r"amount\s+<number>", explained("workloadrecords.record.runs.usage"))
    assert re.search(r"hours\s+<map\[string\]number>", explained("workloadusages.usage.rows"))


def strict(schema):
    """Turns OpenAPI into a JSON Schema that allows no field more or less."""
    if "properties" in schema:
        properties = {name: strict(each) for name, each in schema["properties"].items()}
        schema = schema | {"properties": properties, "required": list(properties), "additionalProperties": False}
    for key in ("items", "additionalProperties"):
        schema = schema | ({key: strict(schema[key])} if schema.get(key) else {})
    return schema | ({"type": [schema["type"], "null"]} if schema.get("nullable") else {})


@pytest.mark.parametrize(
    ("kind", "field", "path"),
    [("WorkloadRecord", "record", "workloadrecords/train"), ("WorkloadUsage", "usage", "workloadusages/2026-03")],
)
def test_the_schema_has_exactly_the_fields_of_an_answer(served, cluster, kind, field, path):
    document = json.loads(served.serve.get(f"/openapi/v3{ROOT}", cluster.proxy)[1])
    schema = document["components"]["schemas"][f"kueue-gc.history.v1.{kind}"]["properties"][field]
    answer = cluster.api.request("GET", f"{ROOT}/namespaces/speech/{path}")[field]
    assert [each.message for each in jsonschema.Draft7Validator(strict(schema)).iter_errors(answer)] == []


def test_a_commands_dates_are_in_the_servers_zone_unless_its_own_config_sets_one(kubectl, users):
    def usage(*period, config=None):
        return run("usage", *period, "-o", "json", config=config, kubeconfig=users.speech).json

    of_kubectl = json.loads(kubectl(users.speech, "get", "wlu", "2026-03-03", "-o", "json"))["usage"]
    assert (of_kubectl["since"], of_kubectl["rows"][0]["hours"]) == ("2026-03-02T15:00:00Z", {GPU: 4})
    assert usage("--since", "2026-03-03", "--until", "2026-03-04") == of_kubectl
    assert usage("--month", "2026-03")["since"] == "2026-02-28T15:00:00Z"
    assert usage("--month", "2026-03", config={"timeZone": "UTC"})["since"] == "2026-03-01T00:00:00Z"
    assert "Asia/Tokyo" in run("history", kubeconfig=users.speech).stdout
