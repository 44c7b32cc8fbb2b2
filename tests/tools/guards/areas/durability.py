"""These guards make sure that what the store has confirmed is what a new process would find."""

from tests.tools.guards.guard import Guard

_SQLITE, _FILES = "history/store/sqlite.py", "history/store/sqlite_files.py"
_LOST, _DISK = "tests/history/recording/test_lost_files.py", "tests/history/test_sqlite_disk.py"

GUARDS = (
    Guard(
        "sqlite-log-is-there",
        _FILES,
        "        if not _status(self._log.path, self._log.opened):\n",
        "        if False:\n",
        _LOST,
        "stops_the_deletes and log and removed",
    ),
    Guard("sqlite-log-is-whole", _FILES, "if not self._log_is_whole():", "if False:", _LOST, "stops_the and cut"),
    Guard("sqlite-file-not-emptied", _FILES, "if not database.st_size:", "if False:", _LOST, "emptied and not log"),
    Guard("sqlite-cache-is-dropped", _FILES, 'self._file.execute("PRAGMA shrink_memory")', "pass", _LOST, "in_place"),
    Guard("sqlite-checked-after-commit", _SQLITE, "if writing or self._unlocked:", "if False:", _LOST, "the_commit"),
    Guard("sqlite-holds-a-removed-log", _FILES, "return not is_blocked", "return True", _LOST, "held_on_to"),
    Guard(
        "sqlite-holds-a-moved-file",
        _FILES,
        "return self._checkpoint()  #",
        "return self._checkpoint() or True  #",
        _LOST,
        "a_moved_file",
    ),
    Guard("sqlite-mixes-no-logs", _FILES, " and not self._has_another_log():", ":", _LOST, "not_mixed"),
    Guard("sqlite-leaves-headroom", _SQLITE, "if grew and self._room", "if False and self._room", _DISK, "full_disk"),
    Guard(
        "history-notices-a-loss",
        "history/recording/recorder.py",
        "if will_write and self._notice_loss(store):",
        "if self.failure and self._notice_loss(store):",
        _LOST,
        "without_any_error",
    ),
    Guard(
        "doctor-warns-of-replication",
        "history/store/postgresql.py",
        "if not waits and (",
        "if False and (",
        "tests/history/test_postgresql_setups.py",
        "asynchronous",
    ),
)
