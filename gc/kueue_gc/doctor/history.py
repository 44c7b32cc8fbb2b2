"""Checks the history store, and that it is this cluster's. It creates nothing, and changes nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.connection import read_cluster_uid
from kueue_gc.config.history import format_keep
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import format_age
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.result import CheckResult, Grade

if TYPE_CHECKING:
    from kueue_gc.history.store.clusters import ClusterEntry

_CHECK = "history"


class _Concern(NamedTuple):
    cause: str
    fix: str
    grade: Grade = Grade.WARNING


def check_history(settings: Settings, client: Client | None = None, live_uids: Sequence[str] = ()) -> CheckResult:
    """`client` is None without a connection. `live_uids` are those of the Workloads that could be read."""
    if not settings.history.enabled:
        return CheckResult(
            _CHECK, Grade.SKIPPED, "history.url is not set, so a deleted Workload leaves only a log line"
        )
    try:
        detail, concerns = _check_store(settings, client, live_uids)
    except (ConfigError, OperationError) as error:
        fix = "Repair the store, or correct history.url. Until it can be written, nothing is deleted."
        return CheckResult(_CHECK, Grade.PROBLEM, str(error), fix)
    if not concerns:
        return CheckResult(_CHECK, Grade.OK, detail)
    causes, fixes, grades = zip(*concerns, strict=True)
    grade = Grade.PROBLEM if Grade.PROBLEM in grades else Grade.WARNING
    return CheckResult(_CHECK, grade, f"{detail}; but {', and '.join(causes)}", " ".join(fixes))


def _check_store(settings: Settings, client: Client | None, live_uids: Sequence[str]) -> tuple[str, list[_Concern]]:
    from kueue_gc.history.store import clusters
    from kueue_gc.history.store.backend import NoStoreYet, OlderFormat
    from kueue_gc.history.store.database import Database, check_can_record

    check_can_record(settings)
    cluster = settings.cluster_name or ""
    entry, other_names = clusters.ClusterEntry(), list[str]()
    with closing(Database(settings.history.read_url, writer=False)) as database:
        try:
            with database.transaction() as connection:
                until, entry = clusters.recorded_until(connection, cluster), clusters.read_entry(connection, cluster)
                other_names = sorted(clusters.other_names(connection, cluster, live_uids))
        except NoStoreYet:
            state = "`kueue-gc run` will create the store"
        except OlderFormat as older:
            state = f"it has format {older.found}, so back it up before `kueue-gc run` migrates it"
        else:
            when = (
                "has not been recorded yet" if until is None else f"was recorded {format_age(time.time() - until)} ago"
            )
            state = f"this cluster {when}"
        risks = database.check_writable()
    return f"{database.backend.name} can be written; {state}", [
        *(_another_cluster(entry, cluster, client) if client and entry.uid else ()),
        *(_Concern(*risk) for risk in risks),
        *_waiting_keep(entry, settings.history.keep),
        *_open_records_elsewhere(other_names, cluster),
    ]


def _another_cluster(entry: "ClusterEntry", cluster: str, client: Client) -> Iterator[_Concern]:
    try:
        uid = read_cluster_uid(client)
    except ClusterError as error:
        yield _Concern(f"whether its records are this cluster's is unknown: {error}", "Run doctor again.")
        return
    if refusal := entry.refusal(cluster, uid):
        cause, _, fix = refusal.partition("; ")
        # A daemon that may not read the UID still records. Only `run --once` refuses.
        yield _Concern(cause, f"{fix[0].upper()}{fix[1:]}.", Grade.PROBLEM if uid else Grade.WARNING)


def _waiting_keep(entry: "ClusterEntry", configured: float) -> Iterator[_Concern]:
    if (in_force := entry.keep_in_force(configured)) > configured:
        cause = f"history.keep is {format_keep(configured)}, and the stored {format_keep(in_force)} still applies"
        yield _Concern(cause, "To shorten it, run `kueue-gc store prune`, which says how many records would go.")


def _open_records_elsewhere(names: Sequence[str], cluster: str) -> Iterator[_Concern]:
    from kueue_gc.history.recording.other_names import rename_command
    from kueue_gc.history.store.clusters import in_words

    if names:
        commands = " && ".join(rename_command(name, cluster) for name in names)
        cause = f"nothing closes or prunes the open records of {' and '.join(map(in_words, names))}"
        yield _Concern(cause, f"If those records are this cluster's, move them: {commands}")
