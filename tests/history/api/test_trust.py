"""`serve` believes only the API server, checks each query with it, and refuses when it is in doubt."""

import json
import ssl

import pytest
import urllib3

from kueue_gc.history.api.front_proxy import FrontProxy, Peer
from kueue_gc.history.api.objects import StatusError
from kueue_gc.history.api.protocol import GROUP
from tests.api.authorities import Certificate
from tests.history.api.conftest import shared_store
from tests.history.api.scene import AUTHENTICATION, ROOT, Cluster
from tests.history.stores import GPU, at, sql
from tests.lab.control_plane import User, allow

RECORDS = f"{ROOT}/namespaces/vision/workloadrecords"
ADMIN = {"X-Remote-User": "lab-admin", "X-Remote-Group": "system:masters"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return shared_store(str(tmp_path_factory.mktemp("store") / "history.db"))


@pytest.fixture(scope="module")
def serve(cluster, config):
    with cluster.serving(config) as serve:
        yield serve


def status_of(serve, certificate, path=RECORDS, headers=ADMIN):
    """Gives None if the TLS handshake was refused."""
    try:
        return serve.get(path, certificate, headers)[0]
    except (urllib3.exceptions.HTTPError, ssl.SSLError, ConnectionError):
        return None


@pytest.mark.parametrize("path", [RECORDS, ROOT, "/openapi/v2"])
def test_a_request_that_is_not_the_api_servers_gets_nothing_whatever_its_headers(serve, cluster, tmp_path, path):
    strangers = {
        "no certificate": None,
        "a name that is not allowed": Certificate(tmp_path, "somebody", cluster.proxy_ca),
        "the CA of users": Certificate(tmp_path, "front-proxy", cluster.users_ca),
    }
    assert status_of(serve, cluster.proxy, path) == 200
    assert {who: status_of(serve, certificate, path) for who, certificate in strangers.items()} == {
        "no certificate": 401,
        "a name that is not allowed": 401,
        "the CA of users": None,
    }


def test_only_the_probes_need_no_certificate(serve):
    assert [status_of(serve, None, path) for path in ("/healthz", "/readyz", "/apis")] == [200, 200, 401]


def test_where_any_name_is_allowed_a_certificate_from_the_present_authority_is_still_needed():
    front_proxy = FrontProxy("new CA", [], ["X-Who"], [], [], [])
    peers = (Peer("new CA", ["anybody"]), Peer("new CA", None), Peer("old CA", ["anybody"]))
    assert list(map(front_proxy.is_api_server, peers)) == [True, False, False]


def test_the_user_is_read_from_the_headers_that_the_cluster_names():
    front_proxy = FrontProxy("CA", [], ["X-Who"], ["X-Id"], ["X-In"], ["X-More-"])
    headers = [("X-Remote-User", "root"), ("x-who", "sam"), ("X-Id", "7"), ("X-In", "a,b"), ("X-In", "c")]
    assert front_proxy.user([*headers, ("X-More-Acme.io%2fScopes", "read")]) == (
        "sam", "7", ["a,b", "c"], {"acme.io/scopes": ["read"]},
    )  # fmt: skip
    with pytest.raises(StatusError, match="did not say who"):
        front_proxy.user(headers[:1])


def test_each_query_is_reviewed_although_it_came_from_the_api_server(serve, cluster, users):
    sam = {"X-Remote-User": "sam", "X-Remote-Group": "team-speech"}
    paths = ("namespaces/speech/workloadrecords", "namespaces/vision/workloadrecords", "workloadusages/7d")
    assert [status_of(serve, cluster.proxy, f"{ROOT}/{path}", sam) for path in paths] == [200, 403, 403]


def test_the_review_is_of_the_very_verb_resource_and_name(serve, cluster):
    rule = allow("get", "workloadrecords", GROUP) | {"resourceNames": ["train"]}
    cluster.lab.grant(User("gita", "", None), [rule, allow("get", "workloadusages", GROUP)], "vision")
    expected = {"records/train": 200, "records/urgent": 403, "records": 403, "usages/7d": 200, "usages": 403}
    gita, prefix = {"X-Remote-User": "gita"}, f"{ROOT}/namespaces/vision/workload"
    assert {path: status_of(serve, cluster.proxy, prefix + path, gita) for path in expected} == expected


def test_a_user_with_hundreds_of_groups_is_answered(serve, cluster):
    groups = [("X-Remote-Group", f"group-{n}") for n in range(450)]
    assert status_of(serve, cluster.proxy, RECORDS, [*groups, *ADMIN.items()]) == 200


@pytest.mark.parametrize(
    ("headers", "answer"),
    [
        ([("X-Long", "a" * 20_000)], (200, "WorkloadRecordList")),
        ([("X-Long", "a" * 70_000)], (400, "Status")),
        ([("X-Long", "a" * 1000)] * 200, (400, "Status")),
        ([("X-Remote-Group", "a")] * 600, (400, "Status")),
    ],
    ids=["long", "too long", "too long together", "too many"],
)
def test_long_headers_get_an_answer_or_a_status(serve, cluster, headers, answer):
    status, text = serve.get(RECORDS, cluster.proxy, [*ADMIN.items(), *headers])
    assert (status, json.loads(text)["kind"]) == answer


def test_a_namespace_is_never_taken_for_a_glob(serve, cluster):
    assert json.loads(serve.get(f"{ROOT}/namespaces/*/workloadrecords", cluster.proxy, ADMIN)[1])["code"] == 404


@pytest.mark.parametrize("lacking", ["subjectaccessreviews", "namespaces"])
def test_without_a_review_or_the_namespace_a_query_is_refused_and_discovery_is_not(cluster, config, lacking):
    resources = " ".join({"subjectaccessreviews", "namespaces", "configmaps"} - {lacking})
    with cluster.serving(config, cluster.lab.user([allow("get create", resources)]).kubeconfig) as serve:
        assert [status_of(serve, cluster.proxy, path) for path in (RECORDS, ROOT)] == [503, 200]


def test_without_a_cluster_name_only_the_unnamed_records_are_served(cluster, config):
    with cluster.serving({"history": config["history"]}) as serve:
        items = json.loads(serve.get(f"{ROOT}/workloadrecords", cluster.proxy, ADMIN)[1])["items"]
    assert [each["record"]["owner"] for each in items] == ["Job/unnamed"]


def test_only_a_cluster_wide_request_gets_a_queues_figures(serve, cluster, config):
    sql(
        config["history"]["url"],
        f"INSERT INTO quota_periods VALUES ('prod', 'gpu', 'a100', '{GPU}', {at(0)}, NULL, 2, NULL, 1)",
    )

    def quota(scope):
        (row,) = json.loads(
            serve.get(f"{ROOT}{scope}/workloadusages/2026-03-02?by=clusterQueue", cluster.proxy, ADMIN)[1]
        )["usage"]["rows"]
        return row["quota_hours"]

    assert (quota(""), quota("/namespaces/vision")) == ({GPU: 48}, None)


def test_a_rotated_front_proxy_ca_and_a_renewed_certificate_are_followed(config, tmp_path):
    own = Certificate(tmp_path, "serve")
    with (
        Cluster(tmp_path, kueue_versions=(), audit=False) as cluster,
        cluster.serving(config | {"serve": {"certFile": own.file, "keyFile": own.key_file}}) as serve,
    ):
        address = tuple(serve.address.split(":"))
        assert (status_of(serve, cluster.proxy, ROOT), ssl.get_server_certificate(address)) == (200, own.pem)
        (tmp_path / "old").mkdir()
        old = Certificate(tmp_path / "old", "front-proxy", cluster.proxy_ca)

        # The API server keeps old CAs in its ConfigMap until they are taken out, as the last step of a rotation.
        cluster.lab.stop_apiserver()
        new_ca = Certificate(tmp_path, "proxy-ca", is_ca=True)
        new, renewed = Certificate(tmp_path, "front-proxy", new_ca), Certificate(tmp_path, "serve")
        cluster.lab.start_apiserver()
        cluster.api.patch(*AUTHENTICATION, {"data": {"requestheader-client-ca-file": new_ca.pem}})

        serve.wait_for(lambda: (status_of(serve, old, ROOT), status_of(serve, new, ROOT)) == (None, 200), "the new CA")
        assert ssl.get_server_certificate(address) == renewed.pem
        with cluster.registered(serve):
            assert len(cluster.api.request("GET", f"{ROOT}/workloadrecords")["items"]) == 7
