"""Each alert firing and not firing, by `promtool test rules`."""

import json
import re

import pytest
import yaml

from kueue_gc.core.durations import parse_duration
from kueue_gc.diagnosis.audit.figures import Check
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.sweep.brakes.brake import Cause, CauseKind
from tests.deploy.chart import DEPLOY, ROOT, WITH_HISTORY_API, only, quietly, render

RULES = DEPLOY / "monitoring" / "alerts.yaml"


def camel(words):
    return words.title().replace("-", "")


def has_own_alert(kind):
    return f"KueueGc{camel(kind)}" in RULES.read_text()


SWEPT = 'last_success_timestamp_seconds{task="sweep"}'
AUDITED = 'last_success_timestamp_seconds{task="audit"}'
DUE = 'workloads{action="delete",reason="expired"}'
FAILED = 'deletes_total{outcome="failed"}'
REFUSED = 'config_reloads_total{result="error"}'
UNSENT = 'notifications_total{result="error"}'
SENT = 'notifications_total{result="success"}'
PAUSED, TRIPPED, SHUT = (f'held_back{{cause="{each}"}}' for each in ("paused", "tripped", "outside-window"))
LAG = "history_lag_seconds{}"
API_DOWN, OTHER_API_DOWN = (
    f'aggregator_unavailable_apiservice{{name="{name}"}}' for name in ("v1.history.kueue-gc", "v1beta1.metrics.k8s.io")
)
STANDBY = 'leader{instance="standby"}'
BREACHES = {check: f'audit_breach{{cluster_queue="gpu",check="{check}"}}' for check in Check}
FINDINGS = {kind: f'audit_findings{{kind="{kind}"}}' for kind in FindingKind if has_own_alert(kind)}

# In promtool's notation, with a sample each minute: "5+2x100" starts at 5 and adds 2 a hundred times.
# An x with no number goes on to the end of the case.
ZERO, ONE, NOW = "0x", "1x", "0+60x"
HEALTHY = {
    "leader{}": ONE,
    STANDBY: ZERO,
    SWEPT: NOW,
    AUDITED: NOW,
    DUE: "20x",
    PAUSED: ZERO,
    TRIPPED: ZERO,
    SHUT: ZERO,
    API_DOWN: ZERO,
}
HEALTHY |= dict.fromkeys(
    ("dry_run{}", LAG, FAILED, REFUSED, UNSENT, SENT, *BREACHES.values(), *FINDINGS.values()), ZERO
)


# How the series differ from healthy ones (None: absent), the time to look, and the only alert that fires then.
CASES = {
    "all is well": ({}, "2h", None),
    "only standbys": ({"leader{}": ZERO, SWEPT: None, AUDITED: None}, "30m", "NoLeader"),
    "nothing is scraped": (dict.fromkeys(HEALTHY), "10m", "NoLeader"),
    "scrapes stopped": (dict.fromkeys(HEALTHY) | {"leader{}": "1x3 stale"}, "12m", "NoLeader"),
    "a change of leader": ({"leader{}": "1x5 0x20", STANDBY: "0x7 1x20"}, "7m", None),
    "sweeps stopped succeeding": ({SWEPT: ZERO}, "80m", "NoRecentSweep"),
    "sweeps stopped a short while ago": ({SWEPT: ZERO}, "59m", None),
    "no sweep ever succeeded": ({SWEPT: None}, "20m", "NoRecentSweep"),
    "the first sweep is under way": ({SWEPT: None}, "10m", None),
    "a restart forgot a recent success": ({SWEPT: "0+60x30 stale"}, "80m", None),
    "audits stopped succeeding": ({AUDITED: ZERO}, "80m", "NoRecentAudit"),
    "deletes keep failing": ({FAILED: "0+1x60"}, "30m", "DeletesFailing"),
    "one sweep had failures": ({FAILED: "0 0 50x60"}, "16m", None),
    "a large backlog grows": ({DUE: "5000+10x200"}, "2h", "BacklogGrowing"),
    "a large backlog shrinks": ({DUE: "5000-10x200"}, "2h", None),
    "a small backlog grows": ({DUE: "0+1x200"}, "2h", None),
    "a backlog grows in a pause": ({DUE: "5000+10x200", PAUSED: ONE}, "2h", None),
    "a backlog grows between windows": ({DUE: "5000+10x200", SHUT: ONE}, "2h", None),
    "a backlog grows behind the breaker": ({DUE: "5000+10x200", TRIPPED: ONE}, "2h", "BreakerTripped"),
    "a slip was taken back at once": ({TRIPPED: "0 1 1 0x"}, "7m", None),
    "a dry run would trip": ({"dry_run{}": ONE, TRIPPED: ONE}, "30m", None),
    "a pause is old, and restarted once": ({PAUSED: "1x1297 stale _x4 1x"}, "25h", "PauseForgotten"),
    "a dry run is new": ({"dry_run{}": ONE, DUE: "5000+1x"}, "2h", None),
    "a dry run is old, and restarted once": (
        {"dry_run{}": "1x597 stale _x4 1x", DUE: "5000x597 stale _x4 5000x"},
        "25h",
        "DryRunLeftOn",
    ),
    "a dry run is old, with little to collect": ({"dry_run{}": ONE}, "25h", None),
    "history stays behind": ({LAG: "0+60x30"}, "10m", "HistoryBehind"),
    "history was behind for two minutes": ({LAG: "0 60 120 0x20"}, "8m", None),
    "the history API stays down": ({API_DOWN: ONE}, "10m", "HistoryApiDown"),
    "the history API is down for an upgrade": ({API_DOWN: "0 1 1 1 0x"}, "7m", None),
    "another API is down": ({OTHER_API_DOWN: ONE}, "10m", None),
    "a config was refused": ({REFUSED: "0 0 1x200"}, "5m", "ConfigRefused"),
    "a config was refused long ago": ({REFUSED: "0 0 1x200"}, "2h", None),
    "no post gets through": ({UNSENT: "0+1x60"}, "45m", "SlackFailing"),
    "posts get through on a retry": ({UNSENT: "0+1x60", SENT: "0+1x60"}, "45m", None),
    **{f"{check} lasts": ({series: ONE}, "25m", f"Queue{camel(check)}") for check, series in BREACHES.items()},
    **{f"{check} in one audit": ({series: "1x15 0x15"}, "15m", None) for check, series in BREACHES.items()},
    **{f"{kind} is found": ({series: "2x20"}, "10m", camel(kind)) for kind, series in FINDINGS.items()},
    "a kind with no alert of its own is found": ({'audit_findings{kind="brand-new"}': "2x20"}, "10m", "OtherFinding"),
}


def rules(spec):
    return {rule["alert"]: rule for group in spec["groups"] for rule in group["rules"]}


@pytest.fixture(scope="module")
def alerts():
    return rules(yaml.safe_load(RULES.read_text()))


def full_name(selector):
    return selector if selector in (API_DOWN, OTHER_API_DOWN) else f"kueue_gc_{selector}"


def promtool_test(name, changes, at, firing, fleet):
    """Alone, the series have no cluster label. In a fleet, a healthy cluster shares the Prometheus."""
    minutes = int(parse_duration(at) / 60)
    ours = 'cluster="ill",' if fleet else ""
    clusters = {ours: HEALTHY | changes} | ({'cluster="well",': HEALTHY} if fleet else {})
    series = [
        {"series": full_name(selector).replace("{", f'{{{cluster}job="kueue-gc",'), "values": values}
        for cluster, its_series in clusters.items()
        for selector, values in its_series.items()
        if values
    ]
    # Another install's trouble, or its health, must change nothing.
    series.append({"series": 'kueue_gc_leader{job="another"}', "values": ONE})
    series.append({"series": 'kueue_gc_deletes_total{job="another",outcome="failed"}', "values": NOW})
    for each in series:
        each["values"] = re.sub("x$", f"x{minutes}", each["values"])
    expected = [{"labels": f'{{{ours}alertname="KueueGc{firing}"}}', "value": 1}] if firing else []
    firing_now = 'count by (cluster, alertname) (ALERTS{alertstate="firing"})'
    query = {"expr": firing_now, "eval_time": at, "exp_samples": expected}
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [query]}


@pytest.mark.usefixtures("promtool")
@pytest.mark.parametrize("fleet", [False, True], ids=["alone", "beside a healthy cluster"])
def test_each_alert_fires_in_its_own_case_and_in_no_other(tmp_path, alerts, fleet):
    # Among others, a cluster that was never scraped cannot be missed.
    cases = {name: case for name, case in CASES.items() if not (fleet and name == "nothing is scraped")}
    assert {f"KueueGc{firing}" for _, _, firing in CASES.values() if firing} == alerts.keys()
    # A whole day is evaluated less often, or it would take most of the time.
    for every, day_long in (("1m", False), ("10m", True)):
        tests = [promtool_test(name, *case, fleet) for name, case in cases.items() if (case[1] == "25h") is day_long]
        path = tmp_path / f"{every}.yaml"
        path.write_text(json.dumps({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": tests}))
        assert "SUCCESS" in quietly("promtool", "test", "rules", path)


def test_the_backlog_alert_knows_every_brake_that_holds_on_purpose(alerts):
    """A brake for a fault needs no mention, since it fails the sweep and so raises KueueGcNoRecentSweep."""
    (named,) = re.findall(r'cause=~"(.*?)"', alerts["KueueGcBacklogGrowing"]["expr"])
    assert set(named.split("|")) == {cause.value for cause in Cause if not cause.is_fault}


def test_every_brake_that_waits_for_a_person_has_an_alert_of_its_own(alerts):
    alerted = {cause for rule in alerts.values() for cause in re.findall(r'cause=~"([^|"]*)"', rule["expr"])}
    assert {cause.value for cause in Cause if cause.kind is CauseKind.OBJECTION} <= alerted <= set(Cause)


def test_each_alert_links_to_its_own_entry_in_the_runbook():
    values = WITH_HISTORY_API | {"prometheusRule": {"enabled": True, "runbookUrl": "https://wiki.example/runbook"}}
    alerts = rules(only(render(values), "PrometheusRule")["spec"])
    entries = re.findall(r"(?m)^### (.*)", (ROOT / "docs" / "runbook.md").read_text())
    links = {name: rule["annotations"]["runbook_url"] for name, rule in alerts.items()}
    assert links == {entry: f"https://wiki.example/runbook#{entry.lower()}" for entry in entries}


@pytest.mark.usefixtures("promtool")
def test_the_charts_rules_follow_its_values(alerts):
    chosen = {"enabled": True, "backlog": 2_000_000, "disabled": ["KueueGcDryRunLeftOn"], "alertLabels": {"team": "a"}}
    values = {"prometheusRule": chosen, "clusterLabel": "site", "config": {"audit": {"enabled": False}}}
    spec = only(render(values, release="blue", namespace="ops"), "PrometheusRule")["spec"]

    assert "SUCCESS" in quietly("promtool", "check", "rules", stdin=json.dumps(spec))
    left = rules(spec)
    assert {"KueueGcDryRunLeftOn", "KueueGcNoRecentAudit", "KueueGcHistoryApiDown"} <= alerts.keys() - left.keys()
    assert "> 2000000" in left["KueueGcBacklogGrowing"]["expr"]
    for rule in left.values():
        assert rule["expr"].count("{") == rule["expr"].count('{job="blue-kueue-gc",namespace="ops"')
        assert rule["labels"]["team"] == "a"
        assert rule["expr"].count(" by (") == rule["expr"].count(" by (site") > 0


@pytest.mark.parametrize(("labels", "namespace"), [({}, "ops"), ({"namespace": "monitoring"}, "monitoring")])
def test_every_alert_has_a_namespace_to_be_routed_by(labels, namespace):
    values = WITH_HISTORY_API | {"prometheusRule": {"enabled": True, "alertLabels": labels}}
    alerts = rules(only(render(values, namespace="ops"), "PrometheusRule")["spec"])
    assert {rule["labels"]["namespace"] for rule in alerts.values()} == {namespace}


@pytest.mark.parametrize("label", ["cluster", "site"])
def test_every_query_of_the_dashboard_is_about_the_chosen_cluster(label):
    objects = render({"dashboard": {"enabled": True}, "clusterLabel": label})
    (text,) = (each["data"]["kueue-gc.json"] for each in objects if "kueue-gc.json" in each.get("data", ()))
    dashboard = json.loads(text)
    chooser, *queries = (each["query"] for each in dashboard["templating"]["list"] if each["type"] == "query")
    queries += (target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ()))

    assert chooser == f"label_values(kueue_gc_build_info, {label})"
    assert [each for each in queries if each.count("kueue_gc_") != each.count(f'{{{label}="$cluster"')] == []
