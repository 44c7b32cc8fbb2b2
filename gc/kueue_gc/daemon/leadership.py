"""Whether this replica may sweep and audit."""

from collections.abc import Callable

from kueue_gc.cluster.lease import Elector
from kueue_gc.config.settings import Settings


class Leadership:
    """With election off it always leads. With it on, it does not until it has won."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._elector: Elector | None = None

    def is_leader(self) -> bool:
        return self._elector.is_leader() if self._elector else not self._settings.leader_election.enabled

    def campaign(self, elector: Elector | None, on_change: Callable[[bool], None]) -> None:
        self._elector = elector
        if elector:
            elector.start(on_change)

    def resign(self) -> None:
        if self._elector:
            self._elector.resign()
