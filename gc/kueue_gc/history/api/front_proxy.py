"""The API server authenticates each user, and passes on who they are in headers. This decides when to believe those.

Anybody can send such headers. They count only on a connection whose client certificate was signed by the cluster's
`requestheader-client-ca-file` and has one of the allowed names. The same ConfigMap also has `client-ca-file`, which
signs ordinary users' certificates, and so must never be trusted here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from kueue_gc.api.access import User
from kueue_gc.api.client import Client
from kueue_gc.api.resources import Resource
from kueue_gc.api.wire import Wire
from kueue_gc.core.errors import OperationError
from kueue_gc.history.api.objects import StatusError

_AUTHENTICATION = Resource("", "v1", "configmaps").at("kube-system", "extension-apiserver-authentication")


class _ConfigMap(Wire):
    data: dict[str, str] | None = None


class Peer(NamedTuple):
    verified_by: str  # The handshake checked the certificate against this authority, which may now be an old one.
    common_names: Sequence[str] | None  # This is None if the peer showed no certificate.


@dataclass(frozen=True)
class FrontProxy:
    authority: str  # This is the PEM bundle of the CAs. It is empty if the API server has no front proxy.
    allowed_names: Sequence[str]  # An empty list allows any name.
    username_headers: Sequence[str]
    uid_headers: Sequence[str]
    group_headers: Sequence[str]
    extra_prefixes: Sequence[str]

    def is_api_server(self, peer: Peer) -> bool:
        verified_by, common_names = peer
        is_signed = common_names is not None and verified_by == self.authority
        is_allowed = not self.allowed_names or any(name in self.allowed_names for name in (common_names or ())[-1:])
        return is_signed and is_allowed

    def user(self, headers: Iterable[tuple[str, str]]) -> User:
        """Reads the headers of a request from the API server."""
        given = [(name.lower(), value) for name, value in headers if value]

        def values(names: Sequence[str]) -> list[str]:
            return [value for wanted in names for name, value in given if name == wanted.lower()]

        extra: dict[str, list[str]] = {}
        for prefix in map(str.lower, self.extra_prefixes):
            for name, value in given:
                if name.startswith(prefix):
                    extra.setdefault(unquote(name.removeprefix(prefix)), []).append(value)
        if not (names := values(self.username_headers)):
            raise StatusError(HTTPStatus.UNAUTHORIZED, "the API server did not say who is asking")
        return User(names[0], next(iter(values(self.uid_headers)), ""), values(self.group_headers), extra)


def read_front_proxy(client: Client) -> FrontProxy:
    data = client.get(_AUTHENTICATION, _ConfigMap).data or {}

    def names(key: str) -> list[str]:
        try:
            return msgspec.json.decode(data.get(f"requestheader-{key}") or "null", type=list[str] | None) or []
        except msgspec.DecodeError:
            raise OperationError(f"{_AUTHENTICATION.description}: requestheader-{key} is not a JSON list") from None

    return FrontProxy(
        authority=data.get("requestheader-client-ca-file", ""),
        allowed_names=names("allowed-names"),
        username_headers=names("username-headers"),
        uid_headers=names("uid-headers"),
        group_headers=names("group-headers"),
        extra_prefixes=names("extra-headers-prefix"),
    )
