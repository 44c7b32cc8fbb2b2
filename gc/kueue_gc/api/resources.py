"""A resource says where the objects of a kind are on the API server."""

from functools import lru_cache
from urllib.parse import quote

from msgspec import Struct


class Resource(Struct, frozen=True):
    group: str
    version: str
    plural: str
    namespaced: bool = True

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def at(self, namespace: str = "", name: str = "") -> "Target":
        """Locates one object, or the collection if there is no name. An empty namespace means the whole cluster."""
        namespace = namespace if self.namespaced else ""
        path, where = _collection_path(self, namespace), f" in namespace {namespace}" if namespace else ""
        return Target(f"{path}/{_escape(name)}", f"{self} {name}{where}") if name else Target(path, f"{self}{where}")


@lru_cache(maxsize=1024)
def _collection_path(resource: Resource, namespace: str) -> str:
    steps = ["apis", resource.group] if resource.group else ["api"]
    steps += [resource.version, *(["namespaces", namespace] if namespace else []), resource.plural]
    return "".join("/" + _escape(step) for step in steps if step)


def _escape(step: str) -> str:
    """Names come from the cluster. Dots are escaped too, or an owner called `..` would change the path."""
    return quote(step, safe="") if step.strip(".") else step.replace(".", "%252E")


class Target(Struct, frozen=True):
    path: str
    description: str  # Error messages name the target in these words.


PODS = Resource("", "v1", "pods")
NAMESPACES = Resource("", "v1", "namespaces", namespaced=False)
LEASES = Resource("coordination.k8s.io", "v1", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", namespaced=False)
