"""Gives a built object managedFields, which are over half of a real one's size."""

import json

_LIST_KEYS = {
    "conditions": "type",
    "containers": "name",
    "ownerReferences": "uid",
    "podSetAssignments": "name",
    "podSets": "name",
}


def with_managed_fields(obj, creator, controller):
    """Records that `creator` wrote the metadata and the spec, and `controller` the status."""
    metadata = obj["metadata"]
    written = {k: metadata[k] for k in ("annotations", "labels", "ownerReferences") if k in metadata}
    entry = {
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
        "operation": "Update",
        "time": metadata["creationTimestamp"],
    }
    metadata["managedFields"] = [
        entry | {"manager": creator, "fieldsV1": _fields({"metadata": written, "spec": obj["spec"]})}
    ]
    if obj.get("status"):
        status = {"subresource": "status", "fieldsV1": _fields({"status": obj["status"]})}
        metadata["managedFields"].append(entry | {"manager": controller} | status)
    return obj


def _fields(mapping):
    fields = {}
    for name, value in mapping.items():
        inner = {}
        if isinstance(value, dict) and value:
            inner = {".": {}, **_fields(value)}
        elif key := _LIST_KEYS.get(name):
            for item in value:
                inner[f'k:{{"{key}":{json.dumps(item.get(key))}}}'] = {".": {}, **_fields(item)}
        fields[f"f:{name}"] = inner
    return fields
