"""Asks the API server who this account is, and what a user may do. Each POST here stores nothing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kueue_gc.api.client import Client, Request
from kueue_gc.api.resources import Resource

_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", namespaced=False)
_REVIEWS_OF_OTHERS = Resource("authorization.k8s.io", "v1", "subjectaccessreviews", namespaced=False)
_SELF = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", namespaced=False)


class User(NamedTuple):
    name: str
    uid: str
    groups: Sequence[str]
    extra: Mapping[str, Sequence[str]]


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
    review = {"apiVersion": f"{_SELF.group}/{_SELF.version}", "kind": "SelfSubjectReview"}
    request = Request("create", _SELF.at(), method="POST", body=review)
    return client.read(request, _SelfReview).status.user_info.username


def is_allowed(
    client: Client, verb: str, resource: Resource, namespace: str = "", name: str = "", user: User | None = None
) -> bool:
    """Asks whether a user, or else this account, may use a verb. An empty namespace or name stands for all of them."""
    plural, _, subresource = resource.plural.partition("/")
    about = {"verb": verb, "group": resource.group, "resource": plural, "namespace": namespace, "name": name}
    if subresource:
        about["subresource"] = subresource
    spec: dict[str, Any] = {"resourceAttributes": about}
    reviews, kind = _REVIEWS, "SelfSubjectAccessReview"
    if user:
        reviews, kind = _REVIEWS_OF_OTHERS, "SubjectAccessReview"
        spec |= {"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra}
    review = {"apiVersion": f"{reviews.group}/{reviews.version}", "kind": kind, "spec": spec}
    request = Request("create", reviews.at(), method="POST", body=review)
    return client.read(request, _Review).status.allowed
