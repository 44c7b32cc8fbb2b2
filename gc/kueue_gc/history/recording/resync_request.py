"""Every part of the recorder asks for the cluster to be read again in the same place, and the resyncer answers."""

import threading
from enum import Flag, auto


class Resync(Flag):
    NOTHING = 0
    MEND_WATCHES = auto()  # A watch broke, and a read of the inventory resumes it.
    WATCH_OWNERS = auto()  # A Workload has an owner of a kind that is not watched yet, and a read starts that watch.
    LIST_AGAIN = auto()  # The store may lack something that no watch will bring again.


class ResyncRequest:
    """Any thread may add to the request. Asking for the same thing twice is the same as asking once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.wanted = Resync.NOTHING

    def ask(self, what: Resync) -> None:
        with self._lock:
            self.wanted |= what

    def clear(self, what: Resync) -> None:
        """The resyncer calls this before it reads, so that whatever is asked during the read is not lost."""
        with self._lock:
            self.wanted &= ~what
