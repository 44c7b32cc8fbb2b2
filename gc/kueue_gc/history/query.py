"""Which records a command asks for."""

from dataclasses import dataclass, field

from kueue_gc.core.selectors import Selector, admits
from kueue_gc.history.lives.life import Life, LifeOutcome


@dataclass(frozen=True, kw_only=True)
class RecordQuery:
    """An empty field lets everything through. A store narrows by what it can, and `selects` has the last word."""

    name: str | None = None  # the Workload's or its owner's
    clusters: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()  # names or globs
    queues: tuple[str, ...] = ()  # LocalQueues or ClusterQueues; names or globs
    outcomes: tuple[LifeOutcome, ...] = ()
    selector: Selector = field(default_factory=Selector)
    since: float | None = None  # it waited or ran at some time from then,
    until: float | None = None  # and before then

    @property
    def narrows(self) -> bool:
        """By more than time."""
        return any((self.name, self.clusters, self.namespaces, self.queues, self.outcomes, self.selector.terms))

    def selects(self, life: Life) -> bool:
        if not (admits(self.namespaces, life.namespace) and self.selector.matches(life.labels)):
            return False
        return not self.queues or any(
            admits(self.queues, queue)
            for queue in (life.local_queue, life.cluster_queue, *(run.cluster_queue for run in life.runs))
        )
