"""A resource says where the objects of a kind are on the API server."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    namespaced: bool = True

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def at(self, namespace: str = "", name: str = "") -> "Target":
        """Locates one object, or the collection if there is no name. An empty namespace means the whole cluster."""
        namespace = namespace if self.namespaced else ""
        steps = ["apis", self.group] if self.group else ["api"]
        steps += [self.version, *(["namespaces", namespace] if namespace else []), self.plural, name]
        # Names come from the cluster. Dots are escaped too, or an owner called `..` would change the path.
        path = "".join("/" + _escape(step) for step in steps if step)
        return Target(path, " ".join(filter(None, (str(self), name, namespace and f"in namespace {namespace}"))))


@lru_cache(maxsize=256)  # Apart from one name, every request's path has the same few steps.
def _escape(step: str) -> str:
    return quote(step, safe="") if step.strip(".") else step.replace(".", "%252E")


@dataclass(frozen=True)
class Target:
    path: str
    description: str  # Error messages name the target in these words.


PODS = Resource("", "v1", "pods")
NAMESPACES = Resource("", "v1", "namespaces", namespaced=False)
LEASES = Resource("coordination.k8s.io", "v1", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", namespaced=False)
