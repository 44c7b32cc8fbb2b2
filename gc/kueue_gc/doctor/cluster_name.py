"""This checks whether the history store has this cluster's open records under another name."""

from collections.abc import Sequence
from contextlib import closing, suppress

from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.result import CheckResult, Grade


def with_other_names(history: CheckResult, settings: Settings, live_uids: Sequence[str]) -> CheckResult:
    """Adds a warning to the result for a store that works, if it has such records."""
    if history.grade not in (Grade.OK, Grade.WARNING):
        return history
    from kueue_gc.history.recording.other_names import rename_command
    from kueue_gc.history.store.clusters import in_words
    from kueue_gc.history.store.database import Database
    from kueue_gc.history.store.writer import StoreWriter

    names: list[str] = []
    with suppress(ConfigError, OperationError):  # There may be no store yet.
        database = Database(settings.history.read_url, writer=False)
        with closing(StoreWriter(database, settings.cluster_name)) as store:
            names = sorted(store.other_names(live_uids))
    if not names:
        return history
    detail = f"{history.detail}; nothing closes or prunes the open records of {' and '.join(map(in_words, names))}"
    commands = " && ".join(rename_command(name, settings.cluster_name) for name in names)
    fixes = (history.fix, f"If those records are this cluster's, move them: {commands}")
    return CheckResult(history.check, Grade.WARNING, detail, " ".join(filter(None, fixes)))
