"""Bundles the client, the discovery and the source of objects through which the program sees one cluster."""

from dataclasses import dataclass, field
from pathlib import Path

from kueue_gc.api.client import Client
from kueue_gc.api.lists import Lists, OnPage, Source
from kueue_gc.cluster.versions import KueueDiscovery


@dataclass(frozen=True)
class Cluster:
    client: Client
    discovery: KueueDiscovery
    source: Source
    # These UIDs are of pods that were found to be gone. A UID never comes back, so they are not asked for again.
    gone_pods: set[str] = field(default_factory=set)

    def name(self, configured: str | None) -> str | None:
        """Returns the name by which reports and alerts call this cluster."""
        return configured or self.client.credentials.context


def connect(kubeconfig: Path | None, context: str | None, timeout: float, on_page: OnPage | None = None) -> Cluster:
    """Returns a cluster that lists and does not watch, for a command that runs once. It makes no request yet."""
    from kueue_gc.api.credentials import Credentials  # This loads the `kubernetes` package, so it waits until now.

    client = Client(Credentials(kubeconfig, context), timeout)
    return Cluster(client, KueueDiscovery(client), Lists(client, on_page) if on_page else Lists(client))
