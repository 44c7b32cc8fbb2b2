"""The lab does what the other tests rely on it to do."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from tests.lab import objects, tools
from tests.lab.api import Api, ApiError, ref
from tests.lab.control_plane import Lab, allow
from tests.lab.crds import install_stand_in
from tests.lab.process import spawn
from tests.lab.waiting import wait_for

pytestmark = pytest.mark.e2e


@pytest.fixture
def client(lab, proxy):
    """The product's user, through the proxy."""
    api = Api(proxy.url, lab.ca_file, lab.token)
    yield api
    api.close()


@pytest.fixture
def get(lab, proxy):
    """Sends a GET through the proxy, and gives the response unread."""
    headers = {"Authorization": f"Bearer {lab.token}", "Accept-Encoding": "gzip"}
    with urllib3.connection_from_url(proxy.url, ca_certs=str(lab.ca_file), retries=False) as pool:
        yield lambda path, timeout=20: pool.request(
            "GET", path, headers=headers, preload_content=False, timeout=timeout
        )


def next_event(watch):
    line = b""
    while not line.endswith(b"\n"):
        line += watch.read(1)
    return json.loads(line)


def test_loaded_objects_keep_their_uids_and_times_and_can_be_changed(lab, namespace):
    job, workload = objects.finished_job(namespace, "train", ago=86400, cronjob="nightly")
    pods, group = objects.pod_group(namespace, "group", finished=60)
    loaded = [job, workload, objects.pod_of(job), *pods, group, objects.cron_job(namespace, "nightly")]
    assert lab.load(loaded) == len(loaded)
    for obj in loaded:
        stored = lab.api.get(*ref(obj), resourceVersion="0")
        assert obj["metadata"].items() <= stored["metadata"].items()
        lab.api.patch(*ref(obj), {"metadata": {"annotations": {"changed": "yes"}}})
    assert 4000 < len(json.dumps(workload, separators=(",", ":"))) < 5000


def test_a_big_load_is_in_the_watch_cache_on_return(lab, namespace):
    lab.load(objects.finished_job(namespace, f"run-{n}") for n in range(400))
    assert len(lab.api.list("Workload", namespace, resourceVersion="0")) == 400


def test_a_terminating_workload_goes_with_its_finalizer(lab, namespace):
    workload = objects.workload(namespace=namespace, name="held", terminating=120)
    lab.load(workload)
    lab.api.patch(*ref(workload), [{"op": "remove", "path": "/metadata/finalizers/0"}])
    assert lab.api.find(*ref(workload)) is None


def test_purging_leaves_nothing_of_a_namespace(lab):
    lab.load(objects.namespace("purged"), objects.finished_job("purged", "train"))
    lab.purge("purged")
    assert lab.api.list("Job", "purged") == lab.api.list("Workload", "purged") == []
    assert lab.api.find("Namespace", None, "purged") is None


def test_a_stand_in_serves_only_its_current_versions(lab, namespace):
    install_stand_in(lab.api, "lab.example", "Widget", ["v2"], unserved=["v1"])
    lab.load(objects.custom("lab.example/v1", "Widget", namespace, "old"))
    assert lab.api.get("Widget", namespace, "old")["apiVersion"] == "lab.example/v2"
    assert not lab.api.answers("/apis/lab.example/v1/widgets")


def test_the_audit_log_shows_a_users_requests_and_not_the_labs(lab, namespace):
    user = lab.user([allow("list", "jobs")], namespace)
    api = Api(lab.url, lab.ca_file, user.token)
    mark = lab.audit.mark()
    lab.api.list("Pod", namespace)
    api.list("Job", namespace)
    with pytest.raises(ApiError):
        api.delete("Job", namespace, "train")
    seen = [(r.user, r.verb, r.code) for r in lab.audit.requests(mark, namespace=namespace)]
    assert seen == [(user.name, "list", 200), (user.name, "delete", 403)]


def test_the_api_server_comes_back_with_its_data(lab, namespace, client):
    client.get("Namespace", None, namespace)
    lab.stop_apiserver()
    assert not lab.api.answers("/readyz")
    lab.start_apiserver()
    assert client.get("Namespace", None, namespace)


def test_the_proxy_answers_for_as_many_turns_as_a_rule_has(proxy, client):
    proxy.on("GET", "^/version$", times=2, skip=1).answer(429)
    assert [client.answers("/version") for _ in range(4)] == [True, False, False, True]
    assert [request.status for request in proxy.seen("GET")] == [200, 429, 429, 200]


def test_the_proxy_can_lose_the_answer_to_a_delete_that_worked(lab, namespace, proxy, client):
    job = objects.job(namespace, "train")
    proxy.on("DELETE", "/jobs/").before(lambda _: lab.load(job)).lose_answer()
    with pytest.raises(urllib3.exceptions.ProtocolError):
        client.delete(*ref(job))
    assert proxy.seen("DELETE")[0].status == 200
    assert lab.api.find(*ref(job)) is None


def test_the_proxy_passes_gzip_on_and_can_cut_it_or_hang(lab, namespace, proxy, get):
    lab.load(objects.finished_job(namespace, f"run-{n}") for n in range(50))
    path = lab.api.path("Workload", namespace)
    assert len(get(path).data) > 5 * proxy.requests[-1].response_bytes
    proxy.on().cut_body()
    with pytest.raises(urllib3.exceptions.ProtocolError):
        get(path).read()
    proxy.on().hang()
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        get(path, timeout=0.3)


def test_the_proxy_streams_a_watch_and_can_expire_it(lab, namespace, proxy, get):
    watch = get(lab.api.path("Job", namespace) + "?watch=true&resourceVersion=0")
    lab.load(objects.job(namespace, "train"))
    assert next_event(watch)["type"] == "ADDED"
    assert proxy.open_watches()[0].response_bytes > 2000
    assert proxy.expire_watches() == 1
    assert next_event(watch)["object"]["code"] == 410
    assert watch.read() == b""


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda proxy: proxy.drop_watches(), urllib3.exceptions.ProtocolError),
        (lambda proxy: proxy.cut_off(), urllib3.exceptions.ProtocolError),
        (lambda proxy: proxy.stall_watches(), urllib3.exceptions.ReadTimeoutError),
        (lambda proxy: proxy.cut_off(silently=True), urllib3.exceptions.ReadTimeoutError),
    ],
    ids=["dropped", "cut off", "stalled", "cut off silently"],
)
def test_a_broken_watch_passes_no_more_events(lab, namespace, proxy, get, fault, error):
    watch = get(lab.api.path("Job", namespace) + "?watch=true&resourceVersion=0", timeout=2)
    fault(proxy)
    lab.load(objects.job(namespace, "train"))
    with pytest.raises(error):
        next_event(watch)
    wait_for(lambda: not proxy.open_watches(), "the proxy to let go of the watch")


def test_nothing_passes_the_proxy_between_cut_off_and_restore(proxy, client):
    assert client.answers("/version")
    proxy.cut_off()
    assert not client.answers("/version")
    proxy.restore()
    assert client.answers("/version")


def test_a_server_can_have_only_the_older_kueue_api():
    with Lab(kueue_versions=["v1beta1"], audit=False) as lab:
        lab.load(objects.finished_job("default", "train"))
        assert lab.api.list("Workload")[0]["apiVersion"] == "kueue.x-k8s.io/v1beta1"
        assert not lab.api.answers("/apis/kueue.x-k8s.io/v1beta2")
    assert not lab.folder.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_a_child_outlives_the_thread_that_started_it_but_not_the_process():
    script = """
import threading, time
from tests.lab.process import spawn
thread = threading.Thread(target=spawn, args=[["/bin/sh", "-c", "sleep 0.3; echo alive; exec sleep 60"]])
thread.start()
time.sleep(60)
"""
    root = Path(__file__).parents[2]
    with spawn([sys.executable, "-c", script], cwd=root, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"alive\n"
        parent.kill()
        parent.communicate(timeout=20)  # the pipe stays open for as long as the child lives


def test_a_half_done_install_is_not_taken_as_done(tmp_path, monkeypatch):
    def fail(spec, folder):
        (folder / "half").touch()
        raise OSError("no network")

    monkeypatch.setenv("KUEUE_LAB_CACHE", str(tmp_path))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr(tools, "_install_package", fail)
    for _ in range(2):
        with pytest.raises(tools.Unavailable, match="no network"):
            tools.tool("helm")
