"""This module reads and saves one Lease on the API server."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import LEASES
from kueue_gc.cluster.gate import save_lease
from kueue_gc.config.settings import Settings

_USUAL_LEASE = ("kueue-gc", "kueue-gc")


@dataclass(frozen=True)
class LeaseObject:
    client: Client
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def blank(self) -> dict[str, Any]:
        return {
            "apiVersion": f"{LEASES.group}/{LEASES.version}",
            "kind": "Lease",
            "metadata": {"namespace": self.namespace, "name": self.name},
            "spec": {},
        }

    def read(self) -> dict[str, Any] | None:
        """Returns None if the API server says that there is no such Lease."""
        try:
            lease = self.client.get(LEASES.at(self.namespace, self.name), dict[str, Any])
        except ApiError as error:
            if error.says_gone(self.name):
                return None
            raise
        if lease.get("kind") != "Lease":  # Any other answer would pass for a Lease without a pause.
            raise ApiError(f"cannot get the Lease {self}: the answer is not what an API server sends")
        return self.blank() | lease

    def save(self, lease: Mapping[str, Any]) -> None:
        save_lease(self.client, lease)


def daemons_lease(client: Client, settings: Settings) -> tuple[str, str]:
    """Returns the namespace and name of the config's Lease, if it names one, or else of the chart's."""
    election = settings.leader_election
    if election.enabled or election.namespace:
        return election.namespace or client.credentials.namespace, election.name
    return _USUAL_LEASE


def annotations_of(lease: Mapping[str, Any]) -> Mapping[str, str]:
    return lease.get("metadata", {}).get("annotations") or {}


def with_annotations(lease: Mapping[str, Any], annotations: Mapping[str, str]) -> dict[str, Any]:
    return {**lease, "metadata": {**lease["metadata"], "annotations": dict(annotations)}}


def claimed_until(spec: Mapping[str, Any]) -> float:
    """Returns when the Lease runs out, by its holder's clock.

    That is good enough to show or to give way by, and never to take over by.
    """
    renewed = spec.get("renewTime")
    return datetime.fromisoformat(renewed).timestamp() + (spec.get("leaseDurationSeconds") or 0) if renewed else 0
