"""The plan that `report` and `explain` show."""

from kueue_gc.app.collector import Collector, connect
from kueue_gc.app.options import Options
from kueue_gc.config.settings import Settings
from kueue_gc.core.plan import Plan
from kueue_gc.core.selectors import is_glob
from kueue_gc.observe.report import Report
from kueue_gc.sweep.outcome import SweepResult


def read_report(options: Options, settings: Settings, at: float | None) -> Report:
    collector = Collector(connect(options, settings), settings, options.namespaces)
    return report_of(collector, collector.plan(at))


def report_of(collector: Collector, plan: Plan, sweep: SweepResult | None = None) -> Report:
    scope = plan.policy.scope
    notes = tuple(
        f"namespace {name} is outside the config's scope, which --namespace can only narrow"
        for name in scope.only
        if not is_glob(name) and not scope.covers(name)
    )
    cluster = collector.settings.cluster_name or collector.cluster.client.credentials.context
    return Report(plan, plan.verdicts, cluster, sweep, notes)
