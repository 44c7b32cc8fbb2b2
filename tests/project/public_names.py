"""Gathers the names that users' programs rely on. Running this file prints them as tests/data/public-names.yaml."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from kueue_gc.app.cli import cli
from tests.lab.product import run

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
DUMP = "--from-file", DATA / "cluster.json", "--at", "2026-12-27T08:00:00Z"
PERIOD = "--since", "2026-03-01", "--until", "2026-12-26"
OUTPUTS = {
    "report": ("report", *DUMP),
    "explain": ("explain", "team-a/succeeded", *DUMP),
    "audit": ("audit", *DUMP),
    "history": ("history",),
    "usage": ("usage", *PERIOD, "--by", "clusterQueue"),
}


def paths(value, above=""):
    """Gives the dotted path of each key."""
    if isinstance(value, list):
        return {path for each in value for path in paths(each, above)}
    if isinstance(value, dict):
        return {path for key, inner in value.items() for path in (above + key, *paths(inner, f"{above}{key}."))}
    return set()


def flags(command=cli, name="kueue-gc"):
    found = {
        name: sorted(flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if "-" in flag)
    }
    for word in command.list_commands(None) if hasattr(command, "list_commands") else ():
        found |= flags(command.get_command(None, word), f"{name} {word}")
    return found


def outputs():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        config = {"history": {"url": shutil.copy(DATA / "stores" / "format-2" / "sqlite.db", folder)}}
        for name, args in OUTPUTS.items():
            found[f"{name} as JSON"] = sorted(paths(run(*args, "-o", "json", config=config).json))
            if name not in ("explain", "audit"):
                found[f"{name} as CSV"] = run(*args, "-o", "csv", config=config).stdout.splitlines()[0].split(",")
    return found


def public_names():
    schema = json.loads(run("config", "schema").stdout)
    sections = {"config": schema, **schema["$defs"]}
    # Other tests hold this page to the code.
    page = next((ROOT / "docs").rglob("metrics.md")).read_text()
    first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", page))
    return {
        **flags(),
        **outputs(),
        "config": sorted(paths(run("config", "show", "-o", "json").json)),
        "config, in any section": sorted({key for each in sections.values() for key in each.get("properties", ())}),
        "chart": sorted(paths(yaml.safe_load((ROOT / "deploy/helm/kueue-gc/values.yaml").read_text()))),
        "metrics and log events": sorted(set(re.findall("`(.*?)`", first_cells))),
    }


if __name__ == "__main__":
    yaml.safe_dump(public_names(), sys.stdout, default_flow_style=None, width=120, sort_keys=False)
