"""Which audits are news: a change in a queue's problems, a reminder, or a recovery."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from kueue_gc.audit.rules.audit import Audit

Subject = str | None  # a ClusterQueue's name, or None for the findings that have no queue
Problems = frozenset[str]  # breaches, and kinds of finding


class Occasion(Enum):
    CHANGE = auto()
    REMINDER = auto()
    RECOVERY = auto()


@dataclass(frozen=True)
class Notice:
    subject: Subject
    occasion: Occasion
    problems: Problems = frozenset()
    cleared: Problems = frozenset()


@dataclass
class Alerts:
    """Compares what is wrong with what was last posted, so a post that failed is simply due again."""

    _since: dict[tuple[Subject, str], float] = field(default_factory=dict)
    _posted: dict[Subject, tuple[Problems, float]] = field(default_factory=dict)

    def observe(self, audit: Audit) -> None:
        """To be called for every audit, since a gap in a problem starts its `for` again."""
        unseen = _unseen(audit)
        kept = {key: at for key, at in self._since.items() if audit.blind or key[1] in unseen.get(key[0], ())}
        seen = ((subject, problem) for subject, problems in _problems(audit).items() for problem in problems)
        self._since = kept | {key: self._since.get(key, audit.at) for key in seen}

    def due(self, audit: Audit, hold_for: float, repeat_after: float) -> Iterator[Notice]:
        """For the audit that was observed last."""
        if audit.blind:
            return
        problems, unseen = _problems(audit), _unseen(audit)
        for subject in sorted(problems.keys() | self._posted.keys(), key=lambda name: name or ""):
            posted, posted_at = self._posted.get(subject, (frozenset(), 0.0))
            seen = problems.get(subject, frozenset())
            lasting = {each for each in seen if audit.at - self._since[subject, each] >= hold_for}
            # What could not be measured has not recovered.
            current = posted & (seen | unseen.get(subject, frozenset())) | lasting
            if current and current != posted:
                yield Notice(subject, Occasion.CHANGE, current, posted - current)
            elif current & seen and audit.at - posted_at >= repeat_after:
                yield Notice(subject, Occasion.REMINDER, current)
            elif posted and not current and not seen:  # with a new problem still too young, it has not recovered
                yield Notice(subject, Occasion.RECOVERY, cleared=posted)

    def mark_posted(self, notice: Notice, at: float) -> None:
        if notice.problems:
            self._posted[notice.subject] = notice.problems, at
        else:
            self._posted.pop(notice.subject, None)


def _problems(audit: Audit) -> Mapping[Subject, Problems]:
    problems: dict[Subject, Problems] = {None: frozenset(finding.kind for finding in audit.loose_findings)}
    for queue in audit.queues:
        problems[queue.name] = frozenset((*queue.breaches, *(finding.kind for finding in queue.findings)))
    return problems


def _unseen(audit: Audit) -> Mapping[Subject, Problems]:
    unseen: dict[Subject, Problems] = {None: audit.unchecked}
    return unseen | {queue.name: audit.unchecked | queue.figures.unread for queue in audit.queues if queue.exists}
