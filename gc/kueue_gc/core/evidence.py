"""This finds what the inventory says of one Workload's owners and pods."""

from msgspec import Struct

from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.records import JOB, POD, UNRECOGNISED, Owner, OwnerRef, State, Workload

POD_GROUP = "pod group"

# Kueue writes these as it evicts and admits, whether or not there is an owner.
_CHURNING_CONDITIONS = frozenset({"QuotaReserved", "Admitted", "Evicted", "Preempted", "Requeued"})
_REPEATED_EVICTIONS = 2


class OwnerStatus(Struct, frozen=True):
    """This is one owner as it was found. The pods of a group count as one owner together."""

    kind: str
    name: str
    state: State
    objects: tuple[Owner, ...] = ()
    note: str | None = None
    could_requeue: bool = False


def resolve_owners(workload: Workload, inventory: Inventory) -> tuple[OwnerStatus, ...]:
    pods = inventory.listing(POD, workload.namespace)
    pod_refs = [ref for ref in workload.owners if ref.kind == POD]
    if not (workload.pod_group or (pod_refs and (workload.namespace, workload.name) in pods.pod_groups)):
        return tuple(_resolve(ref, workload, inventory) for ref in workload.owners)
    others = tuple(_resolve(ref, workload, inventory) for ref in workload.owners if ref.kind != POD)
    group = _resolve_group(workload, [_resolve(ref, workload, inventory) for ref in pod_refs], pods)
    if group.state is State.GONE and not workload.owners:
        return ()  # It may have been made by hand, for pods that are yet to come.
    if group.state is State.UNKNOWN and not pods.problem and any(_may_be_alive(each) for each in others):
        return others  # A StatefulSet that is scaled to zero decides by itself, and nobody looked further for its pods.
    return (*others, group)


def _may_be_alive(owner: OwnerStatus) -> bool:
    return owner.state in (State.RUNNING, State.TERMINATING, State.UNKNOWN)


def _resolve(ref: OwnerRef, workload: Workload, inventory: Inventory) -> OwnerStatus:
    kind = ref.kind.name
    if ref.kind == UNRECOGNISED:
        return OwnerStatus(kind, ref.name, State.UNKNOWN, note="nothing says what kind its owner is")
    listing = inventory.listing(ref.kind, workload.namespace)
    if owner := listing.found.get(ref.uid):
        if owner.namespace not in (workload.namespace, ""):
            return OwnerStatus(kind, ref.name, State.UNKNOWN, note=f"its UID is in namespace {owner.namespace}")
        if owner.unreadable:
            return OwnerStatus(kind, ref.name, State.UNKNOWN, note=owner.unreadable)
        note = f"{ref.kind} has no rule in ownerKinds" if owner.state is State.UNKNOWN else None
        return OwnerStatus(kind, owner.name or ref.name, owner.state, (owner,), note)
    if listing.complete or ref.uid in listing.absent:
        return OwnerStatus(kind, ref.name, State.GONE)
    return OwnerStatus(kind, ref.name, State.UNKNOWN, note=listing.problem or "it was not looked for")


def _resolve_group(workload: Workload, owners: list[OwnerStatus], pods: Listing) -> OwnerStatus:
    members = {pod.uid: pod for pod in pods.pod_groups.get((workload.namespace, workload.name), ())}
    members |= {pod.uid: pod for owner in owners for pod in owner.objects}
    found = tuple(sorted(members.values(), key=lambda pod: pod.name))
    states = [pod.state for pod in found]

    def group(state: State, note: str | None = None, could_requeue: bool = False) -> OwnerStatus:
        return OwnerStatus(POD_GROUP, workload.name, state, found, note, could_requeue)

    if odd := next((pod for pod in found if pod.unreadable), None):
        return OwnerStatus(POD_GROUP, workload.name, State.UNKNOWN, note=f"pod {odd.name}: {odd.unreadable}")
    if State.RUNNING in states or any(pod.pod and pod.pod.live for pod in found):
        return group(State.RUNNING)
    if pods.problem or any(owner.state is State.UNKNOWN for owner in owners) or not (found or pods.complete):
        return group(State.UNKNOWN, pods.problem or "not all of its pods were read")
    if not found:
        return group(State.GONE)
    if State.TERMINATING in states:
        return group(State.TERMINATING)

    # This is Kueue's own test for a finished group. Where it fails, Kueue would compose the group again.
    facts = [pod.pod for pod in found if pod.pod]
    succeeded = states.count(State.SUCCEEDED)
    complete = {each.group_size for each in facts} == {succeeded}
    state = State.FAILED if State.FAILED in states and not complete else State.SUCCEEDED
    if any(each.fast_admission for each in facts):
        return group(state, "it uses fast admission, so one leftover pod would take quota again", True)
    if not complete and all(each.retriable for each in facts):
        return group(state, f"the {len(found)} pod(s) left do not prove that it ended", True)
    return group(state)


def is_orphan(owners: tuple[OwnerStatus, ...]) -> bool:
    return bool(owners) and all(owner.state is State.GONE for owner in owners)


def quiet_since(workload: Workload) -> float:
    """Gives the time of an orphan's last sign of life, or 0 if it has none. Nothing records when its owner went.

    Kueue admits an unfinished orphan, waits in vain for its pods, evicts it, and so on for ever. That is no such sign.
    """
    if not (workload.progress and _keeps_cycling(workload)):
        return workload.changed_at
    changes = (each.since or 0 for each in workload.progress.conditions if each.type not in _CHURNING_CONDITIONS)
    return max([workload.created_at, *changes])


def _keeps_cycling(workload: Workload) -> bool:
    evictions = workload.progress.evictions if workload.progress else 0
    return workload.finished_at is None and evictions >= _REPEATED_EVICTIONS


def may_account_for_pods(workload: Workload) -> bool:
    """Says whether Kueue counts quota for it, or soon will again. Deleting it would hand that to another job."""
    return workload.finished_at is None and (workload.holds_quota or (workload.active and _keeps_cycling(workload)))


def pods_may_run(workload: Workload, inventory: Inventory) -> str | None:
    """Says why an orphan's pods may still be running, or gives None if it is certain that none is."""
    pods = inventory.listing(POD, workload.namespace)
    for name in (workload.name, workload.job_uid, *(ref.uid for ref in workload.owners)):
        if name and (pod := pods.named_by_live_pods.get((workload.namespace, name))):
            return f"pod {pod} is live"
    if _pods_are_untraceable(workload):
        return "its pods may carry nothing that names it"
    if not pods.complete:
        return f"its pods could not be read: {pods.problem or 'they were not looked for'}"
    return None


def _pods_are_untraceable(workload: Workload) -> bool:
    return any(ref.from_job_uid_label and ref.kind != JOB for ref in workload.owners)


def needs_every_pod(workload: Workload, inventory: Inventory) -> bool:
    """Says whether the decision turns on there being no pod at all, which only a full list can show."""
    if not (workload.pod_group or may_account_for_pods(workload)):
        return False
    owners = resolve_owners(workload, inventory)
    if any(owner.kind == POD_GROUP and owner.state is State.UNKNOWN for owner in owners):
        return True
    return is_orphan(owners) and may_account_for_pods(workload) and not _pods_are_untraceable(workload)
