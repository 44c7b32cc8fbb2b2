"""`report` shows a plan. With --compare it plans under two configs, at one moment and on the same evidence."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

import click

from kueue_gc.app.config_names import config_source
from kueue_gc.app.exits import ExitStatus
from kueue_gc.app.options import Options
from kueue_gc.app.plans import fail_if_degraded, read_inventories, read_report_with_brakes, report_of
from kueue_gc.config.load import VARIABLES, load_settings
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.text import complain
from kueue_gc.core.errors import OperationError
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy
from kueue_gc.report.comparison import Comparison, reading_for
from kueue_gc.report.output import write
from kueue_gc.report.report import Filter, parse_filter


def report(
    options: Options,
    output: str,
    at: float | None,
    dumps: tuple[str, ...],
    compare: str | None,
    most: int | None,
    actions: tuple[str, ...],
    reasons: tuple[str, ...],
    rules: tuple[str, ...],
    every_row: bool,
) -> None:
    if most is not None and not compare:
        raise click.UsageError("--fail-if-newly-deleted needs --compare")
    settings = options.settings()
    other = config_source(compare, options.kubeconfig, options.context) if compare else None
    configs = [settings, load_settings(other, os.environ)] if other else [settings]
    policies = [to_policy(each, options.namespaces) for each in configs]
    only = parse_filter(actions, reasons, rules, policies)
    if other:
        comparison = read_comparison(options, settings, policies, other, at, dumps, only)
        write(comparison, output, every_row)
        if most is not None:
            fail_if_newly_deleted(comparison, most, arms=settings.dry_run and not configs[1].dry_run)
        fail_if_degraded(comparison.before.plan)
        fail_if_degraded(comparison.after.plan)
    else:
        result = read_report_with_brakes(options, settings, at, dumps).only(only)
        write(result, output, every_row)
        fail_if_degraded(result.plan)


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
