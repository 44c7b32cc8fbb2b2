"""A connection to one cluster has a client, and finds the version of Kueue's kinds to read and the cluster's UID.

The version is the one that the CRD stores. Any other goes through Kueue's conversion webhook, which is slow and goes
down with Kueue. Without the right to read the CRD, the preferred version is tried first.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from kueue_gc.api.client import Client
from kueue_gc.api.discovery import Discovery
from kueue_gc.api.errors import ApiError, NotServedError
from kueue_gc.api.lists import Lists, OnPage, Source, get_record
from kueue_gc.api.resources import CRDS, Resource
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.records import KUEUE_GROUP, Kind

T = TypeVar("T")

KUEUE_VERSIONS = ("v1beta1", "v1beta2")


class _CrdVersion(Struct):
    name: str
    storage: bool = False


class _CrdSpec(Struct):
    versions: list[_CrdVersion]


class _Crd(Struct):
    spec: _CrdSpec


class KueueDiscovery(Discovery):
    def read_kueue(self, kind: str, read: Callable[[Resource], T]) -> T:
        """Calls `read` with one of Kueue's kinds, at the version that works even while Kueue is down."""
        candidates = self._remembered(kind, lambda: self._kueue_candidates(kind))
        errors = []
        for resource in candidates:
            try:
                result = read(resource)
            except ApiError as error:
                if error.is_unauthorized or error.is_forbidden or error.is_unreachable:
                    raise
                errors.append(error)
            else:
                if errors:
                    others = [each for each in candidates if each != resource]
                    with self._lock:
                        self._known[kind] = (time.monotonic(), [resource, *others])
                return result
        self.forget()
        raise errors[0]

    def serves(self, kind: Kind) -> bool:
        """Unlike `resource`, this remembers a no too, so that each audit can ask about every kind of job."""

        def ask() -> bool:
            try:
                return bool(self.resource(kind))
            except NotServedError:
                return False

        return self._remembered(("serves", kind), ask)

    def _kueue_candidates(self, kind: str) -> list[Resource]:
        server = self._client.credentials.server
        try:
            served = self.served(Kind(KUEUE_GROUP, kind))
        except NotServedError:
            raise NotServedError(
                f"{server} does not serve Kueue's API ({kind}.{KUEUE_GROUP}); install Kueue, or check the context"
            ) from None
        # An unknown version might keep Finished somewhere else.
        known = [each for each in served if each.version in KUEUE_VERSIONS]
        if not known:
            raise NotServedError(
                f"{server} serves {served[0]} only at {served[0].version}, which is not one of "
                f"{', '.join(KUEUE_VERSIONS)}; upgrade kueue-gc"
            )
        # Any version but the stored one goes through Kueue's conversion webhook, object by object.
        stored = self._stored_version(known[0]) if len(known) > 1 else None
        return [each for each in known if each.version == stored] or known

    def _stored_version(self, resource: Resource) -> str | None:
        try:
            crd = self._client.get(CRDS.at(name=str(resource)), _Crd)
        except ApiError as error:
            if error.is_forbidden or error.is_not_found:
                return None
            raise
        return next((each.name for each in crd.spec.versions if each.storage), None)


@dataclass(frozen=True)
class Cluster:
    """Its `source` answers from watches in the daemon, and makes a new list for each read in a one-off command."""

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


def read_cluster_uid(client: Client) -> str | None:
    """Returns None if this account may not read it, and raises ClusterError for any other failure."""
    try:
        namespace = get_record(client, NAMESPACE_QUERY, "kube-system")
    except ApiError as error:
        if error.is_forbidden:
            return None
        raise
    return namespace.uid if namespace else None
