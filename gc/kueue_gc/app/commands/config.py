import json

import click
import yaml

from kueue_gc.app.options import Options
from kueue_gc.config.settings import Settings


def check(options: Options, output: str) -> None:
    dry_run = options.settings().dry_run
    if output == "json":
        click.echo(json.dumps({"valid": True, "dry_run": dry_run}))
    else:
        mode = "dryRun is true: nothing will be deleted" if dry_run else "dryRun is false: `run` will delete"
        click.echo(f"{options.config or 'With no file, the config'} is valid. {mode}.")


def show(options: Options, output: str) -> None:
    settings = options.settings()
    values = settings.model_dump(mode="json")
    # In a rule, a count that is left out is inherited and a null one is cleared. Show which it is.
    values["retention"]["rules"] = [
        rule.model_dump(mode="json", exclude_unset=True) for rule in settings.retention.rules
    ]
    values["ownerKinds"] = [kind.model_dump(mode="json", exclude_unset=True) for kind in settings.owner_kinds]
    click.echo(json.dumps(values, indent=2) if output == "json" else yaml.safe_dump(values, sort_keys=False).rstrip())


def schema() -> None:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | Settings.model_json_schema(), indent=2))
