"""Small schemaless CRDs that stand in for Kueue's, and for any operator's.

install_stand_in(lab.api, "ray.io", "RayJob", versions=["v1"])
"""

from tests.lab.waiting import wait_for

KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_VERSIONS = ("v1beta1", "v1beta2")
_NAMESPACED = {
    "Workload": True,
    "LocalQueue": True,
    "ClusterQueue": False,
    "AdmissionCheck": False,
    "ResourceFlavor": False,
}


def install_kueue_stand_ins(api, versions=KUEUE_VERSIONS, storage=None):
    """Kueue's kinds at these versions, stored at `storage` or else the last. Nothing is converted."""
    install(
        api,
        [stand_in(KUEUE_GROUP, kind, versions, storage, namespaced=n) for kind, n in _NAMESPACED.items()],
    )


def install_stand_in(api, group, kind, versions=("v1",), **options):
    """Installs or changes one CRD, and waits until it is served. The options are stand_in's."""
    install(api, [stand_in(group, kind, versions, **options)])


def stand_in(group, kind, versions, storage=None, *, unserved=(), namespaced=True, plural=None):
    """The CRD itself. `unserved` names old versions that it still lists but no longer serves."""
    plural = plural or f"{kind.lower()}s"
    # The API server wants this on a CRD in one of Kubernetes' own groups.
    reserved = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": reserved if ".k8s.io" in group else {}},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": version in versions,
                    "storage": version == (storage or versions[-1]),
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
                }
                for version in (*unserved, *versions)
            ],
        },
    }


def install(api, crds):
    """Applies CRDs, and waits until discovery shows just the versions that they serve."""
    served = {}
    for crd in crds:
        api.apply(crd)
        spec = crd["spec"]
        for version in spec["versions"]:
            served[f"{spec['group']}/{version['name']}/{spec['names']['kind']}"] = version["served"]

    def discovered():
        found = api.discover()
        return all((kind in found) == wanted for kind, wanted in served.items())

    wait_for(discovered, f"discovery to show {served}")
