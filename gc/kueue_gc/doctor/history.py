"""This checks the history store. It creates and writes nothing."""

import time
from contextlib import closing

from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import format_age
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.result import CheckResult, Grade

_CHECK = "history"


def check_history(settings: Settings) -> CheckResult:
    if not settings.history.enabled:
        return CheckResult(
            _CHECK, Grade.SKIPPED, "history.url is not set, so a deleted Workload leaves only a log line"
        )
    try:
        return _check_store(settings)
    except (ConfigError, OperationError) as error:
        fix = "Repair the store, or correct history.url. Until it can be written, nothing is deleted."
        return CheckResult(_CHECK, Grade.PROBLEM, str(error), fix)


def _check_store(settings: Settings) -> CheckResult:
    from kueue_gc.history.store.backend import NoStoreYet, OlderFormat
    from kueue_gc.history.store.database import Database, check_can_record
    from kueue_gc.history.store.writer import StoreWriter

    check_can_record(settings)
    with closing(Database(settings.history.read_url, writer=False)) as database:
        try:
            until = StoreWriter(database, settings.cluster_name).recorded_until()
        except NoStoreYet:
            state = "`kueue-gc run` will create the store"
        except OlderFormat as older:
            state = f"it has format {older.found}, which `kueue-gc run` will migrate, so back it up first"
        else:
            recorded = (
                "has not been recorded yet" if until is None else f"was recorded {format_age(time.time() - until)} ago"
            )
            state = f"this cluster {recorded}"
        risks = database.check_writable()
    detail = f"{database.backend.name} can be written; {state}"
    if not risks:
        return CheckResult(_CHECK, Grade.OK, detail)
    causes, fixes = zip(*risks, strict=True)
    return CheckResult(_CHECK, Grade.WARNING, f"{detail}; but {', and '.join(causes)}", " ".join(fixes))
