import json
from dataclasses import replace

import click

from kueue_gc.app.options import Options, at_option, common_options, dump_option, output_option
from kueue_gc.core.errors import ConfigError, OperationError


@click.command()
@click.argument("workload", metavar="NAMESPACE/NAME")
@common_options
@output_option("table", "json")
@at_option
@dump_option
def explain(options: Options, workload: str, output: str, at: float | None, dumps: tuple[str, ...]) -> None:
    """Show why one Workload goes or stays. Never writes.

    \b
    Examples:
      kueue-gc explain team-a/job-train-1f3c2
      kueue-gc explain job-train-1f3c2 -n team-a --at +7d
      kueue-gc explain team-a/job-train-1f3c2 --from-file dump.json
    """
    from kueue_gc.app.planning import read_report
    from kueue_gc.config.policy import to_policy
    from kueue_gc.report.explain import explanation, write_explanation

    namespace, _, name = workload.rpartition("/")
    if not namespace and len(options.namespaces) == 1:
        namespace = options.namespaces[0]
    if not (namespace and name) or "/" in namespace:
        raise ConfigError(f"{workload!r} does not name a Workload; write NAMESPACE/NAME")

    settings = options.settings()
    policy = to_policy(settings, options.namespaces)
    if not policy.scope.covers(namespace):
        raise OperationError(f"namespace {namespace} is out of scope, so nothing in it is ever deleted")
    if not policy.ranks_across_namespaces:
        options = replace(options, namespaces=(namespace,))
    report = read_report(options, settings, at, dumps)

    key = f"{namespace}/{name}"
    verdict = next((each for each in report.verdicts if each.workload.key == key), None)
    if verdict is None:
        if policy.scope.selects(report.plan.inventory.namespace(namespace)) is False:
            raise OperationError(
                f"namespace {namespace} does not match scope.namespaceSelector, so nothing in it is deleted"
            )
        if any(each.key == key for each in report.plan.inventory.workloads):
            raise OperationError(f"{key} does not match scope.selector, so it is never deleted")
        owned = [
            each.workload.key
            for each in report.verdicts
            if each.workload.namespace == namespace and any(ref.name == name for ref in each.workload.owners)
        ]
        hint = f"did you mean {owned[0]}?" if owned else f"`kueue-gc report --all -n {namespace}` lists them"
        raise OperationError(f"there is no Workload {key}{' in the dump' if dumps else ''}; {hint}")

    entry = explanation(report, verdict)
    if output == "json":
        click.echo(json.dumps(entry, indent=2))
    else:
        write_explanation(entry)
