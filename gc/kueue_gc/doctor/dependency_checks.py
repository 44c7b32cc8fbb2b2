"""These check what kueue-gc works beside: the clock, Kueue, its metrics, the ProvisioningRequest API and Slack."""

import math
import time
from collections.abc import Iterator

import yaml

from kueue_gc.api.clock import ServerClock
from kueue_gc.api.http import WebError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.settings import Settings
from kueue_gc.core.owner_rules import lookup
from kueue_gc.diagnosis.audit.scrape import FOLLOWER_ANSWERED, scrape
from kueue_gc.diagnosis.reading.queues import (
    KUEUE_CONFIG_MAP,
    kueue_leads_until,
    read_admission_checks,
    read_kueue_config,
    read_provisioning_api,
)
from kueue_gc.diagnosis.rules.next_steps import kubectl
from kueue_gc.diagnosis.rules.queue_findings import install_api, kueue_down, provisioning_api_missing
from kueue_gc.diagnosis.rules.snapshot import PROVISIONING_CONTROLLER
from kueue_gc.doctor.result import CheckResult, Grade, some_of
from kueue_gc.slack.webhook import SlackError, webhook_url


def check_clock(clock: ServerClock) -> CheckResult:
    if clock.ahead_by is None:
        detail = "the API server's answer has no Date, so deletes go by this machine's clock alone"
        return CheckResult("clock", Grade.SKIPPED, detail)
    if clock.warning:
        fix = "Turn on time synchronisation on whichever is wrong. On a systemd machine, see: timedatectl"
        return CheckResult("clock", Grade.WARNING, clock.warning, fix)
    within = "a second" if abs(clock.ahead_by) <= 1 else f"{abs(clock.ahead_by) + 1:.0f}s"
    return CheckResult("clock", Grade.OK, f"this machine's clock is within {within} of the API server's")


def check_kueue_runs(cluster: Cluster, settings: Settings) -> Iterator[CheckResult]:
    namespace = settings.audit.kueue_namespace
    until = kueue_leads_until(cluster, namespace)
    if until == math.inf:
        detail = f"Kueue has no leader Lease in {namespace} (audit.kueueNamespace), so an outage would not be noticed"
        yield CheckResult("kueue-running", Grade.SKIPPED, detail)
    elif finding := kueue_down(until, namespace, time.time()):
        yield CheckResult("kueue-running", Grade.PROBLEM, finding.detail, finding.advice)
    else:
        yield CheckResult("kueue-running", Grade.OK, "Kueue renews its leader Lease")


def check_kueue_retention(cluster: Cluster, settings: Settings) -> Iterator[CheckResult]:
    namespace = settings.audit.kueue_namespace
    try:
        documents = [yaml.safe_load(text) for text in read_kueue_config(cluster, namespace)]
    except (yaml.YAMLError, ValueError, RecursionError):
        documents = []
    if not any(isinstance(document, dict) for document in documents):
        detail = f"there is no readable configuration in ConfigMap {namespace}/{KUEUE_CONFIG_MAP}"
        yield CheckResult("kueue-retention", Grade.SKIPPED, detail)
        return
    policies = (lookup(document, "objectRetentionPolicies.workloads") for document in documents)
    on = [
        f"{key}: {value}"
        for each in policies
        if isinstance(each, dict)
        for key, value in each.items()
        if value is not None
    ]
    if on:
        yield CheckResult(
            "kueue-retention",
            Grade.WARNING,
            f"Kueue's own objectRetentionPolicies is on ({some_of(on)}). It deletes Workloads whatever "
            "kueue-gc/keep and this config say",
            "Remove objectRetentionPolicies, and then restart Kueue: "
            + kubectl("edit", "-n", namespace, f"configmap/{KUEUE_CONFIG_MAP}"),
        )
    else:
        yield CheckResult("kueue-retention", Grade.OK, "Kueue's own objectRetentionPolicies is off")


def check_provisioning(cluster: Cluster, settings: Settings) -> Iterator[CheckResult]:
    checks = [check for check in read_admission_checks(cluster) if check.controller == PROVISIONING_CONTROLLER]
    if not checks:
        yield CheckResult("provisioning-api", Grade.OK, "no AdmissionCheck needs it")
        return
    api = read_provisioning_api(cluster)
    missing = [evidence for check in checks if (evidence := provisioning_api_missing(check, api))]
    for evidence in missing:
        yield CheckResult("provisioning-api", Grade.PROBLEM, evidence, str(install_api(settings.audit.kueue_namespace)))
    if not missing:
        yield CheckResult("provisioning-api", Grade.OK, f"it is served at {some_of(api.served)}")


def check_metrics(settings: Settings) -> CheckResult:
    url = settings.audit.metrics_url
    if not url:
        return CheckResult("kueue-metrics", Grade.SKIPPED, "audit.metricsUrl is not set; the audit works without it")
    try:
        queues = scrape(settings.audit, settings.api.timeout)
    except WebError as error:
        fix = (
            "Correct audit.metricsUrl, metricsTokenFile or metricsCaFile. Kueue serves HTTPS on port 8443. "
            "Unless cert-manager issues its certificate, that needs audit.metricsInsecureSkipVerify."
        )
        return CheckResult("kueue-metrics", Grade.PROBLEM, str(error), fix)
    detail = FOLLOWER_ANSWERED if queues is None else f"it has admissions for {len(queues):,} ClusterQueue(s)"
    if settings.audit.metrics_insecure_skip_verify and url.lower().startswith("https:"):
        risk = "can make up the figures" + (" and gets the token" if settings.audit.metrics_token_file else "")
        detail += f". audit.metricsInsecureSkipVerify is on, so whoever answers at that address {risk}"
        fix = "To verify it, have cert-manager issue Kueue's metrics certificate, and set audit.metricsCaFile instead."
        return CheckResult("kueue-metrics", Grade.WARNING, detail, fix)
    return CheckResult("kueue-metrics", Grade.OK, detail)


def check_slack(settings: Settings) -> CheckResult:
    if not settings.slack.configured:
        return CheckResult("slack", Grade.SKIPPED, "no webhook is set, so alerts go only to the log and the metrics")
    try:
        for webhook in settings.slack.webhooks:
            if webhook.url_file:
                webhook_url(webhook)
    except SlackError as error:
        return CheckResult("slack", Grade.PROBLEM, str(error), "Put the webhook's URL, and nothing else, in that file.")
    if not settings.slack.webhook_for(None):
        detail = "only slack.routes is set, so nothing is posted about other queues, or when Kueue itself is down"
        return CheckResult("slack", Grade.WARNING, detail, "Set slack.webhookUrlFile too.")
    return CheckResult("slack", Grade.OK, "a webhook is set. Nothing was posted; `kueue-gc audit --notify` tries it")
