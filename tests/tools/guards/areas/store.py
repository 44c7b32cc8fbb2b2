"""These guards keep `kueue-gc store` from losing, doubling or changing what it was not asked to."""

from tests.tools.guards.guard import Guard

_COPY, _RENAME, _EDITS = (f"history/store/{name}.py" for name in ("copying", "renaming", "edits"))
_COMMAND = "app/commands/store.py"
_COPIES, _CHANGES = "tests/history/store/test_copy.py", "tests/history/store/test_edits.py"
_PRUNES = "tests/history/store/test_prune_and_adopt.py"

GUARDS = (
    Guard("store-asks-first", _COMMAND, "if not yes:", "if False:", _CHANGES, "without_a_yes and sqlite"),
    Guard(
        "store-spares-an-older-daemon",
        "history/store/steps.py",
        "spare_daemon=True",
        "spare_daemon=False",
        _CHANGES,
        "without_a_yes and sqlite",
    ),
    Guard("store-one-plain-namespace", _COMMAND, " or is_glob(options.namespaces[0])", "", _CHANGES, "bad_input"),
    Guard("copy-never-merges", _COPY, "new_names.intersection(taken)", "()", _COPIES, "never_merges and sqlite"),
    Guard(
        "copy-is-all-or-nothing",
        _COPY,
        """as database, database.transaction(writing=True) as connection:
                return self._write(lambda: nullcontext(connection), on_progress)""",
        """as database:
                return self._write(partial(database.transaction, writing=True), on_progress)""",
        _COPIES,
        "a_kill and postgresql",
    ),
    Guard("copy-by-a-draft", _COPY, "if not self._is_new_file:", "if True:", _COPIES, "a_kill and sqlite"),
    Guard(
        "copy-replaces-no-file",
        _COPY,
        "if path.exists():",
        "if False:",
        _COPIES,
        "while_the_question_waits and sqlite",
    ),
    Guard(
        "rename-not-while-recorded",
        _RENAME,
        "if recorded_until(connection, self._old) not in (self._recorded_until, None):",
        "if False:",
        _CHANGES,
        "being_recorded and sqlite",
    ),
    Guard(
        "rename-joins-no-two-clusters", _RENAME, "- {None}) > 1:", "- {None}) > 2:", _CHANGES, "two_clusters and sqlite"
    ),
    Guard("rename-keeps-the-longer-keep", _RENAME, "keep = max(", "keep = min(", _CHANGES, "two_clusters and sqlite"),
    Guard(
        "prune-needs-a-set-keep",
        _EDITS,
        "if self.stores_keep and self._is_default:",
        "if False:",
        _PRUNES,
        "without_the_daemons and sqlite",
    ),
    Guard(
        "adopt-not-while-recorded",
        _EDITS,
        ".daemon_is_recording(time.time()):",
        ".daemon_is_recording(1e18):",
        _PRUNES,
        "wrong_context and sqlite",
    ),
    Guard(
        "keep-is-not-months",
        "config/history.py",
        "if isinstance(keep, str) and",
        "if False and",
        "tests/history/store/test_failures.py",
        "cannot_work",
    ),
    Guard(
        "rename-adds-no-hours",
        _RENAME,
        "if earlier_until > -math.inf:",
        "if False:",
        _CHANGES,
        "gains_no_hours and sqlite",
    ),
    Guard(
        "edits-own-cluster-only",
        _EDITS,
        "(workloads.c.namespace == namespace) & self._in_cluster",
        "workloads.c.namespace == namespace",
        _CHANGES,
        "nothing_else and forget and sqlite",
    ),
    Guard(
        "forget-spares-the-living",
        _EDITS,
        "query.where(self._own, _GONE)",
        "query.where(self._own)",
        _CHANGES,
        "nothing_else and forget and sqlite",
    ),
    Guard(
        "forgotten-stays-forgotten",
        "history/recording/batch_writer.py",
        "version.uid in self._closed_early",
        "False",
        _CHANGES,
        "slow_watch and sqlite",
    ),
)
