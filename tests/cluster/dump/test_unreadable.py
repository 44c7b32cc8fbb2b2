"""One object in a dump that cannot be read affects only what depends on it."""

import json
import subprocess
import time

import pytest
import yaml

from kueue_gc.cluster.dump import text as dump_text
from kueue_gc.cluster.dump.files import Dump
from kueue_gc.cluster.dump.inventory import read_dump
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.plan import make_plan
from tests.lab import objects

DAY = 86400
POLICY = to_policy(Settings())
UNTOUCHED = {"odd": "expired", "fine": "expired", "lost": "orphaned", "elsewhere": "expired", "leaking": "orphaned"}


def as_json(document, depth):
    return json.dumps(document).replace('"DEEP"', '{"f:a":' * depth + "[{}]" + "}" * depth)


def as_yaml(document, depth):
    """In blocks, as kubectl writes it."""
    levels = "".join(f"\n{'  ' * (4 + n)}f:a:" for n in range(depth))
    return yaml.safe_dump(json.loads(json.dumps(document))).replace(" DEEP", levels + " {}")


def scene():
    """The objects, of which a test spoils one. Those whose order matters come after it."""
    job, workload = objects.finished_job("a", "odd", 2 * DAY)
    leaking = objects.job("a", "leaking", "running", created=2 * DAY)
    named = {"Job": job, "Workload": workload, "Namespace": objects.namespace("a")}
    named["Pod"] = objects.pod_of(leaking, "Succeeded")
    rest = [
        *objects.finished_job("a", "fine", 2 * DAY),
        objects.finished_job("a", "lost", 2 * DAY)[1],
        objects.workload(leaking, created=2 * DAY),
        *objects.finished_job("b", "elsewhere", 2 * DAY),
    ]
    return named, {"apiVersion": "v1", "items": [objects.namespace("b"), *named.values(), *rest], "kind": "List"}


def plan(path):
    (inventory,) = read_dump(Dump([str(path)]), [POLICY])
    verdicts = make_plan(inventory, POLICY, time.time()).verdicts
    return {each.workload.name.split("-")[1]: each.reason for each in verdicts}, inventory.warnings


@pytest.mark.parametrize(
    ("kind", "write", "depth", "kept"),
    [
        ("Job", as_json, 1200, {"odd": "owner-unknown"}),
        ("Job", as_json, 9990, {"odd": "owner-unknown"}),
        ("Job", as_yaml, 600, {"odd": "owner-unknown"}),
        ("Job", as_yaml, 1010, {"odd": "owner-unknown"}),
        ("Workload", as_json, 1200, {"odd": "unreadable"}),
        ("Pod", as_json, 1200, {"leaking": "pods-running"}),
        ("Namespace", as_json, 1200, dict.fromkeys(("odd", "fine", "lost", "leaking"), "unreadable")),
    ],
)
def test_an_object_that_is_nested_too_deeply_is_named_and_keeps_only_what_depends_on_it(
    tmp_path, kind, write, depth, kept
):
    named, document = scene()
    named[kind]["metadata"]["managedFields"] = [{"fieldsV1": "DEEP"}]
    (tmp_path / "dump").write_text(write(document, depth))
    reasons, (warning,) = plan(tmp_path / "dump")
    assert reasons == UNTOUCHED | kept
    assert warning.startswith(f"{kind} ")
    assert f"{named[kind]['metadata']['name']} cannot be read" in warning


def test_an_owner_with_a_malformed_field_is_unknown_and_its_neighbours_are_still_judged(tmp_path):
    named, document = scene()
    named["Job"]["metadata"]["deletionTimestamp"] = "soon"
    (tmp_path / "dump").write_text(json.dumps(document))
    reasons, (warning,) = plan(tmp_path / "dump")
    assert reasons == UNTOUCHED | {"odd": "owner-unknown"}
    assert warning.startswith("Job a/odd cannot be read")


def test_the_indentation_of_what_is_cut_out_does_not_count_towards_the_size_of_an_object(tmp_path, monkeypatch):
    monkeypatch.setattr(dump_text, "MAX_OBJECT_BYTES", 1 << 20)
    named, document = scene()
    named["Job"]["spec"] = "DEEP"
    deep = "".join(f"[\n{' ' * n}" for n in range(3000)) + "]" * 3000
    (tmp_path / "dump").write_text(json.dumps(document).replace('"DEEP"', deep))
    assert plan(tmp_path / "dump")[0] == UNTOUCHED | {"odd": "owner-unknown"}


def libyaml_limits_depth():
    try:
        list(yaml.parse("- " * 1200 + "x", yaml.CSafeLoader))
    except yaml.YAMLError:
        return True
    return False


@pytest.mark.skipif(not libyaml_limits_depth(), reason="this libyaml reads any depth at once")
def test_yaml_that_must_be_read_again_gives_each_object_once_and_is_refused_from_a_pipe(tmp_path):
    thing = "- {apiVersion: v1, kind: A, metadata: {name: %s}}\n"
    deep = "- apiVersion: v1\n  kind: A\n  metadata: {name: b}\n  spec:\n  " + "- " * 1200 + "x\n"
    (tmp_path / "dump").write_text(thing % "a" + deep + thing % "c")
    found = Dump([str(tmp_path / "dump")]).objects()
    assert [json.loads(bytes(raw))["metadata"]["name"] for raw in found] == ["a", "b", "c"]
    cat = subprocess.Popen(["cat", tmp_path / "dump"], stdout=subprocess.PIPE)
    with cat, pytest.raises(ConfigError, match="only in block style and from a file"):
        list(Dump([f"/dev/fd/{cat.stdout.fileno()}"]).objects())
