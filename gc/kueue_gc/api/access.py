"""This module asks the API server who this account is and what it may do. Each POST here stores nothing."""

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.resources import Resource

_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", namespaced=False)
_SELF = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", namespaced=False)


class _Decision(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Decision


class _User(msgspec.Struct):
    username: str


class _Identity(msgspec.Struct, rename="camel"):
    user_info: _User


class _SelfReview(msgspec.Struct):
    status: _Identity


def who_am_i(client: Client) -> str:
    review = msgspec.json.encode({"apiVersion": f"{_SELF.group}/{_SELF.version}", "kind": "SelfSubjectReview"})
    request = Request("create", _SELF.at(), {}, {"Content-Type": "application/json"}, "POST", review)
    return client.read(request, _SelfReview).status.user_info.username


def is_allowed(client: Client, verb: str, resource: Resource, namespace: str = "", name: str = "") -> bool:
    """Asks whether this account may use a verb. An empty namespace or name stands for all of them."""
    about = {"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name}
    review = {
        "apiVersion": f"{_REVIEWS.group}/{_REVIEWS.version}",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": about},
    }
    headers = {"Content-Type": "application/json"}
    request = Request("create", _REVIEWS.at(), {}, headers, "POST", msgspec.json.encode(review))
    return client.read(request, _Review).status.allowed
