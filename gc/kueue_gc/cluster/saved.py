"""An inventory from objects that someone saved with kubectl, for planning without a cluster."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from kueue_gc.cluster.decode_owner import decode_namespace
from kueue_gc.cluster.metadata import Required, Wire, kind_of
from kueue_gc.cluster.queries import owner_decoder, workload_decoder
from kueue_gc.core.evidence import may_account_for_pods
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import NAMESPACE, POD, UNRECOGNISED, WORKLOAD, Kind, Namespace, Owner, Workload


class _Typed(Wire):
    api_version: Required
    kind: Required


def inventory_from(objects: Iterable[msgspec.Raw], policy: Policy) -> Inventory:
    """Raises msgspec.ValidationError for what is not a Kubernetes object."""
    workloads: dict[str, Workload] = {}
    namespaces: dict[str, Namespace] = {}
    seen: defaultdict[tuple[Kind, str], dict[str, Owner]] = defaultdict(dict)
    decode_workload = workload_decoder(policy)
    for raw in objects:
        typed = msgspec.json.decode(raw, type=_Typed)
        kind = kind_of(typed.api_version, typed.kind)
        if kind == WORKLOAD:
            workload = decode_workload(raw)
            workloads[workload.uid] = workload
        elif kind == NAMESPACE:
            namespace = decode_namespace(raw)
            namespaces[namespace.name] = namespace
        else:
            owner = owner_decoder(policy, kind)(raw)
            seen[kind, owner.namespace][owner.uid] = owner

    # A dump may simply leave a kind out, so an owner is gone only if others of its kind are there.
    owners = {key: Listing(found, whole=True) for key, found in seen.items()}
    missing: defaultdict[Kind, set[str]] = defaultdict(set)
    for workload in workloads.values():
        kinds = {ref.kind for ref in workload.owners} - {WORKLOAD, UNRECOGNISED}
        if workload.pod_group or may_account_for_pods(workload):
            kinds.add(POD)
        for kind in kinds:
            if (kind, workload.namespace) not in seen:
                owners[kind, workload.namespace] = Listing(problem=f"the dump has no {kind} in that namespace")
                missing[kind].add(workload.namespace)
        if workload.namespace not in namespaces:
            missing[NAMESPACE].add(workload.namespace)

    warnings = tuple(_warning(kind, names) for kind, names in sorted(missing.items()))
    namespaces |= {name: Namespace(name) for name in missing[NAMESPACE]}
    return Inventory(list(workloads.values()), owners, namespaces, warnings)


def _warning(kind: Kind, namespaces: set[str]) -> str:
    names = sorted(namespaces)
    where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    if kind == NAMESPACE:
        return f"the dump has no Namespace for {where}, so annotations there are not seen"
    return f"the dump has no {kind} in {where}, so Workloads that depend on one are kept, and none is an orphan"
