"""These settings say what is deleted: scope, retention, orphans and owner kinds."""

from typing import Self

from pydantic import Field, model_validator

from kueue_gc.config import values
from kueue_gc.config.values import Section
from kueue_gc.core import owner_rules
from kueue_gc.core.durations import NEVER
from kueue_gc.core.records import POD, Kind
from kueue_gc.core.selectors import is_glob, matches_any


class ScopeSettings(Section):
    namespaces: values.Namespaces = ()
    """Names or globs. Empty means all."""
    exclude_namespaces: values.Namespaces = ()
    """Names or globs to leave alone."""
    selector: values.LabelSelector = ""
    """A label selector, on the owner's labels with the Workload's own laid over them."""
    namespace_selector: values.LabelSelector = ""
    """A label selector, on the Namespace's labels."""

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        for name in self.namespaces:
            if name in self.exclude_namespaces or (not is_glob(name) and matches_any(name, self.exclude_namespaces)):
                raise ValueError(f"{name} is in namespaces, but excludeNamespaces leaves it out; drop one")
        return self


class AnnotationSettings(Section):
    enabled: bool = True
    """Whether tenants may override retention with kueue-gc/keep and kueue-gc/ttl."""
    min: values.Duration = values.written("0s")
    """The shortest time to live that an annotation can get."""
    max: values.TimeToLive = values.written("never")
    """The longest. A finite one bounds kueue-gc/keep too."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is longer than max; lower min or raise max")
        return self


class MatchSettings(Section):
    namespaces: values.Namespaces = ()
    """Names or globs."""
    selector: values.LabelSelector = ""
    """A label selector."""
    namespace_selector: values.LabelSelector = ""
    """A label selector, on the Namespace's labels."""
    local_queues: values.Queues = ()
    """Names or globs."""
    cluster_queues: values.Queues = ()
    """Names or globs. A Workload that was never admitted has no ClusterQueue."""
    owner_kinds: values.Kinds = ()
    """Kinds, as Job or Job.batch."""
    outcomes: values.Outcomes = ()
    """Either succeeded or failed, or both. Only a hold matches a Workload whose outcome cannot be told."""


class RuleSettings(Section):
    name: values.Text
    """Shown in reports and logs."""
    match: MatchSettings = MatchSettings()
    """Every part that is given must match."""
    hold: bool = False
    """Keeps whatever it matches or might match, despite other rules, annotations, counts and orphan collection."""
    after_finished: values.TimeToLive | None = None
    """Covers failed ones too, unless the rule has its own afterFailed."""
    after_failed: values.TimeToLive | None = None
    """The time to live of failed ones."""
    keep_last: values.Count | None = None
    """An explicit null clears the inherited count."""
    keep_at_most: values.Count | None = None
    """An explicit null clears the inherited count. A rule that says never inherits none."""
    group_by: values.GroupBy | None = None
    """What the counts count within."""

    @model_validator(mode="after")
    def _hold_stands_alone(self) -> Self:
        given = [key for key, value in self.model_dump(exclude={"name", "match", "hold"}).items() if value is not None]
        if self.hold and given:
            raise ValueError(f"a hold keeps for ever, so {given[0]} would have no effect; drop one of them")
        return self

    def inherits(self, count: str) -> bool:
        if count == "keep_at_most" and NEVER in (self.after_finished, self.after_failed):
            return False
        return count not in self.model_fields_set


class RetentionSettings(Section):
    after_finished: values.TimeToLive = values.written("24h")
    """How long a Workload stays after it finished, or never."""
    after_failed: values.TimeToLive | None = None
    """The same for failed ones. Null means the same as afterFinished."""
    keep_last: values.Count | None = None
    """The newest N of each group outlive their time to live."""
    keep_at_most: values.Count | None = None
    """All but the newest M of each group go early. 0 is a number; null is no limit."""
    group_by: values.GroupBy = "localQueue"
    """namespace, localQueue, clusterQueue, cronJob or label:<key>."""
    annotations: AnnotationSettings = AnnotationSettings()
    rules: tuple[RuleSettings, ...] = ()
    """Any hold that matches wins, and else the first match. What it leaves out comes from above."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        _check_counts(self.keep_last, self.keep_at_most, "")
        names: set[str] = set()
        ordinary = [rule for rule in self.rules if not rule.hold]
        for rule in self.rules:
            if rule.name in names:
                raise ValueError(f"rules has two named {rule.name!r}; rename one")
            names.add(rule.name)
        for rule in ordinary:
            if rule is not ordinary[-1] and not any(rule.match.model_dump().values()):
                raise ValueError(
                    f"rule {rule.name!r} matches everything, so the rules after it never apply; "
                    "give it a match, or move it to the end"
                )
            _check_counts(
                (self if rule.inherits("keep_last") else rule).keep_last,
                (self if rule.inherits("keep_at_most") else rule).keep_at_most,
                f"in rule {rule.name!r}, with what it inherits, ",
            )
        return self


def _check_counts(keep_last: int | None, keep_at_most: int | None, where: str) -> None:
    if keep_last is not None and keep_at_most is not None and keep_last > keep_at_most:
        raise ValueError(
            f"{where}keepLast ({keep_last}) is more than keepAtMost ({keep_at_most}); change one, or set it to null"
        )


class OrphanSettings(Section):
    after: values.TimeToLive = values.written("1h")
    """How long an orphan must have been quiet. never turns orphan collection off."""
    release_finalizers: bool = True
    """Whether to remove Kueue's finalizer from a Workload that is being deleted."""


class StateTest(Section):
    condition: values.Text | None = None
    """A condition in status.conditions whose status is True."""
    field: values.FieldPath | None = None
    """A dotted path, whose value must be one of `in`."""
    in_: values.Words = Field(default=(), alias="in")
    """The values of `field` that count."""
    all: tuple["StateTest", ...] = ()
    """Tests that must all hold."""
    any: tuple["StateTest", ...] = ()
    """Tests of which one must hold."""
    not_: "StateTest | None" = Field(default=None, alias="not")
    """A test that must not hold."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        forms = (self.condition, self.field, self.all, self.any, self.not_)
        if sum(map(bool, forms)) != 1 or bool(self.field) != bool(self.in_):
            raise ValueError("needs exactly one of: condition; field with in; all; any; not")
        return self

    def to_test(self) -> owner_rules.Test:
        if self.condition:
            return owner_rules.HasCondition(self.condition)
        if self.field:
            return owner_rules.FieldIn(self.field, self.in_)
        if self.not_:
            return owner_rules.Not(self.not_.to_test())
        if self.all:
            return owner_rules.AllOf(tuple(each.to_test() for each in self.all))
        return owner_rules.AnyOf(tuple(each.to_test() for each in self.any))


class OwnerKindSettings(Section):
    group: values.ApiGroup
    """The API group, without a version."""
    kind: values.KindName
    """The kind."""
    succeeded: StateTest | None = None
    """When it has succeeded. With neither test it is never done."""
    failed: StateTest | None = None
    """When it has failed for good."""

    @model_validator(mode="after")
    def _needs_evidence(self) -> Self:
        if Kind(self.group, self.kind) == POD:
            raise ValueError("the rule for Pod cannot be replaced; remove this entry")
        if self.to_rule().state({}).done:
            raise ValueError(
                f"a new {self.kind} with no status would count as done; put `not` under `all`, beside another test"
            )
        return self

    def to_rule(self) -> owner_rules.OwnerRule:
        return owner_rules.OwnerRule(*(test.to_test() if test else None for test in (self.succeeded, self.failed)))
