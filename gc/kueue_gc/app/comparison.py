"""`report --compare` plans under two configs, at one moment and on the same evidence."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from kueue_gc.app.exit_status import ExitStatus
from kueue_gc.app.options import Options
from kueue_gc.app.plans import read_inventories, report_of
from kueue_gc.config.environment import VARIABLES
from kueue_gc.config.settings import Settings
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.text import complain
from kueue_gc.core.errors import OperationError
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy
from kueue_gc.report.comparison import Comparison, reading_for
from kueue_gc.report.filters import Filter

_POLICY_SECTIONS = ("scope", "retention", "orphans", "ownerKinds")


def read_comparison(
    options: Options,
    settings: Settings,
    policies: Sequence[Policy],
    other: ConfigSource,
    at: float | None,
    dumps: Sequence[str],
    only: Filter,
) -> Comparison:
    """`settings` say how to reach the cluster. Of the other config, only its policy counts."""
    before, after = policies
    inventories, source, now = read_inventories(options, settings, dumps, reading_for(before, after))
    at = now if at is None else at
    notes = tuple(
        f"{name} is set, and overrides {'.'.join(key)} in both configs"
        for name, key in VARIABLES.items()
        if name in os.environ and key[0] in _POLICY_SECTIONS
    )
    return Comparison(
        report_of(make_plan(inventories[0], before, at), source),
        report_of(make_plan(inventories[-1], after, at), source),
        str(options.config or "the defaults"),
        str(other),
        only,
        notes,
    )


def fail_if_newly_deleted(comparison: Comparison, most: int, arms: bool) -> None:
    """Counts every change, whatever the filters show. `arms` says that only the other config has dryRun off."""
    summary = replace(comparison, filter=Filter()).summary
    if arms:
        due = summary["after"]["delete"]
        complain(f"warning: {comparison.after_name} also turns dryRun off, so all {due:,} that are due would go")
    if (count := summary["newly_deleted"]) > most:
        complain(f"{count:,} Workload(s) would be newly deleted, which is more than {most:,} (--fail-if-newly-deleted)")
        sys.exit(ExitStatus.ALERT)
    if comparison.before.plan.inventory.forbidden or comparison.after.plan.inventory.forbidden:
        raise OperationError(
            "the count may be too low, since this account may not read all the evidence; grant what the warnings name"
        )
