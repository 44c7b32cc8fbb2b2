"""Reads the dump that `audit` and `explain` work on. It needs nothing of the Kubernetes client."""

from collections.abc import Sequence

from kueue_gc.app.options import Options
from kueue_gc.app.plans import read_inventories
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.policy import Policy
from kueue_gc.diagnosis.reading.dump import DumpSource


def read_dumps(
    options: Options,
    settings: Settings,
    dumps: Sequence[str],
    at: float | None,
    plan: Policy | None = None,
    job_name: str | None = None,
) -> DumpSource:
    """`explain` gives the policy of its plan and the name of its job, since a dump can be read only once."""
    source = DumpSource(to_policy(settings), at, job_name)
    policies = [source.policy, *filter(None, [plan])]
    inventories, name, _ = read_inventories(options, settings, dumps, policies, on_object=source.add)
    source.finish(name, *inventories)
    return source
