"""Decides what an audit should post: a change in a queue's problems, a reminder, or a recovery.

What cannot be measured does not recover, and UNKNOWN is not posted. A reload remembers what was posted, but a new
process posts the current problems again. A failed post is due again after the next audit.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from kueue_gc.diagnosis.audit.figures import Check
from kueue_gc.diagnosis.audit.summary import Audit
from kueue_gc.diagnosis.rules.findings import FindingKind

Subject = str | None  # A subject is a ClusterQueue's name, or None for the findings that have no queue.
Problems = frozenset[str]  # A problem is a breach or a kind of finding.

_NOTHING: tuple[Problems, float] = frozenset(), 0.0
_BLOCK_A_QUEUE = frozenset(
    {
        FindingKind.PROVISIONING_API_MISSING,
        FindingKind.CHECK_INACTIVE,
        FindingKind.QUEUE_TERMINATING,
        FindingKind.QUEUE_INACTIVE,
    }
)
_EFFECTS_OF_A_BLOCK = frozenset({FindingKind.QUEUE_INACTIVE, Check.PENDING, Check.WAIT})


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


@dataclass(frozen=True)
class Patience:
    """Holds the seconds that must pass before each kind of notice is posted."""

    hold_for: float = 0  # A new problem must last this long.
    clear_after: float = 0  # A problem that was posted must stay away this long.
    repeat_after: float = math.inf


@dataclass
class Alerts:
    """Compares what is wrong with what was last posted, so a post that failed is simply due again."""

    _since: dict[tuple[Subject, str], float] = field(default_factory=dict)
    _away_since: dict[tuple[Subject, str], float] = field(default_factory=dict)
    _posted: dict[Subject, tuple[Problems, float]] = field(default_factory=dict)

    def observe(self, audit: Audit) -> None:
        """This must be called for every audit, since a gap in a problem starts its `for` again."""
        unseen = _unseen(audit)
        seen = {(subject, problem) for subject, problems in _problems(audit).items() for problem in problems}
        posted = {(subject, problem) for subject, (problems, _) in self._posted.items() for problem in problems}
        unknown = {key for key in self._since.keys() | posted if audit.blind or key[1] in unseen.get(key[0], ())}
        self._since = {key: self._since.get(key, audit.at) for key in seen | (unknown & self._since.keys())}
        self._away_since = {key: self._away_since.get(key, audit.at) for key in posted - seen - unknown}

    def due(
        self, audit: Audit, patience: Patience, shares_kueue_webhook: Callable[[Subject], bool] = lambda subject: True
    ) -> Iterator[Notice]:
        """Yields the notices for the audit that was observed last.

        `shares_kueue_webhook` says whether a subject's messages go to the same webhook as those about Kueue itself.
        """
        problems, unseen = _problems(audit), _unseen(audit)
        kueue_known_down = FindingKind.KUEUE_DOWN in problems[None] & self._posted.get(None, _NOTHING)[0]
        subjects = {None} if audit.blind else problems.keys() | self._posted.keys()
        for subject in sorted(subjects, key=lambda name: name or ""):
            posted, posted_at = self._posted.get(subject, _NOTHING)
            seen = problems.get(subject, frozenset())
            new = {each for each in seen - posted if self._has_lasted(subject, each, audit.at, patience)}
            # The effects of a cause that has been posted are not posted, unless they outlast it.
            if kueue_known_down and shares_kueue_webhook(subject):
                new.clear()
            elif posted & seen & _BLOCK_A_QUEUE:
                new -= _EFFECTS_OF_A_BLOCK
            # What could not be measured has not recovered.
            away = posted - seen - unseen.get(subject, frozenset())
            gone = {
                each
                for each in away
                if audit.at - self._away_since.get((subject, each), audit.at) >= patience.clear_after
            }
            current = posted - gone | new
            if current and current != posted:
                yield Notice(subject, Occasion.CHANGE, current, posted - current)
            elif current & seen and audit.at - posted_at >= patience.repeat_after:
                yield Notice(subject, Occasion.REMINDER, current)
            elif posted and not current and not seen:  # A queue with a problem too new to post has not recovered.
                yield Notice(subject, Occasion.RECOVERY, cleared=posted)

    def _has_lasted(self, subject: Subject, problem: str, now: float, patience: Patience) -> bool:
        # An outage is no burst that passes, and its finding has already allowed for a restart.
        return problem == FindingKind.KUEUE_DOWN or now - self._since[subject, problem] >= patience.hold_for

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
