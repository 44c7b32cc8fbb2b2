"""One cluster, as the rest of the program sees it."""

from dataclasses import dataclass

from kueue_gc.cluster.client import Client
from kueue_gc.cluster.discovery import Discovery
from kueue_gc.cluster.lists import Source


@dataclass(frozen=True)
class Cluster:
    client: Client
    discovery: Discovery
    source: Source

    def name(self, configured: str | None) -> str | None:
        """What to call it in reports and alerts."""
        return configured or self.client.credentials.context
