"""Asks Kueue's visibility API for a Workload's place in its ClusterQueue, which only Kueue's own memory holds."""

from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.resources import Resource, Target
from kueue_gc.api.wire import Wire
from kueue_gc.core.records import KUEUE_GROUP, Workload

_VERSIONS = ("v1beta2", "v1beta1")
_PAGE = 1000
_MOST_PAGES = 20


class _Metadata(Wire):
    name: str = ""


class _Pending(Wire):
    metadata: _Metadata
    position_in_cluster_queue: int = 0


class _Summary(Wire):
    items: list[_Pending] | None = None


def read_position(client: Client, workload: Workload) -> int | None:
    """Returns how many Workloads are ahead of this one, or None if it is in no queue or Kueue cannot be asked."""
    if workload.holds_quota or not workload.local_queue:
        return None
    for version in _VERSIONS:
        local_queues = Resource(f"visibility.{KUEUE_GROUP}", version, "localqueues")
        try:
            return _search(
                client.without_retries(), local_queues.at(workload.namespace, workload.local_queue), workload
            )
        except StoppedError:
            raise
        except ClusterError as error:
            if not error.is_not_found:
                break
    return None


def _search(client: Client, local_queue: Target, workload: Workload) -> int | None:
    target = Target(f"{local_queue.path}/pendingworkloads", f"the pending Workloads of {local_queue.description}")
    for page in range(_MOST_PAGES):
        query = {"offset": str(page * _PAGE), "limit": str(_PAGE)}
        items = client.read(Request("get", target, query), _Summary).items or []
        if found := next((each for each in items if each.metadata.name == workload.name), None):
            return found.position_in_cluster_queue
        if len(items) < _PAGE:
            break
    return None
