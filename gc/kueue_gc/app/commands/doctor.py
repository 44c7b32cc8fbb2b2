import json
import sys

import click

from kueue_gc.app.exits import ExitStatus
from kueue_gc.app.options import Options, common_options, output_option


@click.command()
@common_options
@output_option("table", "json")
@click.option("--once", is_flag=True, help="Ask only for the permissions that `run --once` needs.")
@click.option("--dry-run/--no-dry-run", default=None, help="Check as if dryRun were so. Nothing is deleted either way.")
@click.option("--standalone", is_flag=True, help="Check for `run --standalone`, which obeys no other daemon.")
def doctor(options: Options, output: str, once: bool, dry_run: bool | None, standalone: bool) -> None:
    """Check the connection, the permissions and the config, and print each fix. Changes nothing.

    The exit status is 0 without a problem, 3 with one, and 1 without a connection.

    \b
    Examples:
      kueue-gc doctor --config config.yaml
      kueue-gc doctor --no-dry-run --once -n team-a
    """
    from kueue_gc.config.policy import to_policy
    from kueue_gc.core.errors import OperationError
    from kueue_gc.doctor.checkup import CONNECTION, checkup
    from kueue_gc.doctor.permissions import RunMode
    from kueue_gc.doctor.result import Grade, doctor_document, write_doctor_table

    settings = options.settings({} if dry_run is None else {"dryRun": dry_run})
    policy = to_policy(settings, options.namespaces)
    results = checkup(lambda: options.connect(settings), settings, policy, RunMode(not once, standalone))
    if output == "json":
        click.echo(json.dumps(doctor_document(results), indent=2))
    else:
        write_doctor_table(results)
    problems = [result for result in results if result.grade is Grade.PROBLEM]
    if problems and problems[0].check == CONNECTION:
        raise OperationError(problems[0].detail)
    sys.exit(ExitStatus.ALERT if problems else ExitStatus.FINE)
