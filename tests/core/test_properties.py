"""What must hold for any cluster and any policy."""

from dataclasses import replace
from functools import cache

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_gc.config.policy import to_policy
from kueue_gc.core.durations import NEVER
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import AnnotationBounds, Hold, Match
from kueue_gc.core.records import JOB, POD, Annotations, Namespace, Owner, OwnerRef, PodFacts, State, Workload
from kueue_gc.core.selectors import parse_selector
from tests.core.planning import settings_of

NOW = 1_000_000.0
NAMESPACES = ("a", "b")
TTLS = ("0s", "1h", "2d", "never")
STANDING = (State.RUNNING, State.TERMINATING, State.UNKNOWN)

many = settings(max_examples=200)
rarely = st.sampled_from([False] * 7 + [True])
times = st.sampled_from([NOW - age for age in (0, 30, 3600, 7200, 200_000)])
labels = st.sampled_from([{}, {"tier": "x"}, {"tier": "y"}])
states = st.sampled_from([State.SUCCEEDED] * 5 + [State.FAILED, State.GONE, State.GONE, *STANDING])
annotations = st.sampled_from(
    [None] * 12 + [Annotations(keep="true"), Annotations(ttl="0s"), Annotations(ttl="1d"), Annotations(ttl="?")]
)


@st.composite
def crowded_inventories(draw):
    """Runs that ended well and share a group or two, so that the counts decide."""
    runs = draw(st.lists(st.tuples(times, labels, annotations), min_size=4, max_size=8))
    workloads = [
        Workload(
            "a", f"w{n}", f"w{n}", finished_at=at, changed_at=at, cluster_queue="general", labels=own, annotations=asked
        )
        for n, (at, own, asked) in enumerate(runs)
    ]
    return Inventory(workloads, {}, {"a": Namespace("a", labels=draw(labels))})


@st.composite
def inventories(draw):
    workloads, found = [], {(kind, name): {} for kind in (JOB, POD) for name in NAMESPACES}
    for number in range(draw(st.integers(4, 10))):
        namespace, name, is_group = draw(st.sampled_from(NAMESPACES)), f"w{number}", draw(rarely)
        refs = []
        for index in range(2 if is_group else draw(st.sampled_from([1, 1, 1, 1, 0, 2]))):
            uid, state, kind = f"{name}-{index}", draw(states), POD if is_group else JOB
            refs.append(OwnerRef(kind, uid, uid))
            facts = PodFacts(not state.done, group=name, group_size=2) if is_group else None
            if state is not State.GONE:
                owner = Owner(namespace, uid, uid, state, None, draw(labels), draw(annotations), None, facts)
                found[kind, namespace][uid] = owner
        if draw(rarely):
            stray = Owner(namespace, name, name, State.RUNNING, pod=PodFacts(True, workload=name))
            found[POD, namespace][name] = stray
        workloads.append(
            Workload(
                namespace,
                name,
                name,
                finished_at=None if draw(rarely) else draw(times),
                finish_reason=draw(st.sampled_from(["Succeeded", "Failed", "OwnerNotFound"])),
                changed_at=draw(times),
                terminating_since=draw(times) if draw(rarely) else None,
                holds_quota=draw(st.booleans()),
                held_by_kueue=draw(st.booleans()),
                pod_group=is_group,
                owners=tuple(refs),
                local_queue="main",
                cluster_queue="general",
                labels=draw(labels),
                annotations=draw(annotations),
            )
        )
    namespaces = {name: Namespace(name, annotations=draw(annotations), labels=draw(labels)) for name in NAMESPACES}
    return Inventory(workloads, {key: Listing(each, complete=True) for key, each in found.items()}, namespaces)


any_inventories = inventories() | crowded_inventories()

# Each is an index into a list that goes from the shortest retention to the longest.
lengths = st.tuples(*(st.integers(0, 3) for _ in range(6)))
shapes = st.tuples(
    st.sampled_from(["namespace", "clusterQueue", "label:tier"]),
    st.sampled_from(["", "", "tier", "tier!=y"]),
    st.sampled_from([("selector", "tier=x")] * 2 + [("outcomes", "failed"), ("outcomes", "succeeded")]),
)


@cache
def policy_of(length, shape):
    finished, failed, in_rule, orphans, keep_last, keep_at_most = length
    retention = {
        "afterFinished": TTLS[finished],
        "afterFailed": TTLS[failed],
        "keepLast": [None, 0, 1, 1][keep_last],
        "keepAtMost": [1, 1, 2, None][keep_at_most],
        "groupBy": shape[0],
        "rules": [{"name": "r", "match": dict([shape[2]]), "afterFinished": TTLS[in_rule]}],
    }
    config = {"scope": {"selector": shape[1]}, "retention": retention, "orphans": {"after": TTLS[orphans]}}
    return to_policy(settings_of(config))


policies = st.builds(policy_of, lengths, shapes)


def deleted(inventory, policy):
    return {each.workload.uid for each in make_plan(inventory, policy, NOW).due()}


@many
@given(inventories(), policies)
def test_nothing_with_a_running_terminating_or_unknown_owner_is_deleted(inventory, policy):
    standing = {
        uid for listing in inventory.owners.values() for uid, each in listing.found.items() if each.state in STANDING
    }
    protected = {each.uid for each in inventory.workloads if any(ref.uid in standing for ref in each.owners)}
    assert not deleted(inventory, policy) & protected


@many
@given(inventories(), policies, st.data())
def test_losing_evidence_never_adds_a_delete(inventory, policy, data):
    def lose(listing):
        kept = {uid: each for uid, each in listing.found.items() if not data.draw(rarely)}
        return data.draw(st.sampled_from([listing, Listing(problem="forbidden"), Listing(kept, problem="cut short")]))

    poorer = Inventory(
        [
            msgspec.structs.replace(each, unreadable="odd") if data.draw(rarely) else each
            for each in inventory.workloads
        ],
        {key: lose(listing) for key, listing in inventory.owners.items()},
        {name: each for name, each in inventory.namespaces.items() if not data.draw(rarely)},
    )
    assert deleted(poorer, policy) <= deleted(inventory, policy)


@many
@given(any_inventories, lengths, lengths, shapes)
def test_lengthening_retention_adds_no_delete_that_a_tenant_did_not_ask_for(inventory, one, other, shape):
    longer = tuple(map(max, one, other))
    before, after = (make_plan(inventory, policy_of(each, shape), NOW) for each in (one, longer))
    for added in {each.workload.uid for each in after.due()} - {each.workload.uid for each in before.due()}:
        # The one exception: its tenant's ttl has become the shorter of the two, and so gives up keepLast.
        was, is_now = (next(v for v in plan.verdicts if v.workload.uid == added) for plan in (before, after))
        facts = after.facts(is_now)
        assert was.reason == "keep-last"
        assert (
            facts.override.asked.value
            < (facts.retention.after_failed if facts.failed else facts.retention.after_succeeded).value
        )


def without_annotations(inventory):
    def bare(record):
        return msgspec.structs.replace(record, annotations=None)

    return Inventory(
        [bare(each) for each in inventory.workloads],
        {
            key: replace(listing, found={uid: bare(each) for uid, each in listing.found.items()})
            for key, listing in inventory.owners.items()
        },
        {name: bare(each) for name, each in inventory.namespaces.items()},
    )


@many
@given(any_inventories, policies, st.sampled_from([0, 60, 100_000, NEVER]), st.data())
def test_asking_to_keep_or_for_longer_never_gets_less_than_the_policy_gives(inventory, policy, most, data):
    plain, policy = without_annotations(inventory), replace(policy, annotations=AnnotationBounds(0, most))
    longest = max(
        time.value for each in (*policy.rules, policy.default) for time in (each.after_succeeded, each.after_failed)
    )
    asks = st.sampled_from([None, Annotations(keep="true"), Annotations(ttl="never" if longest == NEVER else "2d")])
    asking = replace(
        plain, workloads=[msgspec.structs.replace(w, annotations=data.draw(asks)) for w in plain.workloads]
    )
    assert deleted(asking, policy) <= deleted(plain, policy)


@many
@given(any_inventories, policies, st.sampled_from([0, 60, 100_000]))
def test_max_bounds_what_pinning_everything_gets_beyond_the_policy(inventory, policy, most):
    plain, policy = without_annotations(inventory), replace(policy, annotations=AnnotationBounds(0, most))
    pins = {
        name: msgspec.structs.replace(each, annotations=Annotations("true")) for name, each in plain.namespaces.items()
    }
    past_max = {each.uid for each in plain.workloads if max(each.finished_at or 0, each.changed_at) + most <= NOW}
    assert deleted(replace(plain, namespaces=pins), policy) >= deleted(plain, policy) & past_max


matches = st.builds(
    Match,
    namespaces=st.sampled_from([(), (), ("a",)]),
    selector=st.sampled_from(["", "tier=x", "tier", "tier!=y"]).map(parse_selector),
    namespace_selector=st.sampled_from(["", "", "tier=x", "!tier"]).map(parse_selector),
)


by_outcome = st.builds(Match, outcomes=st.sampled_from([(State.FAILED,), (State.SUCCEEDED,)]))


def with_hold(policy, match):
    return replace(policy, holds=(*policy.holds, Hold(f"hold-{len(policy.holds)}", match)))


@many
@given(any_inventories, policies, matches | by_outcome, matches | by_outcome)
def test_adding_a_hold_never_adds_a_delete(inventory, policy, one, another):
    held = with_hold(policy, one)
    assert deleted(inventory, with_hold(held, another)) <= deleted(inventory, held) <= deleted(inventory, policy)


@many
@given(inventories(), policies, matches, st.data())
def test_nothing_held_is_deleted_even_once_its_owners_are_gone_or_its_namespace_is_unread(
    inventory, policy, match, data
):
    owners = {uid: each for listing in inventory.owners.values() for uid, each in listing.found.items()}
    held = {
        each.uid
        for each in inventory.workloads
        for own in [owners[ref.uid].labels for ref in each.owners if ref.uid in owners] or [{}]
        if each.namespace in (match.namespaces or NAMESPACES)
        and match.namespace_selector.matches(inventory.namespaces[each.namespace].labels)
        and match.selector.matches({**own, **each.labels})
    }
    later = Inventory(
        inventory.workloads,
        {key: data.draw(st.sampled_from([each, Listing(complete=True)])) for key, each in inventory.owners.items()},
        {name: data.draw(st.sampled_from([each, Namespace(name)])) for name, each in inventory.namespaces.items()},
    )
    assert not (deleted(inventory, with_hold(policy, match)) | deleted(later, with_hold(policy, match))) & held


@many
@given(inventories(), policies, st.data())
def test_a_hold_on_failures_keeps_each_failure_whichever_of_its_owners_go(inventory, policy, data):
    owners = {uid: each for listing in inventory.owners.values() for uid, each in listing.found.items()}
    failures = {
        each.uid
        for each in inventory.workloads
        if any(owners[ref.uid].state is State.FAILED for ref in each.owners if ref.uid in owners)
    }

    def as_kueue_leaves_it(workload):
        """Kueue says Succeeded of a failed job only if that is a pod group."""
        would_say_failed = workload.uid in failures and workload.finish_reason == "Succeeded" and not workload.pod_group
        return msgspec.structs.replace(workload, finish_reason="Failed") if would_say_failed else workload

    def thinned(listing):
        return replace(listing, found={uid: each for uid, each in listing.found.items() if data.draw(st.booleans())})

    later = Inventory(
        [as_kueue_leaves_it(each) for each in inventory.workloads],
        {key: thinned(listing) for key, listing in inventory.owners.items()},
        inventory.namespaces,
    )
    held = with_hold(policy, Match(outcomes=(State.FAILED,)))
    assert not (deleted(inventory, held) | deleted(later, held)) & failures


@many
@given(any_inventories, policies)
def test_a_hold_on_each_outcome_leaves_nothing_to_delete(inventory, policy):
    held = with_hold(with_hold(policy, Match(outcomes=(State.FAILED,))), Match(outcomes=(State.SUCCEEDED,)))
    assert not deleted(inventory, held)


@many
@given(inventories(), policies, st.data())
def test_the_order_of_input_does_not_matter(inventory, policy, data):
    shuffled = replace(
        inventory,
        workloads=data.draw(st.permutations(inventory.workloads)),
        owners={key: replace(each, found=dict(reversed(each.found.items()))) for key, each in inventory.owners.items()},
    )
    assert make_plan(shuffled, policy, NOW).verdicts == make_plan(inventory, policy, NOW).verdicts


@many
@given(any_inventories, policies)
def test_a_second_sweep_at_the_same_moment_deletes_nothing(inventory, policy):
    gone = deleted(inventory, policy)
    assert not deleted(replace(inventory, workloads=[w for w in inventory.workloads if w.uid not in gone]), policy)


def test_the_generated_clusters_reach_every_kind_of_delete():
    """Or the properties above could hold merely because nothing is ever due."""
    reached = set()

    @many
    @given(any_inventories, policies)
    def collect(inventory, policy):
        reached.update(each.reason for each in make_plan(inventory, policy, NOW).verdicts)

    collect()
    assert reached >= {"expired", "orphaned", "over-limit", "keep-last", "owner-running", "owner-unknown"}
