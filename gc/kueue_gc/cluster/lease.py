"""Reads, saves and finds the Leases of kueue-gc's daemons. `sweep/brakes/lease_state.py` says what is on one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.api.resources import LEASES
from kueue_gc.cluster.gate import save_lease
from kueue_gc.config.settings import Settings

Lease = dict[str, Any]

# A daemon that leads puts this label on its Lease. So can anybody who may write a Lease, in any namespace.
DAEMON_LABEL = "kueue-gc/daemon"
_USUAL_LEASE = ("kueue-gc", "kueue-gc")
_MOST_LIST_BYTES = 4 << 20


@dataclass(frozen=True)
class LeaseClient:
    """Reads and saves the Lease of one name."""

    client: Client
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def without_retries(self) -> "LeaseClient":
        return replace(self, client=self.client.without_retries())

    def blank(self) -> Lease:
        return {
            "apiVersion": f"{LEASES.group}/{LEASES.version}",
            "kind": "Lease",
            "metadata": {"namespace": self.namespace, "name": self.name},
            "spec": {},
        }

    def read(self) -> Lease | None:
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

    def read_existing(self) -> Lease:
        if (lease := self.read()) is None:
            raise ClusterError(
                f"there is no Lease {self}. Check the context, and name the daemon's with --lease NAMESPACE/NAME; "
                "it has one only with leaderElection.enabled"
            )
        return lease

    def read_if_allowed(self) -> Lease | None:
        try:
            return self.read()
        except ClusterError as error:
            if error.is_forbidden:
                return None
            raise

    def save(self, lease: Lease) -> None:
        save_lease(self.client, lease)


def configured_lease(client: Client, settings: Settings) -> LeaseClient:
    """Gives the config's Lease if it has one, and otherwise that of the chart's usual installation."""
    election = settings.leader_election
    if election.enabled or election.namespace:
        return LeaseClient(client, election.namespace or client.credentials.namespace, election.name)
    return LeaseClient(client, *_USUAL_LEASE)


class _LeaseList(msgspec.Struct):
    kind: Literal["LeaseList"]  # Any other answer would pass for a cluster without a daemon.
    items: list[Lease] | None


def labelled_leases(client: Client) -> list[Lease]:
    """Lists the Leases in all namespaces that claim to be a daemon's."""
    request = Request("list", LEASES.at(), {"labelSelector": DAEMON_LABEL})
    return client.read(request, _LeaseList, _MOST_LIST_BYTES).items or []


def find_daemons(client: Client, settings: Settings) -> list[Lease]:
    """Finds the Lease that somebody with this config means by "the daemon's". Several may fit."""
    configured, election = configured_lease(client, settings), settings.leader_election
    if election.namespace:
        return list(filter(None, [configured.read()]))
    guessed = list(filter(None, [configured.read_if_allowed()]))
    # With election on, the guess is the kubeconfig's namespace, where a `run --once` may have left a Lease of its own.
    if guessed and (is_labelled(guessed[0]) or not election.enabled):
        return guessed
    try:
        return labelled_leases(client) or guessed
    except ClusterError as error:
        if guessed and error.is_forbidden:
            return guessed
        raise


def is_labelled(lease: Lease) -> bool:
    return DAEMON_LABEL in labels_of(lease)


def labels_of(lease: Lease) -> Mapping[str, str]:
    return lease["metadata"].get("labels") or {}


def annotations_of(lease: Lease) -> Mapping[str, str]:
    return lease["metadata"].get("annotations") or {}


def with_metadata(lease: Lease, **fields: Mapping[str, str]) -> Lease:
    """Returns a copy with these `labels` or `annotations` in place of its own."""
    return {**lease, "metadata": {**lease["metadata"], **{key: dict(value) for key, value in fields.items()}}}


def claimed_until(spec: Mapping[str, Any]) -> float:
    """Returns when the Lease runs out, by its holder's clock.

    That is good enough to show or to give way by, and never to take over by.
    """
    try:
        renewed = datetime.fromisoformat(spec.get("renewTime") or "")
    except ValueError:  # It was never renewed, or in the year 0, which the API server accepts.
        return 0
    return renewed.timestamp() + float(spec.get("leaseDurationSeconds") or 0)
