"""Describes both resources in OpenAPI, from the types of what they hold. The documents are the same for every asker."""

from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from kueue_gc.history.api.objects import API_VERSION, KINDS
from kueue_gc.history.api.protocol import GROUP, RECORDS, USAGES, VERSION
from kueue_gc.history.entries import RecordEntry
from kueue_gc.history.usage.result import FIGURES, HOURS

_Schema = dict[str, Any]
_SCALARS = {types.StrType: "string", types.IntType: "integer", types.FloatType: "number", types.BoolType: "boolean"}


class _Metadata(TypedDict):
    name: str
    namespace: NotRequired[str]
    uid: NotRequired[str]
    creationTimestamp: NotRequired[str]
    labels: NotRequired[dict[str, str]]


class _Object(TypedDict):
    apiVersion: Annotated[str, Meta(description=f"Always {API_VERSION}.")]
    kind: Annotated[str, Meta(description="The kind of this object.")]


class _WorkloadRecord(_Object):
    metadata: Annotated[_Metadata, Meta(description="The Workload's name, UID, creation time and recorded labels.")]
    record: Annotated[RecordEntry, Meta(description="What `kueue-gc history -o json` gives for this Workload.")]


class _UsageRow(TypedDict):
    """`_usage_schema` adds the columns."""

    key: Annotated[dict[str, str | None], Meta(description="The row's value for each key in `by`.")]


class _Usage(TypedDict):
    schema: Annotated[int, Meta(description="The version of this document's layout.")]
    since: Annotated[str, Meta(description="The start of the period.")]
    until: Annotated[str, Meta(description="The end of the period.")]
    unrecorded_seconds: Annotated[int, Meta(description="How much of the period nobody recorded.")]
    by: Annotated[list[str], Meta(description="The keys by which the rows are grouped.")]
    warnings: Annotated[list[str], Meta(description="Why a figure may be too low, or missing.")]
    rows: Annotated[list[_UsageRow], Meta(description="The figures of each group.")]


class _WorkloadUsage(_Object):
    metadata: Annotated[_Metadata, Meta(description="The name is the period.")]
    usage: Annotated[_Usage, Meta(description="What `kueue-gc usage -o json` gives for this period.")]


def documents() -> dict[str, bytes]:
    """Gives each document by its path. The API server asks for both versions, and kubectl prefers 3."""
    info = {"title": GROUP, "version": VERSION}
    of_group = f"/openapi/v3/apis/{API_VERSION}"
    by_path = {
        "/openapi/v2": {"swagger": "2.0", "info": info, "paths": _paths(2), "definitions": _schemas(2)},
        "/openapi/v3": {"paths": {f"apis/{API_VERSION}": {"serverRelativeURL": of_group}}},
        of_group: {"openapi": "3.0.0", "info": info, "paths": _paths(3), "components": {"schemas": _schemas(3)}},
    }
    return {path: msgspec.json.encode(document) for path, document in by_path.items()}


def _schemas(version: int) -> dict[str, _Schema]:
    record = _schema(_WorkloadRecord, version) | {
        "description": "What happened to a Workload, also once it is gone. Get it by its name or its job's. "
        "Where a newer record has taken its name, it is listed as NAME~UID."
    }
    usage = _usage_schema(version) | {
        "description": "The quota that was held in a period. Get it by a month (2026-03), a day or an age (7d)."
    }
    schemas = {}
    for kind, schema in ((KINDS[RECORDS.plural], record), (KINDS[USAGES.plural], usage)):
        of_list: _Schema = _schema(_Object, version) | {"description": f"A list of {kind} objects."}
        of_list["properties"]["metadata"] = {"type": "object", "properties": {"continue": {"type": "string"}}}
        of_list["properties"]["items"] = {"type": "array", "items": _reference(kind, version)}
        for name, each in ((kind, schema), (f"{kind}List", of_list)):
            schemas[_schema_name(name)] = each | {"x-kubernetes-group-version-kind": [_group_version_kind(name)]}
    return schemas


def _usage_schema(version: int) -> _Schema:
    schema = _schema(_WorkloadUsage, version)
    row = schema["properties"]["usage"]["properties"]["rows"]["items"]
    for name, description in FIGURES.items():
        figure = _schema(dict[str, float] | None if name in HOURS else int | None, version)
        row["properties"][name] = figure | {"description": description}
    return schema


def _schema(annotation: Any, version: int) -> _Schema:
    """msgspec's own JSON Schema writes an optional field with `anyOf`, which neither version 2 nor kubectl reads."""

    def convert(kind: types.Type) -> _Schema:
        match kind:
            case types.Metadata():
                return convert(kind.type) | (kind.extra_json_schema or {})
            case types.UnionType():
                (present,) = (each for each in kind.types if not isinstance(each, types.NoneType))
                return convert(present) | ({"nullable": True} if version == 3 else {})
            case types.TypedDictType():
                return {"type": "object", "properties": {field.name: convert(field.type) for field in kind.fields}}
            case types.DictType():
                return {"type": "object", "additionalProperties": convert(kind.value_type)}
            case types.CollectionType():
                return {"type": "array", "items": convert(kind.item_type)}
        return {"type": _SCALARS[type(kind)]}

    return convert(types.type_info(annotation))


def _paths(version: int) -> dict[str, Any]:
    paths = {}
    for plural, kind in KINDS.items():
        for path, action, operation, answer in (
            (plural, "list", f"list{kind}ForAllNamespaces", f"{kind}List"),
            (f"namespaces/{{namespace}}/{plural}", "list", f"listNamespaced{kind}", f"{kind}List"),
            (f"namespaces/{{namespace}}/{plural}/{{name}}", "get", f"readNamespaced{kind}", kind),
        ):
            body = {"schema": _reference(answer, version)}
            text = {"type": "string"} if version == 2 else {"schema": {"type": "string"}}
            names = [name for name in ("namespace", "name") if f"{{{name}}}" in path]
            content = body if version == 2 else {"content": {"application/json": body}}
            paths[f"/apis/{API_VERSION}/{path}"] = {
                "parameters": [{"name": name, "in": "path", "required": True, **text} for name in names],
                "get": {
                    "operationId": operation,
                    "responses": {"200": {"description": "OK", **content}},
                    "x-kubernetes-action": action,
                    "x-kubernetes-group-version-kind": _group_version_kind(kind),
                },
            }
    return paths


def _schema_name(kind: str) -> str:
    return ".".join((*reversed(GROUP.split(".")), VERSION, kind))


def _reference(kind: str, version: int) -> _Schema:
    return {"$ref": f"#/{'definitions' if version == 2 else 'components/schemas'}/{_schema_name(kind)}"}


def _group_version_kind(kind: str) -> dict[str, str]:
    return {"group": GROUP, "version": VERSION, "kind": kind}
