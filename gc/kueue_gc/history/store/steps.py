"""The `store` commands count on a connection that cannot write, and then make their change in short transactions.

So a question that is never answered changes nothing, and a running daemon never waits long for a lock. Each step leaves
the store valid and finds its own work, so a command that was killed finishes when it is run again.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from sqlalchemy import Connection

from kueue_gc.history.store.database import Database

STEP = 500  # One step handles this many rows at most.
_PAUSE = 0.02  # SQLite has no queue for its lock, so a daemon gets its turn only if we leave it free for a moment.

Transaction = Callable[[], AbstractContextManager[Connection]]


def reading(url: str) -> closing[Database]:
    return closing(Database(lambda: url, writer=False, limit=None))


def writing(url: str) -> closing[Database]:
    """An older store is migrated, unless a daemon records into it."""
    return closing(Database(lambda: url, writer=True, limit=None, spare_daemon=True))


def repeat(step: Callable[[], int]) -> int:
    """Repeats a step until it finds no rows to handle, and returns how many it handled in all."""
    total = 0
    while handled := step():
        total += handled
        time.sleep(_PAUSE)
    return total


def in_steps(transaction: Transaction, step: Callable[[Connection], int]) -> int:
    """Repeats a step, each time in a transaction of its own."""

    def once() -> int:
        with transaction() as connection:
            return step(connection)

    return repeat(once)
