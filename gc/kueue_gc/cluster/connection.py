"""One cluster, as the rest of the program sees it."""

from dataclasses import dataclass, field
from pathlib import Path

from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.lists import Lists, OnPage, Source
from kueue_gc.cluster.versions import KueueDiscovery


@dataclass(frozen=True)
class Cluster:
    client: Client
    discovery: KueueDiscovery
    source: Source
    gone_pods: set[str] = field(default_factory=set)  # UIDs that need not be asked after again, as none comes back

    def name(self, configured: str | None) -> str | None:
        """What to call it in reports and alerts."""
        return configured or self.client.credentials.context


def connect(kubeconfig: Path | None, context: str | None, timeout: float, on_page: OnPage | None = None) -> Cluster:
    """For a command that runs once, and so lists rather than watches. It makes no request yet."""
    client = Client(Credentials(kubeconfig, context), timeout)
    return Cluster(client, KueueDiscovery(client), Lists(client, on_page) if on_page else Lists(client))
