"""What the chart renders for the history API. The tests in tests/node run it."""

import base64
import json

import pytest

from tests.deploy.chart import WITH_HISTORY_API, attempt, only, render, template_args
from tests.deploy.test_chart import grants

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
IN_BASE64 = base64.b64encode(PEM.encode()).decode()


def with_api(**values):
    return WITH_HISTORY_API | {"historyApi": {"enabled": True, **values}}


def pod_spec(objects):
    return only(objects, "Deployment")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"historyApi": {"enabled": True}}, "but history is off"),
        (with_api(caBundle=PEM), "set historyApi.existingSecret too"),
        (with_api() | {"config": {"metrics": {"address": ":8443"}}}, "the same port"),
        (with_api() | {"config": {"serve": {"address": "127.0.0.1:8443"}}}, "probes can reach, such as :8443"),
        (with_api() | {"config": {"serve": {"certFile": "/a", "keyFile": "/b"}}}, "set historyApi.existingSecret"),
    ],
)
def test_the_chart_refuses_an_api_that_could_never_answer(values, message):
    result = attempt("helm", *template_args("--skip-schema-validation"), stdin=json.dumps(values))
    assert (result.status, message in result.stderr) == (1, True), result.stderr


def test_the_api_adds_only_the_rights_that_it_and_its_readers_need():
    without = render({"history": WITH_HISTORY_API["history"]})
    assert "APIService" not in {each["kind"] for each in without}
    assert {(resource, verb) for _, _, resource, verb in grants(render(with_api())) - grants(without)} == {
        ("subjectaccessreviews", "create"),
        ("apiservices", "get"),
        *((resource, verb) for resource in ("workloadrecords", "workloadusages") for verb in ("get", "list")),
    }


@pytest.mark.parametrize(
    ("aggregate", "roles"), [(True, {"aggregate-to-view", "batch-user", "batch-admin"}), (False, set())]
)
def test_only_the_right_to_read_history_joins_other_roles_and_a_value_stops_that(aggregate, roles):
    joined = {
        (each["metadata"]["name"], label.partition("/")[2])
        for each in render(with_api(aggregateRole=aggregate))
        for label in each["metadata"]["labels"]
        if label.startswith("rbac.")
    }
    assert joined == {("kueue-gc-history-reader", role) for role in roles}


@pytest.mark.parametrize(
    ("values", "trust"),
    [
        ({}, {"insecureSkipTLSVerify": True}),
        ({"existingSecret": "tls"}, {"insecureSkipTLSVerify": True}),
        ({"existingSecret": "tls", "caBundle": PEM}, {"caBundle": IN_BASE64}),
        ({"existingSecret": "tls", "caBundle": IN_BASE64}, {"caBundle": IN_BASE64}),
        ({"existingSecret": "tls", "annotations": {"team": "ops"}}, {"insecureSkipTLSVerify": True}),
        ({"existingSecret": "tls", "annotations": {"cert-manager.io/inject-ca-from": "ops/tls"}}, {}),
    ],
)
def test_the_certificate_is_verified_once_there_is_a_secret_and_its_ca(values, trust):
    service = only(render(with_api(**values)), "APIService")
    spec = service["spec"]
    assert service["metadata"].get("annotations") == values.get("annotations")
    assert {key: spec[key] for key in ("insecureSkipTLSVerify", "caBundle") if key in spec} == trust


def test_the_apis_port_is_open_to_the_api_server_however_few_may_read_the_metrics():
    policy = {"enabled": True, "from": [{"podSelector": {}}]}
    objects = render(with_api() | {"networkPolicy": policy})
    (port,) = pod_spec(objects)["containers"][1]["ports"]
    assert {"ports": [{"port": port["name"], "protocol": "TCP"}]} in only(objects, "NetworkPolicy")["spec"]["ingress"]

    peers = [{"ipBlock": {"cidr": "10.0.0.0/28"}}]
    ingress = only(render(with_api() | {"networkPolicy": policy | {"historyApiFrom": peers}}), "NetworkPolicy")
    assert [rule["from"] for rule in ingress["spec"]["ingress"]] == [policy["from"], peers]


def test_the_api_has_a_memory_limit_of_its_own():
    collector, api = pod_spec(render(with_api(resources={"limits": {"memory": "1Gi"}})))["containers"]
    assert [each["resources"]["limits"]["memory"] for each in (collector, api)] == ["512Mi", "1Gi"]


def test_the_longest_release_name_gives_two_services_with_valid_names():
    objects = render(with_api() | {"fullnameOverride": "x" * 63})
    names = {each["metadata"]["name"] for each in objects if each["kind"] == "Service"}
    assert [len(name) for name in names] == [63, 63]
    assert only(objects, "APIService")["spec"]["service"]["name"] in names - {"x" * 63}
