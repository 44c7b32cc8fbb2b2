"""The daemon's routes, metrics and log events, each of which is staged."""

from prometheus_client.parser import text_string_to_metric_families

from tests.lab import objects
from tests.lab.product import Daemon
from tests.lab.proxy import Proxy
from tests.lab.web import WebServer
from tests.tools.interface.facts import fields

_DAY = 86400
_FIXED_LABELS = ("result", "outcome", "task", "check", "kind", "action", "cause", "le")  # whose values are ours


def unconnected():
    with Daemon() as daemon:
        yield from event(daemon, "no_credentials")
        yield from _routes(daemon, "before it has a cluster")
        yield from metrics(daemon)
        yield f"the daemon exits {daemon.terminate()} on SIGTERM"


def connected(lab):
    """For a lab that `live.stage` has filled."""
    mixed, locked = lab.namespace("mixed"), lab.namespace("locked")
    lab.load(objects.finished_job(mixed, name, 2 * _DAY) for name in ("plain", "contested"))
    lab.load(objects.finished_job(locked, f"run-{n}", 2 * _DAY) for n in range(12))
    held = objects.job(mixed, "held", finished=2 * _DAY)
    lab.load(held, objects.workload(held, finished=2 * _DAY, finalizers=["example.com/hold"]))
    foreign = objects.custom("example.com/v1", "Unserved", mixed, "foreign")
    lab.load(objects.workload(foreign, finished=2 * _DAY))
    with Proxy(lab) as proxy, WebServer() as slack:
        proxy.on("DELETE", "/locked/", times=None).answer(403)
        proxy.on("DELETE", "/job-contested", times=None).answer(409)
        proxy.on("WATCH", "/jobs$", times=None).answer(403)
        proxy.on("WATCH", "/namespaces$", times=1).answer(500)
        no_lease = proxy.on(None, "/mixed/leases", times=None).answer(500)
        slack.answer(403, times=1)
        config = {
            "dryRun": False,
            "schedule": "1s",
            "scope": {"namespaces": ["mixe*", "locked"]},
            "audit": {"schedule": "1s", "clusterQueues": ["*", "none-*"]},
            "slack": {"webhookUrl": slack.url},
            "leaderElection": {"enabled": True, "namespace": mixed},
            "log": {"level": "debug"},
        }
        with Daemon(config, proxy.kubeconfig) as daemon:
            for name in ("started", "lease_failed", "standing_by"):
                yield from event(daemon, name)
            no_lease.remove()
            yield from _at_work(daemon)
            yield from _reloading(daemon, config)
            proxy.cut_off()
            yield from event(daemon, "audit_incomplete")
            yield from _routes(daemon, "during an outage")
            yield f"a leader exits {daemon.terminate()} on SIGTERM"
            for name in ("stopping", "lease_not_released", "stopped"):
                yield from event(daemon, name)


def _at_work(daemon):
    for name in (
        *("leading", "watch_refused", "watch_interrupted"),
        *("evidence_missing", "delete_skipped", "delete_failed", "finalizer_not_released", "deletes_set_aside"),
        *("audit_finding", "audit_warning", "notification_failed"),
    ):
        yield from event(daemon, name)
    yield from event(daemon, "workload_deleted", owner="Job/plain", reason="expired", outcome="deleted", failed=False)
    yield from event(daemon, "queue_audited", cluster_queue="general")
    yield from event(daemon, "notification_sent", opaque="about")
    yield from event(daemon, "sweep_finished", opaque="outcomes", result="error", dry_run=False)
    yield from _routes(daemon, "at work")


def _reloading(daemon, config):
    daemon.write_config(config | {"schedule": "soon"})
    yield from event(daemon, "config_refused")
    election = config["leaderElection"] | {"leaseDuration": "20s"}
    daemon.write_config(config | {"scope": {"namespaces": ["mixe*"]}, "leaderElection": election})
    yield from event(daemon, "restart_needed")
    yield from event(daemon, "config_reloaded")
    daemon.wait_for(lambda: daemon.metric("last_success_timestamp_seconds", task="sweep"), "a sweep that succeeds")
    yield from metrics(daemon)
    yield f"kueue_gc_workloads_deleted_total counts {daemon.metric('workloads_deleted_total', namespace='mixed')}"
    yield from (f"kueue_gc_{name} is {daemon.metric(name)} on an armed leader" for name in ("dry_run", "leader"))
    share = daemon.metric("audit_quota_reservation_ratio", cluster_queue="batch-ai-training-queue")
    yield f"kueue_gc_audit_quota_reservation_ratio is {share} at 95%"


def event(daemon, name, opaque=None, **chosen):
    """The first record with the `chosen` values. What is in its `opaque` field depends on timing."""
    record = daemon.wait_for_log(name, **chosen)
    yield f"event {name} has the level {record['level']}"
    yield from fields(
        f"event {name}", {key: type(value)() if key == opaque else value for key, value in record.items()}
    )


def _routes(daemon, when):
    return (f"{path} answers {daemon.get(path)[0]} {when}" for path in ("/metrics", "/healthz", "/readyz", "/nothing"))


def metrics(daemon):
    for family in text_string_to_metric_families(daemon.get("/metrics")[1]):
        for sample in family.samples:
            yield f"metric {sample.name} is a {family.type} with the labels {{{','.join(sorted(sample.labels))}}}"
            yield from (
                f"metric {sample.name} has {key}={sample.labels[key]}" for key in _FIXED_LABELS if key in sample.labels
            )
