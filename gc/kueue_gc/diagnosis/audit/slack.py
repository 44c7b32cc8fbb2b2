"""Writes an audit as Slack messages. Text from the cluster is escaped and set as code, so it can mention nobody."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

from kueue_gc.config.audit import SlackSettings, Webhook
from kueue_gc.core.durations import format_time
from kueue_gc.core.words import counted
from kueue_gc.diagnosis.audit.alerts import Notice, Occasion, Problems
from kueue_gc.diagnosis.audit.document import WORST_FEW
from kueue_gc.diagnosis.audit.figures import Check
from kueue_gc.diagnosis.audit.summary import Audit, AuditStatus, QueueAudit
from kueue_gc.diagnosis.audit.table import causes, evidence, figure, headline, mean_wait, threshold
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, by_kind
from kueue_gc.slack.webhook import LONGEST_LINE, Slack, SlackError, as_code

LONGEST_MESSAGE = 4000  # Slack advises this limit, and splits or cuts a longer message.
_LONGEST_SECTION = 3400
_LONGEST_NAME = 260
_MOST_QUEUES = 20  # An audit of more queues than this is summed up.
_LABELS = {Check.PENDING: "Pending Workloads", Check.WAIT: "Longest wait", Check.QUOTA: "Quota reserved"}
_TITLES = {
    Occasion.CHANGE: ":rotating_light: *ALERT*",
    Occasion.REMINDER: ":rotating_light: *Still in ALERT*",
    Occasion.RECOVERY: ":white_check_mark: *Recovered*",
}


def post_audit(audit: Audit, cluster: str | None, settings: SlackSettings) -> list[str]:
    """Carries out `audit --notify`, and returns an error for each webhook that failed.

    Each gets its share of the audit, whatever the status. One with no queue gets a message too, to show that it works.
    """
    errors = []
    for webhook in settings.webhooks:
        slack = Slack(webhook)
        try:
            for text in audit_messages(_share_of(webhook, audit, settings), cluster):
                slack.post(text, threading.Event())
        except SlackError as error:
            errors.append(str(error))
    return errors


def _share_of(webhook: Webhook, audit: Audit, settings: SlackSettings) -> Audit:
    routed = {queue.name: settings.webhook_for(queue.name) for queue in audit.queues}
    default = settings.webhook_for(None)
    return replace(
        audit,
        queues=tuple(queue for queue in audit.queues if routed[queue.name] == webhook),
        findings=tuple(each for each in audit.findings if routed.get(each.cluster_queue or "", default) == webhook),
    )


def notice_messages(audit: Audit, cluster: str | None, notices: Iterable[Notice]) -> Iterator[tuple[str, list[Notice]]]:
    """Packs the notices into few messages, and yields each with its notices. A shared cause gets one section."""
    queues = {queue.name: queue for queue in audit.queues if queue.exists}
    groups = list(_grouped(notices, queues))
    sections = [
        _about_one(group[0], audit, queues) if len(group) == 1 else _about_many(group, queues) for group in groups
    ]
    for text, indexes in _packed(sections, _footer(audit, cluster)):
        yield text, [notice for index in indexes for notice in groups[index]]


def _grouped(notices: Iterable[Notice], queues: Mapping[str, QueueAudit]) -> Iterator[list[Notice]]:
    """Queues go together if one object is to blame for them all, or if many have the same trouble."""
    alike: dict[tuple[Occasion, str | None], list[Notice]] = {}
    for notice in notices:
        if notice.subject is None:
            yield [notice]
        else:
            alike.setdefault((notice.occasion, _first_finding(notice)), []).append(notice)
    for (_, kind), group in alike.items():
        blamed = [
            {each.object for each in queue.findings if each.kind == kind}
            for notice in group
            if (queue := queues.get(notice.subject or ""))
        ]
        if len(group) > WORST_FEW or (len(blamed) == len(group) and set.intersection(*blamed)):
            yield group
        else:
            yield from ([notice] for notice in group)


def _first_finding(notice: Notice) -> str | None:
    """Returns the likeliest cause, which is the first, since FindingKind lists causes before their effects."""
    return next((kind for kind in FindingKind if kind in notice.problems), None)


def _about_one(notice: Notice, audit: Audit, queues: Mapping[str, QueueAudit]) -> str:
    title = _title(notice.occasion, _subject(notice.subject), sorted(notice.problems), sorted(notice.cleared))
    if notice.subject is None:
        return _section([title], audit.loose_findings)
    if queue := queues.get(notice.subject):
        return _section([title, *_figures(queue)], queue.findings)
    return f"{title}\nIt was deleted, or is no longer audited."


def _about_many(notices: Sequence[Notice], queues: Mapping[str, QueueAudit]) -> str:
    def tally(sets: Iterable[Problems]) -> list[str]:
        counts = Counter(problem for each in sets for problem in each)
        return [name if count == len(notices) else f"{name} in {count:,}" for name, count in sorted(counts.items())]

    problems, cleared = tally(each.problems for each in notices), tally(each.cleared for each in notices)
    title = _title(notices[0].occasion, counted(len(notices), "ClusterQueue"), problems, cleared)
    names = [each.subject or "" for each in notices]
    troubled = [queues[name] for name in names if name in queues] if problems else []
    return _summary(title, names, troubled)


def _title(occasion: Occasion, subject: str, problems: Sequence[str], cleared: Sequence[str]) -> str:
    title = f"{_TITLES[occasion]} {subject}"
    title += f": {', '.join(problems)}" if problems else ""
    return title + (f" (cleared: {', '.join(cleared)})" if cleared else "")


def _summary(title: str, names: Sequence[str], troubled: Sequence[QueueAudit]) -> str:
    """Sums up many queues in one section: their names, the worst figure of each check, and each finding once."""
    lines = [title, _listed(names)]
    for check in Check:
        if breached := [queue for queue in troubled if check in queue.breaches]:
            worst = max(breached, key=lambda queue: queue.figures.values[check] or 0)
            limit, name = threshold(worst, check), as_code(worst.name, _LONGEST_NAME)
            lines.append(f"• {_LABELS[check]}: up to *{figure(worst, check)}* (threshold {limit}) in {name}")
    waiting = sum((Counter(queue.waiting_by_cause or {}) for queue in troubled), Counter())
    if waiting:
        lines.append(f"• Waiting: {_counts(waiting)}")
    once = {(each.kind, each.object): each for queue in troubled for each in queue.findings}
    return _section(lines, list(once.values()))


def _counts(waiting: Counter[Any]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in waiting.most_common())


def _listed(names: Sequence[str]) -> str:
    codes = [as_code(name, _LONGEST_NAME) for name in names]
    shown = sum(length <= LONGEST_LINE for length in accumulate(len(code) + 2 for code in codes))
    rest = f", and {len(names) - shown:,} more, which `kueue-gc audit` lists" if shown < len(names) else ""
    return ", ".join(codes[:shown]) + rest


def audit_messages(audit: Audit, cluster: str | None) -> list[str]:
    """Writes a whole audit, whatever its status. Queues in trouble come first, and are summed up if they are many."""
    sections = ["\n".join([f"*{headline(audit)}*", *(as_code(error) for error in audit.errors[:WORST_FEW])])]
    if loose := audit.loose_findings:
        sections.append(_section([f"*{AuditStatus.ALERT}* {_subject(None)}"], loose))
    footer = _footer(audit, cluster)
    queues = sorted(audit.queues, key=lambda queue: list(AuditStatus).index(queue.status))
    each_queue = [
        _section([f"*{queue.status}* {_subject(queue.name)}", *_figures(queue)], queue.findings)
        for queue in queues[:_MOST_QUEUES]
    ]
    if len(queues) <= _MOST_QUEUES and len(whole := list(_packed([*sections, *each_queue], footer))) == 1:
        return [whole[0][0]]
    for status, group in groupby(queues, key=lambda queue: queue.status):
        alike = list(group)
        if status is AuditStatus.ALERT and len(alike) <= WORST_FEW:
            sections += each_queue[: len(alike)]
        else:
            title = f"*{status}* {counted(len(alike), 'ClusterQueue')}"
            sections.append(_summary(title, [queue.name for queue in alike], alike))
    return [text for text, _ in _packed(sections, footer)]


def _packed(sections: Sequence[str], footer: str) -> Iterator[tuple[str, range]]:
    start = 0
    while start < len(sections):
        end = start + 1
        while end < len(sections) and len("\n\n".join([*sections[start : end + 1], footer])) <= LONGEST_MESSAGE:
            end += 1
        yield "\n\n".join([*sections[start:end], footer]), range(start, end)
        start = end


def _footer(audit: Audit, cluster: str | None) -> str:
    return f"kueue-gc{f' on {as_code(cluster, _LONGEST_NAME)}' if cluster else ''} at {format_time(audit.at)}"


def _subject(name: str | None) -> str:
    return f"ClusterQueue {as_code(name, _LONGEST_NAME)}" if name else "Kueue"


def _figures(queue: QueueAudit) -> Iterator[str]:
    for check, label in _LABELS.items():
        breached = check in queue.breaches
        value = f"*{figure(queue, check)}*" if breached else figure(queue, check)
        behind = evidence(queue, check) if breached else None
        line = f"• {label}: {value} (threshold {threshold(queue, check)})"
        yield f"{line} {as_code(behind, _LONGEST_NAME)}" if behind else line
    if waiting := causes(queue):
        yield f"• Waiting: {waiting}"
    if mean := mean_wait(queue):
        span = "the previous audit" if queue.figures.admissions.recent else "Kueue started"
        yield f"• Mean wait of those admitted since {span}: {mean}"
    if queue.figures.admitted is not None:
        yield f"• Admitted Workloads: {queue.figures.admitted:,}"
    if queue.stopped:
        yield "• It is stopped on purpose, so no threshold applies."


def _section(head: list[str], findings: Sequence[Finding]) -> str:
    """Writes one section, with as many examples of each kind of finding as fit."""
    groups = by_kind(findings)
    for examples in range(WORST_FEW, -1, -1):
        lines = list(head)
        for kind, group in groups.items():
            shown = group[:examples]
            by_cause = Counter(each.cause for each in group if each.cause)
            lines.append(f"*{kind}* ({len(group):,})" + (f": {_counts(by_cause)}" if by_cause else ""))
            lines += (f"• {as_code(f'{each.object}: {each.detail}')}" for each in shown)
            if len(shown) < len(group):
                lines.append(f"• {len(group) - len(shown):,} more, which `kueue-gc audit --all` lists")
            # A command is shown whole or not at all, since one that was cut short could name another object.
            if shown and "`" not in shown[0].advice:
                lines.append(f"Next step{' for the first' if len(group) > 1 else ''}: {as_code(shown[0].advice, None)}")
        if len(text := "\n".join(lines)) <= _LONGEST_SECTION:
            break
    return text
