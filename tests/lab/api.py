"""The tests' own Kubernetes client: plain dicts, any kind, safe to share between threads.

    api.get("Job", "team-a", "train")
    api.patch("Workload", "team-a", name, {"spec": {"active": False}})
    api.delete("ClusterQueue", None, "gpu")

A kind is "Job" for the preferred version, or "kueue.x-k8s.io/v1beta1/Workload" for a chosen one.
The namespace of a cluster-scoped object is None.
"""

import json
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_MERGE_PATCH = "application/merge-patch+json"


class ApiError(Exception):
    def __init__(self, request, status, body):
        super().__init__(f"{request}: {status} {body[:1500]}")
        self.status = status
        self.body = body


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    namespaced: bool


def kind_of(obj):
    return f"{obj['apiVersion']}/{obj['kind']}"


def ref(obj):
    """An object's kind, namespace and name, as in api.get(*ref(obj))."""
    return kind_of(obj), obj["metadata"].get("namespace"), obj["metadata"]["name"]


def condition(obj, type_):
    """The object's condition of that type if its status is True, else None."""
    conditions = (obj or {}).get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] == type_ and c["status"] == "True"), None)


def _in_its_version(obj):
    """Tests write ClusterQueues in the words of v1beta2, whichever Kueue they run on."""
    if obj["apiVersion"].endswith("/v1beta1") and "cohortName" in (obj.get("spec") or {}):
        return obj | {"spec": {key.replace("cohortName", "cohort"): value for key, value in obj["spec"].items()}}
    return obj


class Api:
    def __init__(self, url, ca_file, token):
        self._token = token
        self._resources = {}
        self._pool = urllib3.connection_from_url(url, ca_certs=str(ca_file), maxsize=32, retries=False, timeout=120)

    def close(self):
        self._pool.close()

    def get(self, kind, namespace, name, **query):
        return self.request("GET", self.path(kind, namespace, name), **query)

    def find(self, kind, namespace, name, **query):
        """Like get, but None if there is no such object."""
        try:
            return self.get(kind, namespace, name, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, namespace=None, **query):
        """All of a kind, in one namespace or in all. Takes labelSelector= and fieldSelector=."""
        items, query = [], {"limit": 1000, **query}
        while True:
            page = self.request("GET", self.path(kind, namespace), **query)
            # Lists of built-in kinds leave these two out of their items.
            identity = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            items += [identity | item for item in page["items"]]
            if not page["metadata"].get("continue"):
                return items
            query["continue"] = page["metadata"]["continue"]

    def names(self, kind, namespace=None, **query):
        return {obj["metadata"]["name"] for obj in self.list(kind, namespace, **query)}

    def create(self, obj, **query):
        """Creates it as a user would: the server chooses its UID and times, and drops its status."""
        path = self.path(kind_of(obj), obj["metadata"].get("namespace"))
        return self.request("POST", path, _in_its_version(obj), **query)

    def apply(self, obj):
        """Creates or updates it, by server-side apply."""
        path, content_type = self.path(*ref(obj)), "application/apply-patch+yaml"
        return self.request("PATCH", path, _in_its_version(obj), content_type, fieldManager="lab", force="true")

    def patch(self, kind, namespace, name, patch, subresource=""):
        """A dict is sent as a merge patch, a list as a JSON patch."""
        content_type = _MERGE_PATCH if isinstance(patch, dict) else "application/json-patch+json"
        return self.request("PATCH", self.path(kind, namespace, name, subresource), patch, content_type)

    def patch_status(self, kind, namespace, name, status):
        return self.patch(kind, namespace, name, {"status": status}, "status")

    def delete(self, kind, namespace, name, propagation="Background", **options):
        """propagation="Orphan" is kubectl's --cascade=orphan. The options are DeleteOptions' fields."""
        options = {"propagationPolicy": propagation, **options}
        return self.request("DELETE", self.path(kind, namespace, name), options)

    def request(self, method, path, body=None, content_type="application/json", accept=None, **query):
        """Any request. Gives the decoded JSON, or else the text; raises ApiError for a 4xx or 5xx."""
        response = self._pool.urlopen(
            method,
            f"{path}?{urlencode(query)}" if query else path,
            body=None if body is None else json.dumps(body).encode(),
            headers={
                "Authorization": f"Bearer {self._token}",
                "Content-Type": content_type,
                "Accept": accept or "application/json, */*",
            },
        )
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, response.data.decode(errors="replace"))
        is_json = "json" in response.headers.get("Content-Type", "")
        return response.json() if is_json else response.data.decode()

    def watch(self, path, **query):
        """Yields the events of one watch as they come."""
        headers = {"Authorization": f"Bearer {self._token}"}
        url = f"{path}?{urlencode({'watch': 'true', **query})}"
        with self._pool.urlopen("GET", url, headers=headers, preload_content=False) as response:
            yield from map(json.loads, response)

    def answers(self, path):
        """Whether a GET of the path succeeds."""
        try:
            self.request("GET", path)
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True

    def path(self, kind, namespace=None, name=None, subresource=None):
        resource = self.resource(kind)
        root = f"/apis/{resource.group}" if resource.group else "/api"
        scope = f"namespaces/{namespace}" if namespace and resource.namespaced else None
        return "/".join(filter(None, (root, resource.version, scope, resource.plural, name, subresource)))

    def resource(self, kind):
        if found := self._resources.get(kind) or self.discover().get(kind):
            return found
        raise LookupError(f"the API server does not serve {kind}")

    def discover(self):
        """Reads afresh what the server serves, by kind in both spellings."""
        resources = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                name = group["metadata"].get("name", "")
                for version in group["versions"]:  # the preferred one comes first
                    for entry in version.get("resources", []):
                        kind = entry["responseKind"]["kind"]
                        namespaced = entry["scope"] == "Namespaced"
                        resource = Resource(name, version["version"], entry["resource"], namespaced)
                        resources.setdefault(kind, resource)
                        resources[f"{name}/{resource.version}/{kind}".lstrip("/")] = resource
        self._resources = resources
        return resources
