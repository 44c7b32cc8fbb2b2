"""Which kinds the API server serves, and at which version."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from kueue_gc.cluster.client import Client
from kueue_gc.cluster.errors import ApiError, NotServedError, UnreachableError
from kueue_gc.cluster.resources import CRDS, Resource, Target
from kueue_gc.core.records import KUEUE_GROUP, Kind

T = TypeVar("T")

KUEUE_VERSIONS = ("v1beta1", "v1beta2")
_REMEMBER = 600.0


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


class _CrdVersion(Struct):
    name: str
    storage: bool = False


class _CrdSpec(Struct):
    versions: list[_CrdVersion]


class _Crd(Struct):
    spec: _CrdSpec


class Discovery:
    """Remembers for some minutes what is served. What is not served is asked again, as it may be installed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._known: dict[object, tuple[float, Any]] = {}

    def forget(self) -> None:
        with self._lock:
            self._known.clear()

    def resource(self, kind: Kind) -> Resource:
        """At the preferred version, whatever version an owner reference names."""
        return self._remembered(kind, lambda: self.served(kind))[0]

    def served(self, kind: Kind) -> list[Resource]:
        """The kind at each of its versions, the preferred one first. Always asks the server."""
        resources = [
            Resource(kind.group, version, each.name, each.namespaced)
            for version in self._versions(kind.group)
            for each in self._resources(kind.group, version)
            if each.kind == kind.name and "/" not in each.name
        ]
        if not resources:
            raise NotServedError(f"{self._client.credentials.server} does not serve {kind}")
        return resources

    def read_kueue(self, kind: str, read: Callable[[Resource], T]) -> T:
        """Calls `read` with one of Kueue's kinds, at the version that works even while Kueue is down."""
        candidates = self._remembered(kind, lambda: self._kueue_candidates(kind))
        errors = []
        for resource in candidates:
            try:
                result = read(resource)
            except ApiError as error:
                if error.status in (401, 403) or isinstance(error, UnreachableError):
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
        # Any other than the stored version goes through Kueue's conversion webhook, object by object.
        stored = self._stored_version(known[0]) if len(known) > 1 else None
        return [each for each in known if each.version == stored] or known

    def _stored_version(self, resource: Resource) -> str | None:
        try:
            crd = self._client.get(CRDS.at(name=str(resource)), _Crd)
        except ApiError as error:
            if error.status in (403, 404):
                return None
            raise
        return next((each.name for each in crd.spec.versions if each.storage), None)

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
        if known is None or time.monotonic() - known[0] > _REMEMBER:
            known = (time.monotonic(), find())
            with self._lock:
                self._known[key] = known
        value: T = known[1]
        return value
