"""Makes audits, and remembers the last scrape so that the next one can tell what is recent."""

from contextlib import suppress
from dataclasses import replace

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.http import WebError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.live_snapshot import read_snapshot
from kueue_gc.diagnosis.outage import read_kueue_lease
from kueue_gc.diagnosis.policy import to_audit_policy
from kueue_gc.diagnosis.rules.audit import Audit, make_audit
from kueue_gc.diagnosis.rules.queues import QueueSnapshot
from kueue_gc.diagnosis.scrape import FOLLOWER_ANSWERED, Scrape, admissions, scrape


class Auditor:
    def __init__(self) -> None:
        self._scraped: dict[str, Scrape] = {}  # This holds only the last scrape, under its URL.

    def audit(self, cluster: Cluster, settings: Settings, at: float | None = None) -> Audit:
        """What cannot be read is in the result. Only StoppedError is raised."""
        ahead = 0 if at is None else at - cluster.client.clock.now()
        stuck_after = settings.audit.stuck_after - ahead
        snapshot = read_snapshot(cluster, to_policy(settings), settings.audit.kueue_namespace, stuck_after)
        if snapshot.cluster_queues is None:  # Kueue may be down, and its conversion webhook with it.
            with suppress(ClusterError):
                snapshot = replace(snapshot, kueue_leads_until=read_kueue_lease(cluster, settings))
        url = settings.audit.metrics_url
        if url and snapshot.cluster_queues is not None:
            snapshot = self._with_scrape(snapshot, settings, url)
        if snapshot.kueue_leads_until is not None:  # A Kueue that leads now is taken to lead at `at` too.
            snapshot = replace(snapshot, kueue_leads_until=snapshot.kueue_leads_until + ahead)
        return make_audit(snapshot, to_audit_policy(settings.audit), cluster.client.clock.now() if at is None else at)

    def _with_scrape(self, snapshot: QueueSnapshot, settings: Settings, url: str) -> QueueSnapshot:
        try:
            current = scrape(settings.audit, settings.api.timeout)
        except WebError as error:
            return replace(snapshot, scrape_failure=str(error))
        if current is None:
            return replace(snapshot, warnings=(*snapshot.warnings, FOLLOWER_ANSWERED))
        previous, self._scraped = self._scraped.get(url), {url: current}
        return replace(snapshot, admissions=admissions(current, previous))
