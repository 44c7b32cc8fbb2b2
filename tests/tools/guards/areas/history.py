"""These guards keep a Workload until history has its record."""

from tests.tools.guards.guard import Guard

GUARDS = (
    Guard(
        "no-record-no-delete",
        "sweep/brakes/history.py",
        " and version == workload.resource_version",
        "",
        "tests/history/recording/test_deletes.py",
        "the_gate_refuses",
    ),
    Guard(
        "history-stale-writer",
        "history/recording/batch_writer.py",
        "self._store.save(lives, loaded)",
        "self._store.save(lives)",
        "tests/history/recording/test_writers.py",
        "a_writer_that_was_held_up",
    ),
    Guard(
        "history-brake-in-once",
        "sweep/assembly.py",
        "*self.recording.brakes(settings), ",
        "",
        "tests/history/test_recording_commands.py",
        "once_deletes_nothing_without_its_store",
    ),
    Guard(
        "history-brake-in-daemon",
        "sweep/recording.py",
        "return [HistoryBrake(lambda: self.recorder)]",
        "return []",
        "tests/history/test_recording_commands.py",
        "daemon_deletes_nothing_without_its_store",
    ),
)
