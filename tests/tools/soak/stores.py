"""The soak's daemon records into one of these stores, and the soak takes it away now and then."""

import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.lab.postgres import Postgres


class Store(NamedTuple):
    url: str
    take_away: Callable
    bring_back: Callable


@contextmanager
def _postgresql():
    with Postgres() as postgres:
        yield Store(postgres.database(), postgres.stop, postgres.start)


@contextmanager
def _sqlite():
    """The store's folder is moved away, as if its volume had been unmounted."""
    with tempfile.TemporaryDirectory(prefix="kueue-gc-soak-") as name:
        volume, away = Path(name, "volume"), Path(name, "away")
        volume.mkdir()
        yield Store(str(volume / "history.db"), lambda: volume.rename(away), lambda: away.rename(volume))


STORES = {"sqlite": _sqlite, "postgresql": _postgresql}


def store_for(seed):
    return "postgresql" if seed % 2 else "sqlite"
