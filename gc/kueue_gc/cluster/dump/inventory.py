"""This makes an inventory from objects that someone saved with kubectl, for planning without a cluster."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import msgspec

from kueue_gc.api.wire import TOO_DEEP, Wire, was_cut
from kueue_gc.cluster.decode.metadata import kind_of
from kueue_gc.cluster.decode.owner import OwnerDecoder, decode_namespace
from kueue_gc.cluster.decode.workload import WorkloadDecoder, unreadable_workload
from kueue_gc.cluster.dump.files import SAVE_COMMAND, Dump
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.evidence import is_orphan, may_account_for_pods, resolve_owners
from kueue_gc.core.inventory import Inventory, Listing, unreadable_warnings
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import NAMESPACE, POD, UNRECOGNISED, WORKLOAD, Kind, Namespace, Owner, Workload
from kueue_gc.core.words import first_few

OnObject = Callable[[Kind, str, msgspec.Raw], None]  # It is given each object in the dump, with its kind and name.


class _Name(Wire):
    name: str


class _Typed(Wire):
    api_version: str
    kind: str
    metadata: _Name


_decode_type = msgspec.json.Decoder(_Typed).decode


def read_dump(dump: Dump, policies: Sequence[Policy], on_object: OnObject | None = None) -> list[Inventory]:
    """Makes one inventory for each policy from a single reading, since a pipe can be read only once."""
    collections = [_Collection(policy) for policy in policies]
    for raw in dump.objects():
        typed = _decode_type(raw)
        kind = kind_of(typed.api_version, typed.kind)
        for collection in collections:
            collection.add(kind, typed.metadata.name, raw)
        if on_object:
            on_object(kind, typed.metadata.name, raw)
    return [collection.inventory(dump.open_ended) for collection in collections]


class _Collection:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._decode_workload = WorkloadDecoder.under(policy)
        self._owner_decoder = cache(lambda kind: OwnerDecoder.under(policy, kind))
        self._known = {_letters(kind): kind for kind in (WORKLOAD, NAMESPACE, *policy.owner_rules)}
        self._workloads: dict[str, Workload] = {}
        self._namespaces: dict[str, Namespace] = {}
        self._owners: defaultdict[Kind, dict[str, Owner]] = defaultdict(dict)
        self._damaged: dict[Kind, str] = {}

    def add(self, kind: Kind, name: str, raw: msgspec.Raw) -> None:
        if (meant := self._known.get(_letters(kind), kind)) != kind:
            # Passing over it as some other kind would lose a Workload, or make an orphan.
            raise ConfigError(f"{name} in the dump has the kind {str(kind)!r}, which should be {meant}; correct it")
        if kind == WORKLOAD:
            workload = unreadable_workload(raw, TOO_DEEP) if was_cut(raw) else self._decode_workload(raw)
            self._workloads[workload.uid] = workload
        elif kind == NAMESPACE:
            self._namespaces[name] = _namespace(name, raw)
        else:
            try:
                owner = _owner(self._owner_decoder(kind), raw)
                if kind == POD and not owner.namespace:
                    raise msgspec.ValidationError("it has no namespace")
                self._owners[kind][owner.uid] = owner
            except msgspec.ValidationError as error:
                # Not even its UID is known. It could be anyone's owner, so nothing of its kind can be called gone.
                self._damaged.setdefault(kind, f"{kind} {name} in the dump cannot be read ({error})")

    def inventory(self, open_ended: Sequence[str]) -> Inventory:
        covers = cache(self._policy.scope.covers)
        workloads = [each for each in self._workloads.values() if covers(each.namespace)]
        workloads = self._policy.scope.in_selected_namespaces(workloads, self._namespaces)
        wanted: defaultdict[Kind, set[str]] = defaultdict(set)
        for workload in workloads:
            for kind in _evidence_for(workload):
                wanted[kind].add(workload.namespace)

        warnings = [] if self._workloads else [f"the dump has no Workloads; save one with: {SAVE_COMMAND}"]
        owners: dict[tuple[Kind, str], Listing] = {}
        kept = "so Workloads that depend on one are kept, and not taken for orphans"
        for kind, names in sorted(wanted.items()):
            found, damage = self._owners[kind], self._damaged.get(kind)
            # A dump may simply leave a kind out, so an owner is gone only if others of its kind are there.
            present = set() if damage else {owner.namespace for owner in found.values()}
            whole = Listing(found, complete=True)
            lacking = Listing(found, problem=damage or f"the dump has no {kind} in that namespace")
            owners |= {(kind, name): whole if name in present else lacking for name in names}
            if missing := names - present:
                warnings.append(f"{damage or f'the dump has no {kind} in {_some(missing)}'}, {kept}")

        unseen = {each.namespace for each in workloads} - self._namespaces.keys()
        if unseen and self._policy.reads_namespaces:
            lost = ["annotations there are not seen"] * bool(self._policy.annotations)
            lost += ["what a namespaceSelector would decide is kept"] * self._policy.selects_namespaces
            warnings.append(f"the dump has no Namespace for {_some(unseen)}, so {', and '.join(lost)}")
        inventory = Inventory(workloads, owners, self._namespaces | {name: Namespace(name) for name in unseen})
        warnings += unreadable_warnings(inventory)
        if open_ended and (orphans := sum(is_orphan(resolve_owners(each, inventory)) for each in workloads)):
            warnings.append(
                f"nothing marks the end of {_some(set(open_ended))}, so a cut would not show; {orphans:,} "
                "Workload(s) are orphans only if no owner was cut off. A List from kubectl leaves no doubt"
            )
        return replace(inventory, warnings=tuple(warnings))


@lru_cache(maxsize=256)
def _letters(kind: Kind) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", str(kind)).lower())


def _evidence_for(workload: Workload) -> Iterator[Kind]:
    yield from (ref.kind for ref in workload.owners if ref.kind not in (WORKLOAD, UNRECOGNISED))
    if workload.pod_group or may_account_for_pods(workload):
        yield POD


def _owner(decoder: OwnerDecoder, raw: msgspec.Raw) -> Owner:
    try:
        return decoder.unreadable(raw, TOO_DEEP) if was_cut(raw) else decoder(raw)
    except msgspec.ValidationError as error:
        return decoder.unreadable(raw, str(error))


def _namespace(name: str, raw: msgspec.Raw) -> Namespace:
    """Decodes a Namespace. It is found by name, so one that was trimmed of its UID still protects."""
    if was_cut(raw):
        return Namespace(name, name, unreadable=TOO_DEEP)
    try:
        content = msgspec.json.decode(raw)
        content["metadata"].setdefault("uid", name)
        return decode_namespace(msgspec.Raw(msgspec.json.encode(content)))
    except msgspec.ValidationError as error:
        return Namespace(name, name, unreadable=str(error))


def _some(names: set[str]) -> str:
    return first_few(sorted(names), 3)
