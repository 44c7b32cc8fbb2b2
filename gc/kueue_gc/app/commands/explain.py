import json
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from kueue_gc.app.options import Options, at_option, common_options, dump_option, output_option
from kueue_gc.core.errors import ConfigError, OperationError

if TYPE_CHECKING:
    from kueue_gc.config.settings import Settings


@click.command()
@click.argument("workload", metavar="NAMESPACE/NAME")
@common_options
@output_option("table", "json")
@at_option
@dump_option
def explain(options: Options, workload: str, output: str, at: float | None, dumps: tuple[str, ...]) -> None:
    """Show why a job waits or does not run, and why its Workload goes or stays. Never writes.

    NAME is the Workload's, or its owner's. A Workload that is gone is looked up in history.

    \b
    Examples:
      kueue-gc explain team-a/train
      kueue-gc explain job-train-1f3c2 -n team-a --at +7d
      kueue-gc explain team-a/job-train-1f3c2 --from-file dump.json
    """
    from kueue_gc.app.explanation import NoSuchWorkloadError, read_explanation
    from kueue_gc.report.explain_text import write_explanation

    settings = options.settings()
    namespace, slash, name = workload.rpartition("/")
    if not namespace and len(options.namespaces) == 1:
        namespace = options.namespaces[0]
    elif not (slash or options.namespaces or dumps):
        namespace = _namespace_of_the_context(options, settings)
    if not (namespace and name) or "/" in namespace:
        raise ConfigError(f"{workload!r} does not name a Workload; write NAMESPACE/NAME")

    try:
        explanation = read_explanation(options, settings, namespace, name, at, dumps)
    except NoSuchWorkloadError:
        if dumps:
            raise
        from kueue_gc.app.past_workload import explain_without_workload

        explain_without_workload(options, settings, namespace, name, output)
        return
    if output == "json":
        click.echo(json.dumps(explanation.entry, indent=2))
    else:
        write_explanation(explanation)


def _namespace_of_the_context(options: Options, settings: "Settings") -> str:
    """A context that names no namespace gives `default`, which is more likely an oversight than where the job is."""
    with suppress(ConfigError, OperationError):
        namespace = options.connect(settings).client.credentials.namespace
        return namespace if namespace and namespace != "default" else ""
    return ""
