"""This decides what one request may see. Every query of the store takes its filters from the `View` made here."""

from dataclasses import dataclass, replace
from http import HTTPStatus

import structlog
from msgspec.structs import replace as replace_fields

from kueue_gc.api.access import User, is_allowed
from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.resources import NAMESPACES, Resource
from kueue_gc.api.wire import Time, Wire
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.api.objects import StatusError, unavailable
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.records.record import Record

log = structlog.get_logger()


@dataclass(frozen=True)
class Question:
    """This is a request as RBAC sees it."""

    user: User
    resource: Resource
    namespace: str  # This is empty for a cluster-wide request.
    name: str  # This is empty for a list.

    @property
    def verb(self) -> str:
        return "get" if self.name else "list"


@dataclass(frozen=True)
class View:
    """A view has this cluster's records. In one namespace, it has only those made since that Namespace was."""

    cluster: str  # This is empty without a clusterName, and then stands for the records that have none.
    namespace: str = ""
    created_since: float | None = None

    def limit(self, query: RecordQuery) -> RecordQuery:
        """Whatever the query asked for, the result selects nothing outside this view."""
        if query.clusters and self.cluster not in query.clusters:
            raise ConfigError("--cluster: the history API has only the records of its own cluster")
        query = replace(query, clusters=(self.cluster,), cluster_is_implied=not query.clusters)
        if self.namespace:
            query = replace(query, namespaces=(self.namespace,))
        return replace(query, created_since=self.created_since)

    def redact(self, record: Record) -> Record:
        """A tenant saw the UID of their job's preemptor on the Workload, but not which other team it belongs to."""
        if not self.namespace:
            return record
        own = f"{self.namespace}/"
        runs = (
            run if (run.preempted_by or own).startswith(own) else replace_fields(run, preempted_by=None)
            for run in record.runs
        )
        return replace_fields(record, runs=tuple(runs))


class _Created(Wire):
    creation_timestamp: Time


class _Namespace(Wire):
    metadata: _Created


def view_for(client: Client, question: Question, cluster: str) -> View | None:
    """Raises unless the API server says that the user may ask this. It gives None if the Namespace does not exist."""
    try:
        allowed = is_allowed(client, question.verb, question.resource, question.namespace, question.name, question.user)
    except ClusterError as error:
        log.warning("serve_failed", error=str(error))
        raise unavailable("the API server did not say whether you may read this") from None
    if not allowed:
        where = f"in namespace {question.namespace}" if question.namespace else "cluster-wide"
        message = (
            f"{question.user.name} may not {question.verb} {question.resource} {where}; ask an admin for that right"
        )
        raise StatusError(HTTPStatus.FORBIDDEN, message)
    if not question.namespace:
        return View(cluster)
    try:
        namespace = client.get(NAMESPACES.at(name=question.namespace), _Namespace)
    except ClusterError as error:
        if error.says_gone(question.namespace):
            return None
        log.warning("serve_failed", error=str(error))
        raise unavailable("the Namespace cannot be read, so nobody can tell which records are its own") from None
    return View(cluster, question.namespace, namespace.metadata.creation_timestamp.timestamp())
