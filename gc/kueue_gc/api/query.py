"""A query says which objects to ask for, and what to decode each into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import msgspec

from kueue_gc.api.client import Request
from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import Resource
from kueue_gc.api.wire import TOO_DEEP, cut_deep_values, was_cut


class HasUid(Protocol):
    @property
    def uid(self) -> str: ...


R = TypeVar("R", bound=HasUid)


@dataclass(frozen=True)
class Query(Generic[R]):
    """Queries that ask for the same objects are equal, whatever they decode them into."""

    resource: Resource
    decode: Callable[[msgspec.Raw], R] = field(compare=False)
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    # This makes a placeholder for an object that cannot be decoded, from the object and the reason.
    unreadable: Callable[[msgspec.Raw, str], R] | None = field(default=None, compare=False)

    def request(self, verb: str, **parameters: str) -> Request:
        parameters = {"labelSelector": self.labels, "fieldSelector": self.fields, **parameters}
        given = {name: value for name, value in parameters.items() if value}
        return Request(verb, self.resource.at(self.namespace), given, self.headers(verb))

    def headers(self, verb: str) -> dict[str, str]:
        if not self.metadata_only:
            return {}
        shape = "PartialObjectMetadataList" if verb == "list" else "PartialObjectMetadata"
        return {"Accept": f"application/json;as={shape};g=meta.k8s.io;v=v1,application/json"}

    def record(self, raw: msgspec.Raw) -> R:
        """Decodes one object. If that fails and no placeholder can be made for it, the whole read fails."""
        try:
            try:
                if self.unreadable and was_cut(raw):
                    return self.unreadable(raw, TOO_DEEP)
                return self.decode(raw)
            except RecursionError:
                return self.record(msgspec.Raw(cut_deep_values(bytes(raw))))
            except msgspec.DecodeError as error:
                if self.unreadable:
                    return self.unreadable(raw, str(error))
                raise
        except msgspec.DecodeError as error:
            raise ApiError(f"cannot read {self.resource}: one of them is malformed: {error}") from None
