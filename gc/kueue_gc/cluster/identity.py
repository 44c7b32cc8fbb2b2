"""A cluster is known by the UID of its kube-system, which cannot be deleted and which a restore of etcd keeps."""

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError
from kueue_gc.api.lists import get_record
from kueue_gc.cluster.queries import NAMESPACE_QUERY


def read_cluster_uid(client: Client) -> str | None:
    """Returns None if this account may not read it, and raises ClusterError for any other failure."""
    try:
        namespace = get_record(client, NAMESPACE_QUERY, "kube-system")
    except ApiError as error:
        if error.is_forbidden:
            return None
        raise
    return namespace.uid if namespace else None
