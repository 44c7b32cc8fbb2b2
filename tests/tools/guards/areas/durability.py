"""These guards make sure that what the store has confirmed is what a new process would find."""

from tests.tools.guards.guard import Guard

_SQLITE = "history/store/sqlite.py"
_LOST, _DISK = "tests/history/recording/test_lost_files.py", "tests/history/store/test_sqlite_disk.py"

GUARDS = (
    Guard(
        "sqlite-files-are-there",
        _SQLITE,
        "if lost := self._lost_file():",
        "if lost := None:",
        _LOST,
        "stops_the_deletes and log",
    ),
    Guard("sqlite-checked-after-commit", _SQLITE, "if writing or self._unlocked:", "if False:", _LOST, "the_commit"),
    Guard("sqlite-holds-a-removed-log", _SQLITE, "return not is_blocked", "return True", _LOST, "held_on_to"),
    Guard("sqlite-counts-its-growth", _SQLITE, "disk.free - growth <", "disk.free <", _DISK, "would_fill_the_disk"),
    Guard(
        "sqlite-not-on-nfs",
        "history/store/database.py",
        "elif filesystem := network_filesystem(",
        "elif filesystem := not (",
        _DISK,
        "network_filesystem",
    ),
    Guard(
        "history-notices-a-loss",
        "history/recording/recorder.py",
        "if self._notice_loss(store) or",
        "if (self.failure and self._notice_loss(store)) or",
        _LOST,
        "without_any_error",
    ),
)
