"""What can be seen without a cluster."""

import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.lab.product import run
from tests.tools.interface.facts import DATA, INPUTS, columns, fields, leaves, only, values

_AT = ("--at", "2026-12-27T09:00:00Z")


def commands(*path):
    """From the help of each command."""
    text, name = run(*path, "--help").stdout, " ".join(("kueue-gc", *path))
    yield f"{name} is a command"
    options, _, subcommands = text.partition("\nOptions:\n")[2].partition("\nCommands:\n")
    for usage, words in re.findall(r"(?m)^  (-\S+(?: \S+)*)(.*(?:\n   .*)*)", options):
        *_, flag = flags = re.findall(r"(?<![\w|-])--?[a-z][-a-z]*", usage)
        takes = "no value" if usage.endswith(flag) else "a value"
        yield from (f"{name} {each} takes {takes}" for each in flags)
        yield from (f"{name} {each} goes with {flag}" for each in flags[:-1])
        for choices in re.findall(r"\[(\S+)\]", usage):
            yield from (f"{name} {flag} accepts {choice}" for choice in choices.split("|"))
        yield from (f"{name} {flag} defaults to {each}" for each in re.findall(r"\[default:\s+(\S+)\]", words))
    for subcommand in re.findall(r"(?m)^  (\w+)", subcommands):
        yield from commands(*path, subcommand)


def config():
    """The defaults, and that each key and each variable sets what it did."""
    text = (INPUTS / "every-key.yaml").read_text()
    variables = dict(_variables(yaml.safe_load(text), "KUEUE_GC"))
    added = (INPUTS / "keys-added-in-0.2.0.yaml").read_text()
    with_file = {"KUEUE_GC_CONFIG": INPUTS / "stricter.yaml", "KUEUE_GC_SLACK__WEBHOOK_URL": "http://127.0.0.1:1/hook"}
    show = ("config", "show", "-o", "json")
    ways = {
        "by default,": {},
        "from every-key.yaml,": {"config": text},
        "from variables,": {"env": variables},
        "from keys-added-in-0.2.0.yaml,": {"config": added},
        "from variables added in 0.2.0,": {"env": dict(_variables(yaml.safe_load(added), "KUEUE_GC"))},
        "from KUEUE_GC_CONFIG and a secret variable,": {"env": with_file},
    }
    with ThreadPoolExecutor(2) as pool:
        schema = pool.submit(run, "config", "schema")
        for way, result in zip(ways, pool.map(lambda options: run(*show, **options), ways.values()), strict=True):
            shown = result.json if result.status == 0 else {}
            if "secret" in way:
                shown = {
                    key: value for key, value in leaves(shown) if key in ("retention.afterFinished", "slack.webhookUrl")
                }
            yield from values(way, shown)
    yield from (f"the schema has {key}" for key in _schema_keys(schema.result().json, schema.result().json))


def _variables(settings, name):
    for key, value in settings.items():
        variable = f"{name}{'_' if name == 'KUEUE_GC' else '__'}{re.sub('(?=[A-Z])', '_', key).upper()}"
        if isinstance(value, dict):
            yield from _variables(value, variable)
        else:
            yield variable, value if isinstance(value, str) else json.dumps(value)


def _schema_keys(node, schema, path=(), within=()):
    if (reference := node.get("$ref")) and reference not in within:
        yield from _schema_keys(schema["$defs"][reference.rpartition("/")[2]], schema, path, (*within, reference))
    for inner in (*node.get("anyOf", ()), *([node["items"]] if "items" in node else ())):
        yield from _schema_keys(inner, schema, path, within)
    for key, inner in node.get("properties", {}).items():
        yield ".".join((*path, key))
        yield from _schema_keys(inner, schema, (*path, key), within)
    yield from (f"{'.'.join(path)}: {choice}" for choice in node.get("enum", ()))


def reports():
    """Plans of the captured cluster, with both annotations put on it: their fields, and what they decide."""
    dump = json.loads((DATA / "cluster.json").read_text())
    annotations = {"group": {"kueue-gc/keep": "true"}, "job-succeeded-b256b": {"kueue-gc/ttl": "36h"}}
    for each in dump["items"]:
        each["metadata"].setdefault("annotations", {}).update(annotations.get(each["metadata"]["name"], {}))
    compare = ("report", "--compare", INPUTS / "stricter.yaml")
    ruled = ("--config", INPUTS / "stricter.yaml")
    calls = {
        "report": ("report", "-o", "json"),
        "a filtered report": (
            "report",
            "-o",
            "json",
            *ruled,
            "-n",
            "team-a",
            "--action",
            "delete",
            "--rule",
            "jobs",
            "--reason",
            "expired",
        ),
        "a comparison": (*compare, "-o", "json"),
        "explain": ("explain", "team-a/job-succeeded-b256b", "-o", "json"),
        "report's CSV": ("report", "-o", "csv"),
        "a comparison's CSV": (*compare, "-o", "csv"),
        "explain of what is not there": ("explain", "team-a/nothing"),
    }
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        (path := Path(folder) / "dump.json").write_text(json.dumps(dump))
        results = list(pool.map(lambda args: run(*args, *_AT, "--from-file", path), calls.values()))
    for name, result in zip(calls, results, strict=True):
        yield f"{name} exits {result.status}"
        if "CSV" in name:
            yield from columns(name, result.stdout)
        elif result.status == 0:
            yield from _plan(name, result.json)


def _plan(name, document):
    yield from fields(name, document)
    yield from values(f"{name}:", only(document, "schema", "at", "dry_run", "summary", "filter"))
    for entry in document.get("workloads", [document]):
        decided = only(entry, "owner", "action", "reason", "rule", "due_at", "bytes", "change", "setting")
        yield from values(f"{name}: for {entry['name']},", decided)


def waits():
    """Records what `audit` and `explain` say of a dump in which Workloads wait."""
    dump = ("--from-file", DATA / "waiting.json", *_AT, "-o", "json")
    audit = run("audit", *dump)
    yield f"audit of a dump exits {audit.status}"
    yield from fields("audit of a dump", audit.json)
    yield from (f"{each['object']} waits for the cause {each['cause']}" for each in audit.json["waiting"])
    one_of_each = {each["cause"]: each["object"] for each in sorted(audit.json["waiting"], key=lambda e: e["object"])}
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda name: run("explain", name, *dump), one_of_each.values()):
            yield from fields("explain of a waiting Workload", only(result.json, "evidence"))


def refusals():
    calls = {
        "an unknown flag": (("report", "--no-such-flag"), {}),
        "a misspelt key": (("config", "check"), {"config": "dryrun: false"}),
        "a misspelt variable": (("config", "check"), {"env": {"KUEUE_GC_DRYRUN": "false"}}),
        "a dump that is cut short": (("report", "--from-file", "-"), {"stdin": '{"items": ['}),
        "a report with no cluster": (("report",), {}),
        "config check": (("config", "check", "-o", "json"), {}),
        "--version": (("--version",), {}),
        "completion": (("completion", "bash"), {}),
    }
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(calls, pool.map(lambda call: run(*call[0], **call[1]), calls.values()), strict=True))
    yield from (f"{name} exits {result.status}" for name, result in results.items())
    yield from values("config check:", results["config check"].json)
