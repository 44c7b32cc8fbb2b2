"""Gives a built object managedFields, which are over half of a real one's size."""

import json

_LIST_KEYS = {
    "conditions": "type",
    "containers": "name",
    "ownerReferences": "uid",
    "podSetAssignments": "name",
    "podSets": "name",
}


def with_managed_fields(obj, creator, controller, last_condition_by=None):
    """Records who wrote the metadata and the spec, who the status, and who shares its last condition."""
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
    statuses = {controller: obj["status"]}
    if last_condition_by:
        statuses[last_condition_by] = {"conditions": obj["status"]["conditions"][-1:]}
    metadata["managedFields"] += [
        entry | {"manager": writer, "subresource": "status", "fieldsV1": _fields({"status": status})}
        for writer, status in statuses.items()
    ]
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
