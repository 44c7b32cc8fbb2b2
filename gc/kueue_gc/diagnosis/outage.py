"""Notices between two audits that Kueue has gone down or come back. It costs one GET of Kueue's Lease."""

from dataclasses import replace

from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.queue_reader import kueue_leads_until
from kueue_gc.diagnosis.rules.audit import Audit
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.diagnosis.rules.queue_findings import kueue_down

# With the Lease's 15s and the finding's minute of grace, that leaves over a minute of three for the audit and the post.
CHECK_EVERY = "20s"


class OutageCheck:
    """Compares Kueue's Lease with what one audit found. Each audit gets a new check."""

    def __init__(self, audit: Audit) -> None:
        self._was_down = any(finding.kind is FindingKind.KUEUE_DOWN for finding in audit.findings)
        self._refused = False

    def changed(self, cluster: Cluster, settings: Settings) -> bool:
        """A Lease that cannot be read is no change. The next audit reports that."""
        if self._refused:
            return False
        try:
            until = read_kueue_lease(cluster, settings)
        except ClusterError as error:
            self._refused = error.is_refusal
            return False
        down = kueue_down(until, settings.audit.kueue_namespace, cluster.client.clock.now()) is not None
        return down != self._was_down


def read_kueue_lease(cluster: Cluster, settings: Settings) -> float:
    """Returns when Kueue's Lease expires. A failed read is not tried again."""
    return kueue_leads_until(replace(cluster, client=cluster.client.without_retries()), settings.audit.kueue_namespace)
