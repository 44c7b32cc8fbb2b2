"""Discovery finds out which kinds the API server serves, and at which versions."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from kueue_gc.api.client import Client
from kueue_gc.api.errors import NotServedError
from kueue_gc.api.resources import Resource, Target
from kueue_gc.core.records import Kind

T = TypeVar("T")

_CACHE_SECONDS = 600.0


class _Version(Struct):
    version: str


class _Group(Struct, rename="camel"):
    name: str
    versions: list[_Version]
    preferred_version: _Version | None = None


class _Groups(Struct):
    groups: list[_Group]


class _Resource(Struct):
    name: str
    kind: str
    namespaced: bool


class _Resources(Struct):
    resources: list[_Resource]


class Discovery:
    """Remembers for some minutes what is served. It asks again about any other kind, which may be installed later."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._known: dict[object, tuple[float, Any]] = {}

    def forget(self) -> None:
        with self._lock:
            self._known.clear()

    def resource(self, kind: Kind) -> Resource:
        """Returns the kind at its preferred version, whatever version an owner reference names."""
        return self._remembered(kind, lambda: self.served(kind))[0]

    def served(self, kind: Kind) -> list[Resource]:
        """Returns the kind at each of its versions, the preferred one first. It always asks the server."""
        resources = [
            Resource(kind.group, version, each.name, each.namespaced)
            for version in self._versions(kind.group)
            for each in self._resources(kind.group, version)
            if each.kind == kind.name and "/" not in each.name
        ]
        if not resources:
            raise NotServedError(f"{self._client.credentials.server} does not serve {kind}")
        return resources

    def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        for each in self._client.get(Target("/apis", "the API groups"), _Groups).groups:
            if each.name == group:
                ordered = filter(None, (each.preferred_version, *each.versions))
                return list(dict.fromkeys(version.version for version in ordered))
        return []

    def _resources(self, group: str, version: str) -> list[_Resource]:
        path = f"/apis/{group}/{version}" if group else f"/api/{version}"
        return self._client.get(Target(path, f"the resources of {path}"), _Resources).resources

    def _remembered(self, key: object, find: Callable[[], T]) -> T:
        with self._lock:
            known = self._known.get(key)
        if known is None or time.monotonic() - known[0] > _CACHE_SECONDS:
            known = (time.monotonic(), find())
            with self._lock:
                self._known[key] = known
        value: T = known[1]
        return value
