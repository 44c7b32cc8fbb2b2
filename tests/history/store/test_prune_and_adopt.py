"""A shorter `keep` waits for `store prune`, and a rebuilt cluster for `store adopt`."""

import math
import re
import time

import pytest

from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.history import check_history
from tests.core.planning import settings_of
from tests.history.recording.test_commands import NEVER, config, record
from tests.history.store.test_copy import contents
from tests.history.stores import DAY, START, fill, give_entry, make_record, ran, sql
from tests.history.test_commands import ask
from tests.lab import objects
from tests.lab.control_plane import Lab, allow
from tests.lab.product import Daemon, run

pytestmark = pytest.mark.e2e


def removed_days_ago(*days, namespace="a"):
    hours = {each: (time.time() - each * DAY - START) / 3600 for each in days}
    return [
        make_record(f"{namespace}/d{each}", ran(hour - 2, hour - 1), created=hour - 2) for each, hour in hours.items()
    ]


def kept(url):
    return sorted(uid.removeprefix("uid-") for (uid,) in sql(url, "SELECT uid FROM workloads"))


def keeps(url):
    return dict(sql(url, "SELECT cluster, keep FROM clusters"))


def prune(url, keep=None, cluster="prod"):
    return ask(url, "store", "prune", "--yes", KUEUE_GC_CLUSTER_NAME=cluster, KUEUE_GC_HISTORY__KEEP=keep)


def doctor(url, keep):
    return check_history(settings_of({"clusterName": "prod", "history": {"url": url, "keep": keep}}))


def test_prune_erases_and_stores_a_shorter_keep_for_the_configured_name_only(url):
    fill(url, [*removed_days_ago(5, 50, 500), make_record("a/live")])
    fill(url, removed_days_ago(500, namespace="theirs"), cluster="east")
    for cluster in ("prod", "east"):
        give_entry(url, cluster, keep=math.inf)
    assert "store prune" in doctor(url, "30d").fix

    assert "erases 2 of the 4 records" in prune(url, "30d")

    assert (kept(url), keeps(url)) == (["a-d5", "a-live", "theirs-d500"], {"prod": 30 * DAY, "east": math.inf})
    assert "store prune" not in str(doctor(url, "30d"))
    assert sql(url, "SELECT count(*) FROM allocations WHERE cluster = 'prod'") == [(1,)]
    prune(url, "90d")
    assert keeps(url)["prod"] == 30 * DAY


@pytest.mark.parametrize("stored", [math.inf, None], ids=["never", "none yet"])
def test_prune_without_the_daemons_config_erases_nothing(url, stored):
    fill(url, removed_days_ago(500))
    give_entry(url, "prod", keep=stored)
    before = contents(url)

    with pytest.raises(ConfigError, match="keep is not set"):
        prune(url)
    with pytest.raises(OperationError, match="has nothing of cluster typo"):
        prune(url, "1d", cluster="typo")
    assert contents(url) == before


def test_a_daemon_erases_nothing_for_a_shorter_keep_until_somebody_prunes(lab, namespace, url):
    def settings(keep):
        return config(namespace, url, schedule=NEVER, history={"url": url, "keep": keep})

    def progress():
        return sql(url, "SELECT max(ended_at) FROM recordings")[0][0] or 0

    fill(url, removed_days_ago(5, 500))
    with Daemon(settings("never"), lab.kubeconfig) as daemon:
        daemon.wait_for(lambda: keeps(url) == {"prod": math.inf}, "it to store its keep")
        daemon.write_config(settings("18m"))
        daemon.wait_for_log("config_refused")
    with Daemon(settings("18min"), lab.kubeconfig) as daemon:
        daemon.wait_for(lambda: "store prune" in daemon.stderr, "it to say that the keep waits")
        said_at = time.time()
        daemon.wait_for(lambda: progress() > said_at + 2, "it to have had time to prune")
        assert kept(url) == ["a-d5", "a-d500"]

        unanswered = run("store", "prune", config=settings("18min"))
        assert (unanswered.status, kept(url), keeps(url)) == (1, ["a-d5", "a-d500"], {"prod": math.inf})
        assert run("store", "prune", config=settings("18min"), stdin="y\n").status == 0
        pruned_at = time.time()
        daemon.wait_for(lambda: progress() > pruned_at, "it to save its progress again")
        assert (kept(url), keeps(url)) == ([], {"prod": 1080})


@pytest.fixture(scope="module")
def rebuilt():
    with Lab(audit=False) as lab:
        yield lab


def uid_of_cluster(lab):
    return lab.api.get("Namespace", None, "kube-system")["metadata"]["uid"]


def test_a_rebuilt_cluster_under_the_old_name_gets_a_message_whose_command_works(lab, namespace, rebuilt, url):
    settings, running = config(namespace, url), objects.job(namespace, "running", "running")
    lab.load(running, old := objects.workload(running))
    assert run("run", "--once", config=settings, kubeconfig=lab.kubeconfig).status == 0
    rebuilt.namespace(namespace)
    rebuilt.load(pair := objects.finished_job(namespace, "due", ago=DAY))
    before = contents(url)

    def there(*args, **options):
        return run(*args, config=settings, kubeconfig=rebuilt.kubeconfig, **options)

    refused = there("run", "--once")
    assert (refused.status, contents(url), len(rebuilt.api.names("Workload", namespace))) == (1, before, 1)
    check = next(each for each in there("doctor", "-o", "json").json["checks"] if each["check"] == "history")
    assert (check["status"], "kueue-gc store adopt" in check["fix"]) == ("problem", True)

    command = re.search("`kueue-gc (store adopt.*?)`", refused.stdout + refused.stderr)[1].split()
    assert there(*command, stdin="y\n").status == 0
    assert contents(url)["workloads"] == before["workloads"]

    assert there("run", "--once").status == 0
    assert (record(url, pair[1]).removed_by, record(url, old).removed_at is None) == ("kueue-gc", False)
    assert sql(url, "SELECT uid FROM clusters") == [(uid_of_cluster(rebuilt),)]


def test_adopt_refuses_the_wrong_context_and_an_account_that_cannot_tell(lab, url):
    def adopt(kubeconfig=lab.kubeconfig):
        return ask(url, "store", "adopt", "--yes", "--kubeconfig", str(kubeconfig), KUEUE_GC_CLUSTER_NAME="prod")

    fill(url, [make_record("a/one")])
    give_entry(url, "prod", uid="elsewhere", daemon_seen_at=time.time())
    with pytest.raises(OperationError, match="recording cluster prod elsewhere"):
        adopt()
    give_entry(url, "prod", uid="elsewhere")
    give_entry(url, "staging", uid=uid_of_cluster(lab), daemon_seen_at=time.time())
    with pytest.raises(OperationError, match="recording this cluster as cluster staging"):
        adopt()
    give_entry(url, "staging", uid=uid_of_cluster(lab))
    with pytest.raises(OperationError, match="kube-system"):
        adopt(lab.user([allow("get", "pods")]).kubeconfig)
    assert dict(sql(url, "SELECT cluster, uid FROM clusters"))["prod"] == "elsewhere"

    give_entry(url, "prod")  # A migrated store has records, and no UID yet.
    adopt()
    assert dict(sql(url, "SELECT cluster, uid FROM clusters"))["prod"] == uid_of_cluster(lab)
    assert "nothing changes" in adopt()
