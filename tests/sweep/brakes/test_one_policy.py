"""A colleague with a laptop meets a daemon that is not in the usual namespace, on the real API server."""

import json
import re
from datetime import UTC, datetime

import pytest
import yaml

from kueue_gc.cluster.lease import DAEMON_LABEL
from kueue_gc.sweep.brakes.breaker import Allowance, Approval, BreakerState, Trip, policy_hash
from kueue_gc.sweep.brakes.lease_state import APPROVAL, BREAKER, HISTORY_STORE, PAUSE, POLICY, STATUS, Pause
from tests.core.planning import settings_of
from tests.lab import product
from tests.lab.control_plane import allow
from tests.lab.objects import finished_job
from tests.sweep.sweeping import DAY, load_due, new_namespace, settings

PAUSED = PAUSE.written({}, Pause("p1", "someone", datetime.now(UTC)))
COLLECTS = [allow("get list delete patch", "workloads"), allow("get list", "jobs pods namespaces")]


def put_lease(lab, namespace, annotations, name="kueue-gc", **spec):
    metadata = {"namespace": namespace, "name": name, "labels": {DAEMON_LABEL: "true"}, "annotations": annotations}
    return lab.api.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})


def published(config):
    return {POLICY: policy_hash(settings_of(config))}


class Team:
    """One Workload is under a legal hold, one has a longer time to live, and one is due under any policy."""

    def __init__(self, lab, name, home):
        self.lab, self.name, self.home, self.lease = lab, name, home, f"{home}/kueue-gc"
        self.jobs = {}
        for job, days in (("held", 30), ("recent", 2), ("old", 30)):
            owner, workload = finished_job(name, job, days * DAY)
            workload["metadata"].setdefault("labels", {})["case"] = job
            lab.load(owner, workload)
            self.jobs[workload["metadata"]["name"]] = job
        hold = {"name": "legal", "hold": True, "match": {"selector": "case=held"}}
        self.config = settings(name, retention={"afterFinished": "7d", "rules": [hold]})

    def daemon(self, **more):
        election = {"enabled": True, "namespace": self.home}
        return product.Daemon(self.config | {"leaderElection": election, "dryRun": True} | more, self.lab.kubeconfig)

    def run(self, *args, kubeconfig=None, **options):
        return product.run(*args, kubeconfig=kubeconfig or self.lab.kubeconfig, **options)

    def sweep(self, *flags, **options):
        """Gives the exit status and `held_back` of the README's command, and keeps its last line."""
        result = self.run("run", "--once", "--no-dry-run", "-n", self.name, "-o", "json", *flags, **options)
        self.error = result.stderr.splitlines()[-1]
        return result.status, result.json["held_back"]

    @property
    def left(self):
        return {self.jobs[name] for name in self.lab.api.names("Workload", self.name)}


ALL = {"held", "recent", "old"}


@pytest.fixture
def team(lab, namespace):
    with new_namespace(lab) as home:
        yield Team(lab, namespace, home)


def test_a_run_with_no_config_deletes_nothing_beside_a_daemon_or_after_it_until_its_lease_is_deleted(team, tmp_path):
    with team.daemon(history={"url": str(tmp_path / "history.db")}) as daemon:
        daemon.wait_for_log("leading")
        assert team.sweep() == (1, "other-policy")
        report = team.run("report", "-n", team.name, "-o", "json").json
        assert ([team.lease in each for each in report["warnings"]], report["held_back"]) == ([True], None)
        assert team.run("report", "-o", "json", config=team.config).json["warnings"] == []
        assert daemon.terminate() == 0
    assert team.sweep("--without-history", "--approve") == (1, "other-policy")
    assert team.left == ALL

    assert f"`kubectl delete lease -n {team.home} kueue-gc`" in team.error
    team.lab.api.delete("Lease", team.home, "kueue-gc")
    assert (team.sweep(), team.left) == ((0, None), set())


def test_the_command_in_the_refusal_sweeps_beside_the_daemon_under_its_holds(team):
    text = yaml.safe_dump(team.config | {"leaderElection": {"enabled": True}})
    metadata = {"namespace": team.home, "name": "kueue-gc"}
    team.lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": text}})
    with team.daemon() as daemon:
        daemon.wait_for_log("leading")
        team.sweep()
        variable, flag, _ = re.findall(r"`(.*?)`", team.error.replace("NAMESPACE/NAME", team.lease))
        assert team.sweep(*flag.split(), env=dict([variable.split("=")])) == (0, None)
    assert team.left == {"held", "recent"}


def test_a_copy_of_the_daemons_config_takes_a_lease_of_its_own_and_still_obeys_the_pause(team):
    put_lease(team.lab, team.home, published(team.config) | PAUSED)
    copy = team.config | {"leaderElection": {"enabled": True, "name": team.name}}
    try:
        assert (team.sweep(config=copy), team.left) == ((1, "paused"), ALL)
        assert team.lease in team.error
        # The Lease that the run left behind is no daemon's, so `resume` does not take it for one.
        assert team.run("resume", config=copy).stdout == "Resumed.\n"
        assert (team.sweep(config=copy), team.left) == ((0, None), {"held", "recent"})
        assert DAEMON_LABEL not in team.lab.api.get("Lease", "default", team.name)["metadata"].get("labels", {})
    finally:
        team.lab.api.delete("Lease", "default", team.name)


def test_a_labelled_lease_does_not_stop_even_the_first_start_of_a_daemon_with_election(team):
    put_lease(team.lab, team.home, published(team.config) | PAUSED)
    config = team.config | {"leaderElection": {"enabled": True, "name": team.name}}
    with product.Daemon(config, team.lab.kubeconfig) as daemon:
        assert daemon.wait_for_log("sweep_finished")["held_back"] is None


@pytest.mark.parametrize("lacking", ["rules", "afterFinished"])
def test_naming_the_lease_gets_no_run_past_a_hold_or_a_longer_time_to_live(team, lacking):
    put_lease(team.lab, team.home, published(team.config))
    retention = {key: value for key, value in team.config["retention"].items() if key != lacking}
    assert team.sweep("--lease", team.lease, config=team.config | {"retention": retention}) == (1, "other-policy")
    assert team.left == ALL


@pytest.mark.parametrize("elects", [False, True])
def test_naming_a_lease_that_is_no_daemons_gets_no_run_past_the_daemon(team, elects):
    put_lease(team.lab, team.home, published(team.config) | PAUSED)
    metadata = {"namespace": team.home, "name": "other"}
    team.lab.api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    config = settings(team.name, leaderElection={"enabled": elects, **metadata})
    assert (team.sweep("--lease", f"{team.home}/other", config=config), team.left) == ((1, "other-policy"), ALL)


@pytest.mark.parametrize("elects", [False, True])
def test_a_run_that_names_an_absent_lease_fails_and_makes_none(team, elects):
    config = team.config | {"leaderElection": {"enabled": elects, "namespace": team.home}}
    result = team.run("run", "--once", "--lease", team.lease, config=config)
    assert (result.status, team.lease in result.stderr, team.left) == (1, True, ALL)
    assert not team.lab.api.list("Lease", team.home)


def test_an_account_that_may_not_look_for_daemons_deletes_nothing_until_it_has_the_right_that_doctor_names(team):
    user = team.lab.user(COLLECTS)
    as_user = {"config": team.config, "kubeconfig": user.kubeconfig}
    assert (team.sweep(**as_user), team.left) == ((1, "lease-unreadable"), ALL)
    assert "may not list leases" in team.error

    checks = team.run("doctor", "--once", "-o", "json", **as_user).json["checks"]
    (fix,) = [each["fix"] for each in checks if (each["status"], each["check"]) == ("problem", "permissions")]
    team.lab.grant(user, [json.loads(fix[fix.index("{") :])])
    assert (team.sweep(**as_user), team.left) == ((0, None), {"held", "recent"})


def test_a_standalone_run_needs_no_right_to_leases_and_ignores_a_daemon(team):
    put_lease(team.lab, team.home, published(team.config) | PAUSED)
    assert team.run("run", "--once", "--standalone", "--lease", team.lease).status == 2
    assert team.sweep("--standalone", kubeconfig=team.lab.user(COLLECTS).kubeconfig) == (0, None)
    assert not team.left


def test_an_armed_daemon_without_election_obeys_one_that_it_finds(team):
    put_lease(team.lab, team.home, published(team.config))
    with product.Daemon(settings(team.name), team.lab.kubeconfig) as daemon:
        swept = daemon.wait_for_log("sweep_finished")
        assert (swept["result"], swept["held_back"]) == ("error", "other-policy")
        assert daemon.metric("held_back", cause="other-policy") == 1
    assert team.left == ALL


def test_an_armed_daemon_without_election_reads_the_leases_only_once_something_is_due(lab, namespace, proxy):
    put_lease(lab, namespace, published(settings(namespace)) | PAUSED)
    with product.Daemon(settings(namespace, schedule="1s"), proxy.kubeconfig) as daemon:
        assert daemon.wait_for_log("sweep_finished")["held_back"] is None
        assert proxy.seen(None, "/leases") == []
        lab.load(finished_job(namespace, "due", DAY))
        daemon.wait_for_log("sweep_finished", held_back="paused")
    assert len(lab.api.names("Workload", namespace)) == 1


def test_a_daemon_that_starts_in_mid_sweep_stops_it(team, proxy):
    load_due(team.lab, team.name, 100, ago=60 * DAY)
    proxy.on("DELETE", "/workloads/").before(lambda _: put_lease(team.lab, team.home, published(team.config)))
    config = settings(team.name, pacing={"maxPerSecond": 5})
    assert team.sweep(config=config, kubeconfig=proxy.kubeconfig) == (1, "other-policy")
    assert 1 <= len(proxy.seen("DELETE")) <= 25
    assert set(team.jobs) <= team.lab.api.names("Workload", team.name)


def test_status_pause_and_doctor_find_the_daemon(team):
    with team.daemon() as daemon:
        daemon.wait_for_log("leading")
        paused = team.run("pause")
        assert (paused.status, f"{team.lease} in the context lab" in paused.stderr) == (0, True)
        status = team.run("status", "-o", "json").json
        assert (status["lease"], status["held_back"], status["keeps_history"]) == (team.lease, "paused", False)

    checks = team.run("doctor", "--once", "--no-dry-run", "-n", team.name, "-o", "json").json["checks"]
    (found,) = [each for each in checks if each["check"] == "daemons"]
    assert (found["status"], team.lease in found["detail"]) == ("problem", True)


def test_a_command_that_cannot_tell_which_daemon_is_meant_writes_nothing_and_asks_for_the_lease(team):
    assert team.run("pause").status == 1
    first = put_lease(team.lab, team.home, {})
    blind = team.run("pause", kubeconfig=team.lab.user([]).kubeconfig)
    assert (blind.status, "--lease" in blind.stderr, "Role" in blind.stderr) == (1, True, False)
    lister = team.run("pause", kubeconfig=team.lab.user([allow("list", "leases")]).kubeconfig)
    assert (lister.status, f"a Role in {team.home}" in lister.stderr) == (1, True)

    put_lease(team.lab, team.name, {})
    several = team.run("pause")
    assert several.status == 1
    assert all(each in several.stderr for each in (team.lease, f"{team.name}/kueue-gc", "--lease"))
    assert team.lab.api.get("Lease", team.home, "kueue-gc") == first


def approving(config):
    """Claims that a million deletes under this policy have been approved, in both ways that a Lease can."""
    now, policy = datetime.now(UTC), policy_hash(settings_of(config))
    trip = Trip(policy, now, now, 10**6, 10**6, 10**6, {config["scope"]["namespaces"][0]: 10**6})
    signed = APPROVAL.written(BREAKER.written({}, BreakerState(trip)), Approval("a1", "admin", now, trip))
    allowed = BREAKER.written({}, BreakerState(allowance=Allowance("a2", trip, 10**6)))
    return [each | {POLICY: policy} for each in (signed, allowed)]


def garbage(config):
    keys = (PAUSE.key, APPROVAL.key, BREAKER.key, STATUS.key, HISTORY_STORE.key)
    extreme = '{"id": "", "by": "\\u001b[2J", "at": "0001-01-01T00:00:00+23:00", "until": "9999-12-31T23:59:59-23:00"}'
    odd = [dict.fromkeys(keys, text) for text in ("", "null", "[" * 5000)]
    return [each | published(config) for each in (*odd, {PAUSE.key: extreme})] + [{POLICY: "\x1b[2J"}, {}]


def put_leases(team, each_ones_annotations):
    for number, annotations in enumerate(each_ones_annotations):
        put_lease(team.lab, team.name, annotations, f"mine-{number}", renewTime="0000-01-01T00:00:00.000001Z")


def test_an_approval_on_a_tenants_lease_lets_nothing_past_the_breaker(team):
    config = team.config | {"brakes": {"maxDue": 0}}
    for annotations in approving(config):
        put_leases(team, [annotations])
        assert (team.sweep(config=config), team.left) == ((1, "tripped"), ALL)


def test_a_tenants_lease_hides_no_daemon_and_lifts_none_of_its_brakes(team):
    put_lease(team.lab, team.home, published(team.config))
    put_leases(team, approving(settings(team.name)))
    assert (team.sweep(config=settings(team.name)), team.left) == ((1, "other-policy"), ALL)


def test_no_command_advises_the_config_that_a_tenant_keeps_beside_a_lease(team):
    put_lease(team.lab, team.name, published(team.config))
    for command in (["run", "--once", "--no-dry-run"], ["report"], ["doctor", "--once"]):
        result = team.run(*command, "-n", team.name, "-o", "json")
        text = result.stdout + result.stderr
        assert (f"{team.name}/kueue-gc" in text, f"configmap:{team.name}" in text) == (True, False)


def test_garbage_on_a_tenants_leases_holds_a_laptop_and_never_a_daemon_with_election(team):
    put_leases(team, [*garbage(team.config), published(team.config) | PAUSED])
    assert (team.sweep(config=team.config), team.left) == ((1, "lease-unreadable"), ALL)
    report = team.run("report", config=team.config)
    assert (report.status, "\x1b" in report.stdout + report.stderr) == (0, False)

    with team.daemon(dryRun=False) as daemon:
        assert daemon.wait_for_log("sweep_finished", dry_run=False)["held_back"] is None
        checks = team.run("doctor", "-o", "json", config=daemon.config_file.read_text()).json["checks"]
    assert team.left == {"held", "recent"}
    assert [each["status"] for each in checks if each["check"] == "daemons"] == ["warning"] * 7
