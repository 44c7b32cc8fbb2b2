"""Runs `audit` and `explain` on dumps, in this process, so without the environment and without setting up logs."""

import json
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from kueue_gc.app.cli import audit as audit_command
from kueue_gc.app.cli import explain as explain_command
from kueue_gc.app.options import Options
from kueue_gc.config.settings import Settings

DATA = Path(__file__).parents[1] / "data"
CASES_AT = "2026-12-01T12:00:00Z"


def case(name):
    return DATA / "cases" / f"{name}.json"


def items_of(path):
    return json.loads(path.read_text())["items"]


def write_dump(path, items):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(items)}))
    return path


def _invoke(command, path, at, config, *arguments):
    with patch.object(Options, "settings", lambda self: Settings.model_validate(config or {})):
        result = CliRunner().invoke(command, [*arguments, "--from-file", str(path), *(["--at", at] if at else [])])
    # Without a Workload in scope, `explain` fails although it has given a diagnosis.
    if result.exception and not isinstance(result.exception, SystemExit) and not result.stdout:
        raise result.exception
    return result.stdout


def audit(path, at=CASES_AT, config=None):
    return json.loads(_invoke(audit_command, path, at, config, "-o", "json"))


def explain(path, key, at=CASES_AT, config=None, flags=()):
    return json.loads(_invoke(explain_command, path, at, config, key, "-o", "json", *flags))


def explain_text(path, key, at=CASES_AT, config=None):
    return " ".join(_invoke(explain_command, path, at, config, key).split())


def kinds(document):
    return [each["kind"] for each in document["findings"]]
