"""The gate makes every change that kueue-gc can make: it deletes a Workload, releases it, and saves the Lease."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ClusterError, WriteRefusedError
from kueue_gc.api.resources import LEASES, Resource
from kueue_gc.api.wire import Wire
from kueue_gc.cluster.decode.metadata import Metadata, Object
from kueue_gc.core.records import KUEUE_FINALIZER, Workload

T = TypeVar("T")

LONGEST_LOGIN_WAIT = 0.5  # A write is refused if a login took more seconds than this since its re-check began.
# The last check comes before connecting, so a write gets only this many seconds for each step of that.
CONNECT_TIMEOUT = 2.0


class StaleEvidenceError(ClusterError):
    """The re-check or the journal's intent is too old to go by. Nothing was sent, and the remover starts again."""


class _Deleted(Wire):
    kind: Literal["Status", "Workload"]  # Any other answer does not come from the API server.
    metadata: dict[str, Any] = {}  # noqa: RUF012


class Gate(msgspec.Struct, frozen=True):
    """Each method makes one attempt. A retry needs a fresh decision, which is the caller's to make."""

    client: Client
    workloads: Resource
    dry_run: bool
    is_leader: Callable[[], bool] = lambda: True
    # This checks the journal's intent and the brakes. It raises to refuse the write, and never waits.
    before_write: Callable[[Workload], None] = lambda workload: None
    # This is called after each write, whatever came of it.
    after_write: Callable[[Workload], None] = lambda workload: None
    # This many seconds had gone into logins when the re-check began. If that grows, the write is refused.
    login_wait_baseline: float | None = None

    def for_evidence_read_from_now(self) -> "Gate":
        """Returns a gate that shuts if a login keeps requests waiting from now on.

        A login can take minutes, in which an owner may change.
        """
        return msgspec.structs.replace(self, login_wait_baseline=self.client.credentials.login_wait)

    def delete(self, workload: Workload) -> Metadata | None:
        """Deletes exactly the version that was judged. Returns what is left if a finalizer holds it."""
        preconditions = {"uid": workload.uid, "resourceVersion": workload.resource_version}
        propagation = {"propagationPolicy": "Background"}
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions, **propagation}
        # Some proxies drop the body of a DELETE. The API server then reads the options from the query.
        request = self._request("delete", "DELETE", workload, options, {}, preconditions | propagation)
        answer = self._send(workload, request, _Deleted)
        if answer.kind == "Status" or not answer.metadata.get("finalizers"):
            return None
        return msgspec.convert(answer.metadata, Metadata)

    def release(self, workload: Workload, held: Metadata) -> bool:
        """Takes off Kueue's finalizer and no other, unless the object changed. Returns True if none is left."""
        others = [name for name in held.finalizers or () if name != KUEUE_FINALIZER]
        patch = {"metadata": {"uid": workload.uid, "resourceVersion": held.resource_version, "finalizers": others}}
        headers = {"content-type": "application/merge-patch+json"}
        self._send(workload, self._request("patch", "PATCH", workload, patch, headers, {}), Object)
        return not others

    def _send(self, workload: Workload, request: Request, shape: type[T]) -> T:
        try:
            return self.client.send(request, shape)
        finally:
            self.after_write(workload)

    def _request(
        self,
        verb: str,
        method: str,
        workload: Workload,
        body: object,
        headers: Mapping[str, str],
        query: Mapping[str, str],
    ) -> Request:
        if not (workload.namespace and workload.name and workload.uid and workload.resource_version):
            # Without a name the path is the whole collection's, and an empty precondition holds for anything.
            raise WriteRefusedError(f"the Workload {workload.key} is not fully identified")
        target = self.workloads.at(workload.namespace, workload.name)
        return Request(verb, target, query, headers, method, body, lambda: self._check(workload), CONNECT_TIMEOUT)

    def _check(self, workload: Workload) -> None:
        if self.dry_run:
            raise WriteRefusedError("this is a dry run")
        if not self.is_leader():
            raise WriteRefusedError("this process does not hold the Lease")
        self.before_write(workload)
        waited = (
            0 if self.login_wait_baseline is None else self.client.credentials.login_wait - self.login_wait_baseline
        )
        if waited > LONGEST_LOGIN_WAIT:
            raise StaleEvidenceError("the credentials were renewed between the check and the write")


def save_lease(client: Client, lease: Mapping[str, Any]) -> dict[str, Any]:
    """Creates the Lease, or replaces the version that it was read at."""
    metadata = lease["metadata"]
    if metadata.get("resourceVersion"):
        request = Request("update", LEASES.at(metadata["namespace"], metadata["name"]), method="PUT", body=lease)
    else:
        request = Request("create", LEASES.at(metadata["namespace"]), method="POST", body=lease)
    return client.send(request, dict[str, Any])
