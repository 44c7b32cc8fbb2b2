"""Gives objects, lists, tables and refusals the shapes that Kubernetes clients expect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec

from kueue_gc.console.text import printable
from kueue_gc.history.api.protocol import GROUP, RECORDS, USAGES, VERSION, Parameters
from kueue_gc.history.store.reader import StoreReader

API_VERSION = f"{GROUP}/{VERSION}"
KINDS = {RECORDS.plural: "WorkloadRecord", USAGES.plural: "WorkloadUsage"}
END_OF_LIST = b"]}"

DISCOVERY = {
    "kind": "APIResourceList",
    "apiVersion": "v1",
    "groupVersion": API_VERSION,
    "resources": [
        {
            "name": plural,
            "singularName": KINDS[plural].lower(),
            "namespaced": True,
            "kind": KINDS[plural],
            "verbs": ["get", "list"],
            "shortNames": [short_name],
        }
        for plural, short_name in ((RECORDS.plural, "wlr"), (USAGES.plural, "wlu"))
    ],
}


class Column(NamedTuple):
    name: str
    description: str
    wide: bool = False  # kubectl shows it only with `-o wide`.


class Part(NamedTuple):
    """An answer, or the next part of a long one."""

    body: bytes
    rest: Callable[[StoreReader], "Part"] | None = None


@dataclass
class Item:
    """An object. Its body is encoded at once, since its JSON takes far less memory than its values do."""

    metadata: dict[str, Any]
    body: dict[str, msgspec.Raw]
    cells: list[str]  # The first is the name.

    @property
    def size(self) -> int:
        return len(msgspec.json.encode(self.metadata)) + sum(map(len, (*self.body.values(), *self.cells)))

    def rename(self, name: str) -> None:
        self.metadata["name"], self.cells[:1] = name, [name]


@dataclass(frozen=True)
class Shape:
    """The asker wants objects of this kind, either as they are or as the rows of a Table."""

    kind: str
    as_table: bool
    parameters: Parameters

    def item(
        self, metadata: dict[str, Any], body: Callable[[], dict[str, Any]], cells: Callable[[], Sequence[str]]
    ) -> Item:
        fields = body() if not self.as_table or self.parameters.get("includeObject") == "Object" else {}
        encoded = {name: msgspec.Raw(msgspec.json.encode(value)) for name, value in fields.items()}
        return Item(metadata, encoded, list(cells()) if self.as_table else [])

    def one(self, item: Item, columns: Sequence[Column]) -> bytes:
        return self.many([item], columns) if self.as_table else self.joined([item])

    def many(self, items: Sequence[Item], columns: Sequence[Column], token: str | None = None) -> bytes:
        return b"".join((self.start_of_list(columns, token), self.joined(items), END_OF_LIST))

    def start_of_list(self, columns: Sequence[Column], token: str | None = None) -> bytes:
        metadata = {"continue": token} if token else {}
        if self.as_table:
            head = {"kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": metadata}
            empty = head | {"columnDefinitions": [_definition(column) for column in columns], "rows": []}
        else:
            empty = {"kind": f"{self.kind}List", "apiVersion": API_VERSION, "metadata": metadata, "items": []}
        return msgspec.json.encode(empty).removesuffix(END_OF_LIST)

    def joined(self, items: Sequence[Item]) -> bytes:
        form = self._row if self.as_table else self._object
        return b",".join(msgspec.json.encode(form(item)) for item in items)

    def _object(self, item: Item) -> dict[str, Any]:
        return {"kind": self.kind, "apiVersion": API_VERSION, "metadata": item.metadata, **item.body}

    def _row(self, item: Item) -> dict[str, Any]:
        row: dict[str, Any] = {"cells": [printable(cell) for cell in item.cells]}
        if (wanted := self.parameters.get("includeObject")) == "Object":
            row["object"] = self._object(item)
        elif wanted != "None":
            row["object"] = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": item.metadata}
        return row


def _definition(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        "type": "string",
        "format": "name" if column.name == "Name" else "",
        "description": column.description,
        "priority": int(column.wide),
    }


class StatusError(Exception):
    """A refusal. The asker is shown the message, so it must hold nothing of the config, the store or other tenants."""

    def __init__(self, code: HTTPStatus, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code, self.details = code, details

    def document(self) -> dict[str, Any]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": self.code.phrase.replace(" ", "").replace("InternalServerError", "InternalError"),
            "code": self.code.value,
        } | ({"details": self.details} if self.details else {})


def unavailable(what: str) -> StatusError:
    message = f"{what}; try again later, or ask an admin to read the log of `kueue-gc serve`"
    return StatusError(HTTPStatus.SERVICE_UNAVAILABLE, message)
