"""`report --compare`: two configs, one moment, and the same evidence."""

import os
from collections.abc import Sequence
from pathlib import Path

from kueue_gc.app.options import Options
from kueue_gc.app.planning import read_inventories, report_of
from kueue_gc.config.environment import VARIABLES
from kueue_gc.config.settings import Settings
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy
from kueue_gc.report.changes import reading_for
from kueue_gc.report.comparison import Comparison
from kueue_gc.report.filters import Filter

_POLICY_SECTIONS = ("scope", "retention", "orphans", "ownerKinds")


def read_comparison(
    options: Options,
    settings: Settings,
    policies: Sequence[Policy],
    other: Path,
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
