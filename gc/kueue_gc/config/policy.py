"""Translates settings into the core's policy, working out what each rule inherits."""

from typing import TypeVar

from kueue_gc.config.retention import MatchSettings, RetentionSettings, RuleSettings
from kueue_gc.config.settings import Settings
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.policy import AnnotationBounds, Hold, Match, Policy, Retention, Scope, Setting
from kueue_gc.core.records import Kind, State
from kueue_gc.core.selectors import parse_selector

T = TypeVar("T")


def to_policy(settings: Settings, only_namespaces: tuple[str, ...] = ()) -> Policy:
    scope, retention = settings.scope, settings.retention
    default, bounds = _top_level(retention), retention.annotations
    return Policy(
        scope=Scope(
            scope.namespaces,
            scope.exclude_namespaces,
            parse_selector(scope.selector),
            only_namespaces,
            parse_selector(scope.namespace_selector),
        ),
        holds=tuple(Hold(rule.name, _match(rule.match)) for rule in retention.rules if rule.hold),
        rules=tuple(_rule(rule, default) for rule in retention.rules if not rule.hold),
        default=default,
        annotations=AnnotationBounds(bounds.min, bounds.max) if bounds.enabled else None,
        orphans_after=Setting(settings.orphans.after, "orphans.after"),
        release_finalizers=settings.orphans.release_finalizers,
        owner_rules={
            **BUILT_IN,
            **{Kind(each.group, each.kind): each.to_rule() for each in settings.owner_kinds},
        },
        reads_namespaces=reads_namespaces(settings),
    )


def reads_namespaces(settings: Settings) -> bool:
    selectors = (
        settings.scope.namespace_selector,
        *(rule.match.namespace_selector for rule in settings.retention.rules),
    )
    return settings.retention.annotations.enabled or any(selectors)


def _match(match: MatchSettings) -> Match:
    return Match(
        match.namespaces,
        parse_selector(match.selector),
        match.local_queues,
        match.cluster_queues,
        match.owner_kinds,
        parse_selector(match.namespace_selector),
        tuple(map(State, match.outcomes)),
    )


def _given(value: T | None, source: str) -> Setting[T] | None:
    return None if value is None else Setting(value, source)


def _top_level(retention: RetentionSettings) -> Retention:
    finished = Setting(retention.after_finished, "retention.afterFinished")
    return Retention(
        rule=None,
        match=Match(),
        after_succeeded=finished,
        after_failed=_given(retention.after_failed, "retention.afterFailed") or finished,
        keep_last=_given(retention.keep_last, "retention.keepLast"),
        keep_at_most=_given(retention.keep_at_most, "retention.keepAtMost"),
        group_by=Setting(retention.group_by, "retention.groupBy"),
    )


def _rule(rule: RuleSettings, above: Retention) -> Retention:
    def own(value: T | None, key: str) -> Setting[T] | None:
        return _given(value, f"{key} in rule {rule.name}")

    finished = own(rule.after_finished, "afterFinished")
    return Retention(
        rule=rule.name,
        match=_match(rule.match),
        after_succeeded=finished or above.after_succeeded,
        after_failed=own(rule.after_failed, "afterFailed") or finished or above.after_failed,
        keep_last=above.keep_last if rule.inherits("keep_last") else own(rule.keep_last, "keepLast"),
        keep_at_most=above.keep_at_most if rule.inherits("keep_at_most") else own(rule.keep_at_most, "keepAtMost"),
        group_by=own(rule.group_by, "groupBy") or above.group_by,
    )
