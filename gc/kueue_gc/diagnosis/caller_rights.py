"""Finds out which commands the caller of `explain` may run, so that it advises no other."""

from functools import cached_property

import msgspec

from kueue_gc.api.access import is_allowed
from kueue_gc.api.client import Request
from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.diagnosis.rules.advice import Right


class CallerRights:
    def __init__(self, cluster: Cluster) -> None:
        self._discovery, self._client = cluster.discovery, cluster.client.without_retries()

    def has(self, right: Right) -> bool:
        """If the API server does not say, the right is assumed, since a command that may fail is better than none."""
        try:
            resource = Resource(right.group, "", right.resource)
            return self._is_admin or is_allowed(self._client, right.verb, resource, right.namespace, right.name)
        except StoppedError:
            raise
        except ClusterError:
            return True

    @cached_property
    def _is_admin(self) -> bool:
        """Whoever sees every queue and Workload gets every command.

        An admin who runs `explain` in the daemon's pod does so with its account, and pastes the command elsewhere.
        """

        def list_one(resource: Resource) -> None:
            self._client.read(Request("list", resource.at(), {"limit": "1"}), msgspec.Raw)

        try:
            for kind in ("ClusterQueue", "Workload"):
                self._discovery.read_kueue(kind, list_one)
        except ClusterError as error:
            if error.is_forbidden:
                return False
            raise
        return True
