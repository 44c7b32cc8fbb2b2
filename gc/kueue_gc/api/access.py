"""Asks the API server what this account may do. It is a POST, but stores nothing. Only `doctor` sends it."""

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.resources import Resource

_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", namespaced=False)


class _Decision(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Decision


def is_allowed(client: Client, verb: str, resource: Resource, namespace: str = "", name: str = "") -> bool:
    """Without a namespace it asks about all of them, and without a name about every object."""
    about = {"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name}
    review = {
        "apiVersion": f"{_REVIEWS.group}/{_REVIEWS.version}",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": about},
    }
    headers = {"Content-Type": "application/json"}
    request = Request("create", _REVIEWS.at(), {}, headers, "POST", msgspec.json.encode(review))
    return client.read(request, _Review).status.allowed
