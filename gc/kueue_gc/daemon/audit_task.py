"""This module runs the daemon's audits, with their log lines, gauges and Slack messages."""

import threading
from collections.abc import Callable

import structlog

from kueue_gc.api.errors import StoppedError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.audit import Webhook
from kueue_gc.config.settings import Settings
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.schedule import Task
from kueue_gc.diagnosis.audit.alerts import Alerts, Notice, Patience
from kueue_gc.diagnosis.audit.auditor import Auditor, OutageCheck
from kueue_gc.diagnosis.audit.document import log_audit
from kueue_gc.diagnosis.audit.gauges import AuditGauges
from kueue_gc.diagnosis.audit.slack import notice_messages
from kueue_gc.diagnosis.audit.summary import Audit
from kueue_gc.slack.webhook import Slack, SlackError

log = structlog.get_logger()


class AuditTask:
    def __init__(self, metrics: Metrics, is_leader: Callable[[], bool]) -> None:
        self._metrics, self._is_leader = metrics, is_leader
        self._gauges = AuditGauges(metrics.registry)
        self._auditor = Auditor()
        self._slacks: dict[Webhook, Slack] = {}
        self._outage: OutageCheck | None = None
        self._lock = threading.Lock()  # This lock guards `_alerts` and `_latest`.
        self._alerts = Alerts()
        self._latest: tuple[Audit, Settings, str | None] | None = None
        self.posts = Task("notification", self._post)  # Posting is a task of its own, so that Slack can delay no audit.

    def run(self, cluster: Cluster, settings: Settings) -> None:
        if settings.audit.enabled and self._is_leader():
            try:
                self._audit(cluster, settings)
            except StoppedError:
                return
            except Exception:
                self._gauges.show(None)
                raise
        if not (settings.audit.enabled and self._is_leader()):
            self._withdraw()

    def kueue_changed(self, cluster: Cluster, settings: Settings) -> bool:
        """Says whether Kueue has gone down or come back since the last audit, so that the next should not wait."""
        outage = self._outage
        return bool(outage and outage.changed(cluster, settings))

    def _audit(self, cluster: Cluster, settings: Settings) -> None:
        # This is cleared first, or the outage check would ask for a slow audit again while it runs.
        self._outage = None
        audit = self._auditor.audit(cluster, settings)
        self._outage = OutageCheck(audit)
        self._gauges.show(audit)
        if not audit.errors:
            self._metrics.last_success.labels("audit").set_to_current_time()
        log_audit(audit)
        with self._lock:
            self._alerts.observe(audit)
            self._latest = audit, settings, cluster.name(settings.cluster_name)
        self.posts.trigger()

    def _withdraw(self) -> None:
        self._gauges.show(None)
        self._metrics.forget_success("audit")
        self._outage = None
        self._auditor = Auditor()  # The old auditor's last scrape would be too old to compare the next audit with.
        with self._lock:
            self._latest = None
        self.posts.end_run()

    def _post(self, stop: threading.Event) -> None:
        with self._lock:
            if not (self._latest and self._latest[1].slack.configured and self._is_leader()):
                return
            audit, settings, cluster = self._latest
            patience = Patience(settings.audit.for_, settings.audit.clear_after, settings.slack.repeat_after)
            route = settings.slack.webhook_for
            notices = list(self._alerts.due(audit, patience, lambda subject: route(subject) == route(None)))
        for webhook in settings.slack.webhooks:
            routed = [notice for notice in notices if route(notice.subject) == webhook]
            self._post_to(webhook, audit, cluster, routed, stop)

    def _post_to(
        self, webhook: Webhook, audit: Audit, cluster: str | None, notices: list[Notice], stop: threading.Event
    ) -> None:
        """Posts the notices to one webhook. A webhook that fails holds up no other."""
        slack = self._slacks.setdefault(webhook, Slack(webhook, self._metrics.count_notification))
        for text, posted in notice_messages(audit, cluster, notices):
            try:
                slack.post(text, stop)
            except SlackError as error:
                if not stop.is_set():
                    log.error("notification_failed", error=str(error), note="it is tried again after the next audit")
                return
            with self._lock:
                for notice in posted:
                    self._alerts.mark_posted(notice, audit.at)
            log.info("notification_sent", about={each.subject or "Kueue": sorted(each.problems) for each in posted})
