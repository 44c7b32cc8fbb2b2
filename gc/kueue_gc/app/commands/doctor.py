import json
import sys

import click

from kueue_gc.app.exits import ExitStatus
from kueue_gc.app.options import Options
from kueue_gc.config.policy import to_policy
from kueue_gc.core.errors import OperationError
from kueue_gc.doctor.checkup import CONNECTION, checkup
from kueue_gc.doctor.permissions import RunMode
from kueue_gc.doctor.result import Grade, doctor_document, write_doctor_table


def doctor(options: Options, output: str, once: bool, dry_run: bool | None, standalone: bool) -> None:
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
