from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from kueue_gc.core.durations import format_time
from kueue_gc.history.records.record import RecordOutcome
from tests.history import stores
from tests.history.api.scene import Cluster
from tests.history.stores import at, fill, gpus, make_record, ran

url = stores.url

TEAM = {"team": "vision"}
THIS_CLUSTER = [
    make_record(
        "vision/train",
        ran(1, 2, ended_by="Preempted", preemptor_uid="uid-speech-secret"),
        ran(2, 3, ended_by="Preempted", preemptor_uid="uid-vision-urgent"),
        ran(4, 5),
        labels=TEAM, evictions={"Preempted": 2}, created=1,
    ),
    make_record("vision/urgent", ran(3, 4, gpus(1)), created=3, labels=TEAM),
    make_record("vision/broke", ran(5, 6, gpus(2)), created=5, outcome=RecordOutcome.FAILED),
    make_record("vision/train", ran(0.5, 0.5), created=0.5, uid="uid-older-train", name="job-train-older"),
    make_record("vision/earlier-holder", ran(-9, 1, gpus(100)), created=-9),
    make_record("speech/secret", ran(2, 3, gpus(1000)), created=2, labels={"team": "speech"}),
    make_record("gone/job", ran(2, 3, gpus(1)), created=2),
]  # fmt: skip
OTHER_CLUSTER = [replace(make_record("vision/elsewhere", ran(1, 2, gpus(10_000)), created=9), labels=TEAM)]
UNNAMED_CLUSTER = [make_record("vision/unnamed", ran(1, 2, gpus(100_000)), created=9)]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), controllers=("namespace",)) as cluster:
        for name in ("vision", "speech"):
            cluster.old_namespace(name, format_time(at(0)))
        yield cluster


@pytest.fixture(scope="package")
def users(cluster):
    by_certificate, certificate = cluster.certificate_user("sam", "speech")
    return SimpleNamespace(vision=cluster.token_user("vision"), speech=by_certificate, certificate=certificate)


def shared_store(url):
    """Fills a store with three clusters' records, and gives the config of the one that is called prod."""
    fill(url, THIS_CLUSTER, "prod", recorded=[(at(0), at(48))])
    fill(url, OTHER_CLUSTER, "other", recorded=[(at(0), at(1))])
    fill(url, UNNAMED_CLUSTER, None)
    return {"clusterName": "prod", "history": {"url": url}}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def served(request, cluster, tmp_path_factory):
    is_file = request.param == "sqlite"
    url = (
        str(tmp_path_factory.mktemp("store") / "history.db")
        if is_file
        else request.getfixturevalue("postgres").database()
    )
    with cluster.serving(config := shared_store(url)) as serve, cluster.registered(serve):
        yield SimpleNamespace(serve=serve, config=config)
