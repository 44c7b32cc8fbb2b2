"""This gives objects, lists and tables the shapes that Kubernetes clients expect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from kueue_gc.console.text import printable
from kueue_gc.history.api.protocol import GROUP, RECORDS, USAGES, VERSION, Parameters

API_VERSION = f"{GROUP}/{VERSION}"
RECORD_KIND, USAGE_KIND = "WorkloadRecord", "WorkloadUsage"

DISCOVERY = {
    "kind": "APIResourceList",
    "apiVersion": "v1",
    "groupVersion": API_VERSION,
    "resources": [
        {
            "name": resource.plural,
            "singularName": kind.lower(),
            "namespaced": True,
            "kind": kind,
            "verbs": ["get", "list"],
            "shortNames": [short_name],
        }
        for resource, kind, short_name in ((RECORDS, RECORD_KIND, "wlr"), (USAGES, USAGE_KIND, "wlu"))
    ],
}


class Column(NamedTuple):
    name: str
    description: str
    wide: bool = False  # kubectl shows it only with `-o wide`.


@dataclass(frozen=True)
class Shape:
    """The asker wants objects of this kind, either as they are or as the rows of a Table."""

    kind: str
    as_table: bool
    parameters: Parameters

    def item(
        self, metadata: dict[str, Any], body: Callable[[], dict[str, Any]], cells: Callable[[], Sequence[str]]
    ) -> msgspec.Raw:
        """Encodes one object at once, since its JSON takes far less memory than its values do."""
        if not self.as_table:
            return _encoded(self._object(metadata, body))
        row: dict[str, Any] = {"cells": [printable(cell) for cell in cells()]}
        if (wanted := self.parameters.get("includeObject")) == "Object":
            row["object"] = self._object(metadata, body)
        elif wanted != "None":
            row["object"] = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata}
        return _encoded(row)

    def one(self, item: msgspec.Raw, columns: Sequence[Column]) -> bytes:
        return self.many([item], columns) if self.as_table else bytes(item)

    def many(self, items: Sequence[msgspec.Raw], columns: Sequence[Column], token: str | None = None) -> bytes:
        head = {"metadata": {"continue": token} if token else {}}
        if not self.as_table:
            return msgspec.json.encode({"kind": f"{self.kind}List", "apiVersion": API_VERSION, **head, "items": items})
        definitions = [
            {
                "name": column.name,
                "type": "string",
                "format": "name" if column.name == "Name" else "",
                "description": column.description,
                "priority": int(column.wide),
            }
            for column in columns
        ]
        table = {"kind": "Table", "apiVersion": "meta.k8s.io/v1", **head, "columnDefinitions": definitions}
        return msgspec.json.encode(table | {"rows": items})

    def _object(self, metadata: dict[str, Any], body: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return {"kind": self.kind, "apiVersion": API_VERSION, "metadata": metadata, **body()}


def _encoded(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))
