"""Builds the queries that say what to ask the API server for, and how to decode it, under one policy."""

from kueue_gc.api.discovery import Discovery
from kueue_gc.api.query import Query
from kueue_gc.api.resources import NAMESPACES, PODS, Resource
from kueue_gc.cluster.decode.metadata import KUEUE
from kueue_gc.cluster.decode.owner import OwnerDecoder, decode_namespace, unreadable_namespace
from kueue_gc.cluster.decode.workload import WorkloadDecoder, unreadable_workload
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, Kind, Owner, Workload

MANAGED = KUEUE + "managed"
NAMESPACE_QUERY = Query(NAMESPACES, decode_namespace, unreadable=unreadable_namespace)


class Queries:
    def __init__(self, discovery: Discovery, policy: Policy) -> None:
        self._discovery, self._policy = discovery, policy

    def workloads(self, resource: Resource, namespace: str) -> Query[Workload]:
        return Query(resource, WorkloadDecoder.under(self._policy), namespace, unreadable=unreadable_workload)

    def owners(self, kind: Kind, namespace: str, labels: str = "", fields: str = "") -> Query[Owner]:
        resource = PODS if kind == POD else self._discovery.resource(kind)
        decoder = OwnerDecoder.under(self._policy, kind)
        # An owner can be of any kind, a Secret too. Its content is fetched only if a rule needs it.
        where = namespace if resource.namespaced else ""
        return Query(resource, decoder, where, labels, fields, decoder.metadata_is_enough, decoder.unreadable)
