import json

import click

from kueue_gc.app.options import Options, at_option, common_options, dump_option, output_option
from kueue_gc.core.errors import ConfigError


@click.command()
@click.argument("workload", metavar="NAMESPACE/NAME")
@common_options
@output_option("table", "json")
@at_option
@dump_option
def explain(options: Options, workload: str, output: str, at: float | None, dumps: tuple[str, ...]) -> None:
    """Show why a job waits, and why its Workload goes or stays. Never writes.

    NAME is the Workload's, or its owner's. With history on, it also answers for a Workload that is gone.

    \b
    Examples:
      kueue-gc explain team-a/train
      kueue-gc explain job-train-1f3c2 -n team-a --at +7d
      kueue-gc explain team-a/job-train-1f3c2 --from-file dump.json
    """
    from kueue_gc.app.explanation import NoSuchWorkloadError, read_explanation
    from kueue_gc.report.explain import write_explanation

    namespace, _, name = workload.rpartition("/")
    if not namespace and len(options.namespaces) == 1:
        namespace = options.namespaces[0]
    if not (namespace and name) or "/" in namespace:
        raise ConfigError(f"{workload!r} does not name a Workload; write NAMESPACE/NAME")

    settings = options.settings()
    try:
        entry = read_explanation(options, settings, namespace, name, at, dumps)
    except NoSuchWorkloadError:
        if not dumps:
            from kueue_gc.app.past_workload import explain_from_history

            if explain_from_history(options, settings, namespace, name, output):
                return
        raise
    if output == "json":
        click.echo(json.dumps(entry, indent=2))
    else:
        write_explanation(entry)
