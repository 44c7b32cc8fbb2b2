"""These guards keep `kueue-gc store` from losing, doubling or changing what it was not asked to."""

from tests.tools.guards.guard import Guard

_COPY, _RENAME, _EDITS = (f"history/store/{name}.py" for name in ("copying", "renaming", "namespace_edits"))
_COMMAND = "app/commands/store.py"
_COPIES, _MENDS = "tests/history/test_store_copy.py", "tests/history/test_store_mending.py"

GUARDS = (
    Guard("store-asks-first", _COMMAND, "if not yes:", "if False:", _MENDS, "without_a_yes and sqlite"),
    Guard(
        "store-spares-an-older-daemon",
        "history/store/steps.py",
        "spare_daemon=True",
        "spare_daemon=False",
        _MENDS,
        "without_a_yes and sqlite",
    ),
    Guard("store-one-plain-namespace", _COMMAND, " or is_glob(options.namespaces[0])", "", _MENDS, "bad_input"),
    Guard("copy-never-merges", _COPY, "names.intersection(taken)", "()", _COPIES, "never_merges and sqlite"),
    Guard(
        "copy-is-all-or-nothing",
        _COPY,
        """with writing(self._target) as transaction, transaction() as connection:
            return self._write(lambda: nullcontext(connection), on_progress)""",
        """with writing(self._target) as transaction:
            return self._write(transaction, on_progress)""",
        _COPIES,
        "a_kill and postgresql",
    ),
    Guard("copy-by-a-draft", _COPY, "if self._is_new_file:", "if False:", _COPIES, "a_kill and sqlite"),
    Guard(
        "copy-replaces-no-file",
        "history/store/draft.py",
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
        _MENDS,
        "being_recorded and sqlite",
    ),
    Guard(
        "rename-adds-no-hours",
        _RENAME,
        "if earlier_until > -math.inf:",
        "if False:",
        _MENDS,
        "gains_no_hours and sqlite",
    ),
    Guard(
        "edits-own-cluster-only",
        _EDITS,
        "(workloads.c.namespace == namespace) & self._in_cluster",
        "workloads.c.namespace == namespace",
        _MENDS,
        "nothing_else and forget and sqlite",
    ),
    Guard(
        "forget-spares-the-living",
        _EDITS,
        "query.where(self._own, _GONE)",
        "query.where(self._own)",
        _MENDS,
        "nothing_else and forget and sqlite",
    ),
    Guard(
        "forgotten-stays-forgotten",
        "history/recording/batch_writer.py",
        "version.uid in self._closed_early",
        "False",
        _MENDS,
        "slow_watch and sqlite",
    ),
)
