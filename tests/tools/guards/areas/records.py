"""These guards keep a record's hours true once they are recorded, and through a migration."""

from tests.tools.guards.guard import Guard

_HOURS, _MIGRATION = "tests/history/records/test_hours.py", "tests/history/store/test_migration.py"

GUARDS = (
    Guard(
        "changed-label-spares-the-past",
        "history/records/labels.py",
        " and period.until > since",
        "",
        _HOURS,
        "changed_label_applies",
    ),
    Guard(
        "gap-spares-recorded-hours",
        "history/records/apply.py",
        "min(unchanged_until, now)",
        "0",
        _HOURS,
        "after_a_recorded_month",
    ),
    Guard(
        "relabel-keeps-to-its-period",
        "history/records/labels.py",
        " and start < period.until <= end",
        "",
        _HOURS,
        "admin_relabels_only",
    ),
    Guard(
        "hours-follow-a-new-name",
        "history/store/writer.py",
        ' if row["cluster"] == self._cluster}',
        "}",
        _HOURS,
        "new_cluster_name and sqlite",
    ),
    Guard(
        "multikueue-counts-once",
        "history/store/views.py",
        " AND NOT {IS_DUPLICATE_3}",
        "",
        _HOURS,
        "counts_once and sqlite",
    ),
    Guard(
        "migration-outlasts-a-timeout",
        "history/store/migrations/__init__.py",
        "'statement_timeout', ",
        "",
        _MIGRATION,
        "statement_timeout",
    ),
)
