"""Makes audits, and notices between two of them that Kueue has gone down or come back."""

from dataclasses import replace

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.http import WebError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.audit.scrape import FOLLOWER_ANSWERED, Scrape, admissions, scrape
from kueue_gc.diagnosis.audit.summary import Audit, make_audit
from kueue_gc.diagnosis.reading.cluster import ClusterSource
from kueue_gc.diagnosis.reading.queues import kueue_leads_until
from kueue_gc.diagnosis.reading.snapshot import read_snapshot
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.diagnosis.rules.queue_findings import kueue_down
from kueue_gc.diagnosis.rules.snapshot import Snapshot

# With the Lease's 15s and the finding's minute of grace, that leaves over a minute of three for the audit and the post.
OUTAGE_CHECK_EVERY = "20s"


class Auditor:
    """Audits a cluster. It remembers the last scrape, so that the next one can tell what is recent."""

    def __init__(self) -> None:
        self._scraped: dict[str, Scrape] = {}  # This holds only the last scrape, under its URL.

    def audit(self, cluster: Cluster, settings: Settings, at: float | None = None) -> Audit:
        """What cannot be read is in the result. Only StoppedError is raised."""
        source = ClusterSource(cluster, to_policy(settings), at=at)
        snapshot, url = read_snapshot(source, settings.audit), settings.audit.metrics_url
        if url and snapshot.cluster_queues is not None:
            snapshot = self._with_scrape(snapshot, settings, url)
        return make_audit(snapshot, settings.audit, source.now())

    def _with_scrape(self, snapshot: Snapshot, settings: Settings, url: str) -> Snapshot:
        try:
            current = scrape(settings.audit, settings.api.timeout)
        except WebError as error:
            return replace(snapshot, scrape_failure=str(error))
        if current is None:
            return replace(snapshot, warnings=(*snapshot.warnings, FOLLOWER_ANSWERED))
        previous, self._scraped = self._scraped.get(url), {url: current}
        return replace(snapshot, admissions=admissions(current, previous))


class OutageCheck:
    """Compares Kueue's Lease with what one audit found. Each audit gets a new check, which costs one GET."""

    def __init__(self, audit: Audit) -> None:
        self._was_down = any(finding.kind is FindingKind.KUEUE_DOWN for finding in audit.findings)
        self._refused = False

    def changed(self, cluster: Cluster, settings: Settings) -> bool:
        """A Lease that cannot be read is no change. The next audit reports that."""
        if self._refused:
            return False
        try:
            until = kueue_leads_until(
                replace(cluster, client=cluster.client.without_retries()), settings.audit.kueue_namespace
            )
        except ClusterError as error:
            self._refused = error.is_refusal
            return False
        down = kueue_down(until, settings.audit.kueue_namespace, cluster.client.clock.now()) is not None
        return down != self._was_down
