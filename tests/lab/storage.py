"""Writes objects straight into the lab's etcd, behind the API server's back.

That is far faster than creating them, and it keeps their UIDs, timestamps and status. Nothing
validates them and no webhook sees them. Use it through Lab.load and Lab.purge.
"""

import base64
import json

import urllib3

from tests.lab.api import ApiError, kind_of, ref
from tests.lab.waiting import wait_for

# Objects written together share a resourceVersion, which no real cluster's do. So a load begins one
# object at a time, and only a big one goes on in batches.
_ONE_BY_ONE = 500
_BATCH_OBJECTS = 128  # etcd's limit on a transaction
_BATCH_BYTES = 1_000_000


class Storage:
    def __init__(self, url, api):
        self._etcd = urllib3.connection_from_url(url, maxsize=8, retries=False, timeout=120)
        self._api = api

    def close(self):
        self._etcd.close()

    def ready(self):
        try:
            return self._etcd.request("GET", "/health", timeout=2).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def load(self, objects):
        stored_as, newest = {}, {}
        batch, size, count = {}, 0, 0

        def flush():
            revision = self._commit([put for put, _ in batch.values()])
            newest.update({target[0]: (target, revision) for _, target in batch.values()})
            batch.clear()

        for obj in flatten(objects):
            kind = kind_of(obj)
            if kind not in stored_as:
                stored_as[kind] = self._storage_version(obj)
            metadata = {k: v for k, v in obj["metadata"].items() if k != "resourceVersion"}
            obj = obj | {"apiVersion": stored_as[kind], "metadata": metadata}
            kind, namespace, name = ref(obj)
            key = "/".join(filter(None, (_prefix(self._api.resource(kind)), namespace, name)))
            value = json.dumps(obj, separators=(",", ":"))
            if batch and (
                count <= _ONE_BY_ONE or len(batch) == _BATCH_OBJECTS or size + len(value) > _BATCH_BYTES or key in batch
            ):
                flush()
                size = 0
            batch[key] = {"request_put": {"key": _encode(key), "value": _encode(value)}}, ref(obj)
            size += len(value)
            count += 1
        if batch:
            flush()
        for target, revision in newest.values():
            self._wait_for_cache(target, revision)
        return count

    def purge(self, namespace):
        prefixes = {_prefix(r) for r in self._api.discover().values() if r.namespaced}
        # "0" is the character after "/", so each range is one folder.
        ranges = [{"key": f"{p}/{namespace}/", "range_end": f"{p}/{namespace}0"} for p in prefixes]
        ranges.append({"key": f"/registry/namespaces/{namespace}"})
        deletes = [{"request_delete_range": {k: _encode(v) for k, v in r.items()}} for r in ranges]
        for start in range(0, len(deletes), _BATCH_OBJECTS):
            self._commit(deletes[start : start + _BATCH_OBJECTS])

    def _commit(self, operations):
        response = self._etcd.request("POST", "/v3/kv/txn", json={"success": operations})
        if response.status != 200:
            raise RuntimeError(f"etcd refused a write: {response.data.decode()}")
        return int(response.json()["header"]["revision"])

    def _storage_version(self, obj):
        group = obj["apiVersion"].rpartition("/")[0]
        for kind, resource in self._api.discover().items():
            if _is_custom(group) and resource.group == group and kind.endswith(f"/{obj['kind']}"):
                crd = self._api.get("CustomResourceDefinition", None, f"{resource.plural}.{group}")
                return next(f"{group}/{v['name']}" for v in crd["spec"]["versions"] if v["storage"])
        return obj["apiVersion"]

    def _wait_for_cache(self, target, revision):
        def cached():
            try:
                # Given a resourceVersion, the watch cache answers, and only once it is that new.
                found = self._api.find(*target, resourceVersion=revision)
            except ApiError as error:
                if error.status not in (429, 504):  # the cache is starting, or behind
                    raise
                return False
            return bool(found) or not self._api.find(*target)  # a controller may have removed it

        wait_for(cached, f"the watch cache to hold {target}", timeout=900)


def flatten(objects):
    if isinstance(objects, dict):
        yield objects
    else:
        for each in objects:
            yield from flatten(each)


def _is_custom(group):
    return group == "sparkoperator.k8s.io" or ("." in group and not group.endswith(".k8s.io"))


def _prefix(resource):
    group = f"/{resource.group}" if _is_custom(resource.group) else ""
    return f"/registry{group}/{resource.plural}"


def _encode(text):
    return base64.b64encode(text.encode()).decode()
