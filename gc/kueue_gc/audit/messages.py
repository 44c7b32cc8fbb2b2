"""An audit as Slack messages. Text from the cluster is escaped and set as code, so it can mention nobody."""

from collections.abc import Iterable, Iterator, Sequence

from kueue_gc.audit.document import WORST_FEW
from kueue_gc.audit.rules.alerts import Notice, Occasion
from kueue_gc.audit.rules.audit import Audit, AuditStatus, QueueAudit
from kueue_gc.audit.rules.findings import Finding, by_kind
from kueue_gc.audit.rules.queue_checks import Check
from kueue_gc.audit.text import evidence, figure, headline, mean_wait, threshold
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_time

LONGEST_MESSAGE = 4000  # Slack's advice; it splits or cuts a longer one
_LONGEST_SECTION = 3400
_LONGEST_NAME = 260
_LONGEST_LINE = 700
_MOST_QUEUES = 20  # in one audit that is sent whole
_LABELS = {Check.PENDING: "Pending Workloads", Check.WAIT: "Longest wait", Check.QUOTA: "Quota reserved"}
_TITLES = {
    Occasion.CHANGE: ":rotating_light: *ALERT*",
    Occasion.REMINDER: ":rotating_light: *Still in ALERT*",
    Occasion.RECOVERY: ":white_check_mark: *Recovered*",
}


def notice_messages(audit: Audit, cluster: str | None, notices: Iterable[Notice]) -> Iterator[tuple[str, list[Notice]]]:
    """As few messages as hold the notices, each with those that it tells of."""
    queues = {queue.name: queue for queue in audit.queues if queue.exists}
    notices, sections = list(notices), []
    for notice in notices:
        title = f"{_TITLES[notice.occasion]} {_subject(notice.subject)}"
        title += f": {', '.join(sorted(notice.problems))}" if notice.problems else ""
        title += f" (cleared: {', '.join(sorted(notice.cleared))})" if notice.cleared else ""
        if notice.subject is None:
            sections.append(_section([title], audit.loose_findings))
        elif queue := queues.get(notice.subject):
            sections.append(_section([title, *_figures(queue)], queue.findings))
        else:
            sections.append(f"{title}\nIt was deleted, or is no longer audited.")
    for text, indexes in _packed(sections, _footer(audit, cluster)):
        yield text, [notices[index] for index in indexes]


def audit_messages(audit: Audit, cluster: str | None) -> list[str]:
    """A whole audit, whatever its status. The queues that are in trouble come first."""
    sections = ["\n".join([f"*{headline(audit)}*", *(_code(error) for error in audit.errors[:WORST_FEW])])]
    if loose := audit.loose_findings:
        sections.append(_section([f"*{AuditStatus.ALERT}* {_subject(None)}"], loose))
    queues = sorted(audit.queues, key=lambda queue: list(AuditStatus).index(queue.status))
    for queue in queues[:_MOST_QUEUES]:
        sections.append(_section([f"*{queue.status}* {_subject(queue.name)}", *_figures(queue)], queue.findings))
    if len(queues) > _MOST_QUEUES:
        sections.append(f"And {len(queues) - _MOST_QUEUES:,} more, which `kueue-gc audit` lists.")
    return [text for text, _ in _packed(sections, _footer(audit, cluster))]


def _packed(sections: Sequence[str], footer: str) -> Iterator[tuple[str, range]]:
    start = 0
    while start < len(sections):
        end = start + 1
        while end < len(sections) and len("\n\n".join([*sections[start : end + 1], footer])) <= LONGEST_MESSAGE:
            end += 1
        yield "\n\n".join([*sections[start:end], footer]), range(start, end)
        start = end


def _footer(audit: Audit, cluster: str | None) -> str:
    return f"kueue-gc{f' on {_code(cluster, _LONGEST_NAME)}' if cluster else ''} at {format_time(audit.at)}"


def _subject(name: str | None) -> str:
    return f"ClusterQueue {_code(name, _LONGEST_NAME)}" if name else "Kueue"


def _figures(queue: QueueAudit) -> Iterator[str]:
    for check, label in _LABELS.items():
        breached = check in queue.breaches
        value = f"*{figure(queue, check)}*" if breached else figure(queue, check)
        behind = evidence(queue, check) if breached else None
        line = f"• {label}: {value} (threshold {threshold(queue, check)})"
        yield f"{line} {_code(behind, _LONGEST_NAME)}" if behind else line
    if mean := mean_wait(queue):
        span = "the previous audit" if queue.figures.admissions.recent else "Kueue started"
        yield f"• Mean wait of those admitted since {span}: {mean}"
    if queue.figures.admitted is not None:
        yield f"• Admitted Workloads: {queue.figures.admitted:,}"
    if queue.stopped:
        yield "• It is stopped on purpose, so no threshold applies."


def _section(head: list[str], findings: Sequence[Finding]) -> str:
    """With fewer examples of each kind, down to none, until it fits."""
    groups = by_kind(findings)
    for examples in range(WORST_FEW, -1, -1):
        lines = list(head)
        for kind, group in groups.items():
            shown = group[:examples]
            lines.append(f"*{kind}* ({len(group):,})")
            lines += (f"• {_code(f'{each.object}: {each.detail}')}" for each in shown)
            if len(shown) < len(group):
                lines.append(f"• {len(group) - len(shown):,} more, which `kueue-gc audit --all` lists")
            # Whole or not at all: a command that was cut short could name another object.
            if shown and "`" not in shown[0].advice:
                lines.append(f"Next step{' for the first' if len(group) > 1 else ''}: {_code(shown[0].advice, None)}")
        if len(text := "\n".join(lines)) <= _LONGEST_SECTION:
            break
    return text


def _code(text: str, longest: int | None = _LONGEST_LINE) -> str:
    """Slack has no escape for a backtick, so it becomes a quote. It takes only these three entities."""
    text = printable(text).replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if longest and len(text) > longest:
        text = text[:longest]
        text = (text.rpartition("&")[0] if text.rfind("&") > text.rfind(";") else text) + "…"
    return f"`{text}`"
