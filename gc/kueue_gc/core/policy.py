"""A policy is the operator's wishes, with inheritance worked out. Each setting remembers where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from kueue_gc.core.owner_rules import OwnerRule
from kueue_gc.core.records import POD, Kind, Namespace, State, Workload
from kueue_gc.core.selectors import Selector, admits, is_glob, matches_any

T = TypeVar("T")


@dataclass(frozen=True)
class Setting(Generic[T]):
    value: T
    source: str


@dataclass(frozen=True)
class Scope:
    namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    selector: Selector = Selector()  # noqa: RUF009
    only: tuple[str, ...] = ()  # The command line gives these, which can narrow the scope and never widen it.
    namespace_selector: Selector = Selector()  # noqa: RUF009

    def selects(self, namespace: Namespace) -> bool | None:
        """Judges a Namespace by its labels, or gives None if they are needed and unknown. `covers` judges its name."""
        return namespace.matches(self.namespace_selector)

    def in_selected_namespaces(self, workloads: list[Workload], namespaces: Mapping[str, Namespace]) -> list[Workload]:
        """Filters the Workloads. Those whose Namespace is not known stay, so that the plan shows the gap."""
        left_out = {name for name, each in namespaces.items() if self.selects(each) is False}
        return [each for each in workloads if each.namespace not in left_out] if left_out else workloads

    def covers(self, namespace: str) -> bool:
        """Says whether a namespace is in scope by its name."""
        return (
            admits(self.namespaces, namespace)
            and admits(self.only, namespace)
            and not matches_any(namespace, self.exclude_namespaces)
        )

    @property
    def literal_namespaces(self) -> tuple[str, ...] | None:
        """Gives the namespaces in scope, if they can be known without a cluster-wide list."""
        for names in (self.only, self.namespaces):
            if names and not any(is_glob(name) for name in names):
                return tuple(name for name in dict.fromkeys(names) if self.covers(name))
        return None


@dataclass(frozen=True)
class Match:
    namespaces: tuple[str, ...] = ()
    selector: Selector = Selector()  # noqa: RUF009
    local_queues: tuple[str, ...] = ()
    cluster_queues: tuple[str, ...] = ()
    owner_kinds: tuple[str, ...] = ()
    namespace_selector: Selector = Selector()  # noqa: RUF009
    outcomes: tuple[State, ...] = ()

    def fits_apart_from_labels(self, workload: Workload, outcome: State | None) -> bool:
        return (
            admits(self.namespaces, workload.namespace)
            and admits(self.local_queues, workload.local_queue)
            and admits(self.cluster_queues, workload.cluster_queue)
            and (not self.owner_kinds or self._matches_kind(workload))
            and (not self.outcomes or outcome in self.outcomes)
        )

    def _matches_kind(self, workload: Workload) -> bool:
        kinds = [ref.kind for ref in workload.owners] + ([POD] if workload.pod_group else [])
        return any(kind.name in self.owner_kinds or str(kind) in self.owner_kinds for kind in kinds)


@dataclass(frozen=True)
class Retention:
    """These are the settings of one rule, or of the top level when `rule` is None."""

    rule: str | None
    match: Match
    after_succeeded: Setting[float]
    after_failed: Setting[float]
    keep_last: Setting[int] | None
    keep_at_most: Setting[int] | None
    group_by: Setting[str]

    @property
    def counts(self) -> bool:
        return self.keep_last is not None or self.keep_at_most is not None


@dataclass(frozen=True)
class Hold:
    rule: str
    match: Match


@dataclass(frozen=True)
class AnnotationBounds:
    min: float
    max: float


@dataclass(frozen=True)
class Policy:
    scope: Scope
    holds: tuple[Hold, ...]
    rules: tuple[Retention, ...]  # These are the rules that are not holds.
    default: Retention
    annotations: AnnotationBounds | None  # With None, tenants' annotations are ignored.
    orphans_after: Setting[float]
    release_finalizers: bool
    owner_rules: Mapping[Kind, OwnerRule]
    reads_namespaces: bool  # The policy needs the Namespaces' annotations or their labels.

    def retention_for(
        self, workload: Workload, labels: Mapping[str, str], namespace: Namespace, outcome: State | None
    ) -> Retention | None:
        """Gives the first rule that matches, or None if that turns on the Namespace's labels and they are unknown."""
        for rule in self.rules:
            if rule.match.fits_apart_from_labels(workload, outcome) and rule.match.selector.matches(labels):
                selected = namespace.matches(rule.match.namespace_selector)
                if selected is not False:
                    return rule if selected else None
        return self.default

    def for_audit(self) -> "Policy":
        """Widens the scope to every namespace. The selector stays, unused, so the audit shares the sweep's records."""
        return replace(self, scope=Scope(selector=self.scope.selector), annotations=None, reads_namespaces=False)

    @property
    def label_keys(self) -> frozenset[str]:
        """Gives the only labels that can affect a decision."""
        retentions = (*self.rules, self.default)
        selectors = [self.scope.selector] + [each.match.selector for each in retentions]
        selectors += [each.match.selector for each in self.holds]
        grouping = (each.group_by.value.partition("label:")[2] for each in retentions)
        return frozenset(term.key for each in selectors for term in each.terms) | set(filter(None, grouping))

    @property
    def rule_matches(self) -> Mapping[str, Match]:
        """Gives each rule's match by the rule's name, in the order in which they are tried."""
        return {each.rule: each.match for each in self.holds} | {str(each.rule): each.match for each in self.rules}

    @property
    def selects_namespaces(self) -> bool:
        matches = [each.match for each in self.holds] + [each.match for each in self.rules]
        return bool(self.scope.namespace_selector.terms) or any(each.namespace_selector.terms for each in matches)

    @property
    def ranks_across_namespaces(self) -> bool:
        return any(each.counts and each.group_by.value == "clusterQueue" for each in (*self.rules, self.default))
