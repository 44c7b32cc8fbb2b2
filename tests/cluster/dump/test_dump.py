"""Reading dumps: every form gives the same plan, and what is cut or too large is refused."""

import bz2
import gzip
import json
import re
from pathlib import Path

import pytest
import yaml

from kueue_gc.cluster.dump import from_json as dump_json
from kueue_gc.cluster.dump import text as dump_text
from kueue_gc.cluster.dump.files import Dump
from kueue_gc.cluster.dump.inventory import read_dump
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import parse_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.plan import make_plan

CAPTURE = (Path(__file__).parents[2] / "data" / "cluster.json").read_text()
LIST = json.loads(CAPTURE)
ITEMS = LIST["items"]
POLICY = to_policy(Settings())
AT = parse_time("2026-12-27T09:00:00Z")
DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def as_yaml(*documents, **options):
    return yaml.dump_all(documents, Dumper=DUMPER, **options)


def as_lines(items):
    return "".join(json.dumps(each) + "\n" for each in items)


def listed(items):
    return LIST | {"items": items}


def of_kind(kind):
    return [each for each in ITEMS if each["kind"] == kind]


def typed_lists(**options):
    """As the API server gives them: the kind is on the list alone."""
    for kind, version in {each["kind"]: each["apiVersion"] for each in ITEMS}.items():
        items = [{k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in of_kind(kind)]
        yield json.dumps({"kind": f"{kind}List", "apiVersion": version, "items": items}, **options)


def without(*keys, where=lambda each: True):
    def trimmed(each):
        return each | {"metadata": {key: value for key, value in each["metadata"].items() if key not in keys}}

    return [trimmed(each) if where(each) else each for each in ITEMS]


YAML = as_yaml(LIST)


@pytest.fixture
def read(tmp_path):
    """The reasons by name, and the warnings, for files with these contents."""

    def read(*contents):
        paths = [tmp_path / f"dump-{index}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        (inventory,) = read_dump(Dump([str(path) for path in paths]), [POLICY])
        verdicts = make_plan(inventory, POLICY, AT).verdicts
        return {each.workload.name: each.reason.value for each in verdicts}, inventory.warnings

    return read


WHOLE = {
    "compact JSON": lambda: [json.dumps(LIST)],
    "YAML": lambda: [YAML],
    "YAML in braces": lambda: [as_yaml(LIST, default_flow_style=True)],
    "YAML with bare timestamps and conditions": lambda: [re.sub("'(2026-.*Z|True|False)'", r"\1", YAML)],
    "YAML with a comment and markers": lambda: [f"# saved on Monday\n---\n{YAML}...\n---\n"],
    "YAML lists joined with cat": lambda: [as_yaml(listed(ITEMS[:20])) + as_yaml(listed(ITEMS[20:]))],
    "a JSON array": lambda: [json.dumps(ITEMS)],
    "an array of lists": lambda: [json.dumps([listed(ITEMS[:20]), listed(ITEMS[20:])])],
    "JSON lists joined with cat, each with a mark": lambda: ["".join("\ufeff" + each for each in typed_lists())],
    "typed lists in several files": lambda: list(typed_lists()),
    "typed lists whose kind comes last": lambda: list(typed_lists(sort_keys=True)),
    "the same objects twice": lambda: [CAPTURE, YAML],
    "gzip": lambda: [gzip.compress(CAPTURE.encode())],
    "gzip in two members": lambda: [gzip.compress(YAML[:999].encode()) + gzip.compress(YAML[999:].encode())],
    "a byte-order mark and CRLF": lambda: [YAML.replace("\n", "\r\n").encode("utf-8-sig")],
    "PowerShell's UTF-16": lambda: [CAPTURE.replace("\n", "\r\n").encode("utf-16")],
    "UTF-16 without a mark, in gzip": lambda: [gzip.compress(YAML.encode("utf-16-be"))],
    "kubectl's warning above it": lambda: ["Warning: v1beta1 is deprecated\n" + CAPTURE],
    "trimmed by hand": lambda: [json.dumps(listed(without("managedFields", "resourceVersion", "generation")))],
}
OPEN_ENDED = {
    "one object a line": lambda: as_lines(ITEMS),
    "JSON objects one after another": lambda: "".join(json.dumps(each, indent=2) for each in ITEMS),
    "YAML documents": lambda: as_yaml(*ITEMS),
    "a YAML sequence": lambda: as_yaml(ITEMS),
    "a YAML List whose items come last": lambda: "kind: List\n" + as_yaml({"items": ITEMS}),
}


@pytest.mark.parametrize("form", WHOLE)
def test_each_form_gives_the_same_plan_with_no_warning(read, form):
    reasons, warnings = read(*WHOLE[form]())
    assert (reasons, warnings) == read(CAPTURE)
    assert (len(reasons), reasons["job-orphaned-fc885"], warnings) == (15, "orphaned", ())


@pytest.mark.parametrize("form", OPEN_ENDED)
def test_a_form_that_would_hide_a_cut_gives_the_same_plan_and_casts_doubt_on_its_orphans(read, form):
    reasons, (warning,) = read(OPEN_ENDED[form]())
    assert reasons == read(CAPTURE)[0]
    assert "1 Workload(s) are orphans only if no owner was cut off" in warning


def test_where_chunks_end_makes_no_difference(tmp_path, monkeypatch):
    values = [1234567890.125, True, None, -12e30, 10**20, 'a\\"\u00e9\U0001f600', {}, []]
    items = [{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "x" * n}, "spec": values} for n in range(1, 40)]
    (tmp_path / "dump").write_text(" " * dump_text.CHUNK + as_lines([*items, listed(items)]))
    for size in range(1, 12):
        monkeypatch.setattr(dump_json, "CHUNK", size)
        assert [json.loads(bytes(raw)) for raw in Dump([str(tmp_path / "dump")]).objects()] == items * 2


SMALL = listed([of_kind("Workload")[1], *of_kind("Job")[:2]])


def test_a_yaml_list_that_is_cut_after_any_line_is_refused(read):
    lines = as_yaml(SMALL).splitlines(keepends=True)
    for count in range(1, lines.index("kind: List\n") + 1):
        with pytest.raises(ConfigError, match="cut short"):
            read("".join(lines[:count]))


@pytest.mark.parametrize("encode", [str.encode, lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())])
def test_json_that_is_cut_anywhere_is_refused(read, encode):
    content = encode(json.dumps(SMALL, indent=1))
    for size in [*range(5, len(content), 197), len(content) - 1]:
        with pytest.raises(ConfigError, match="cut short"):
            read(content[:size])


def test_cut_yaml_documents_never_give_a_false_orphan_without_a_warning(read):
    pair = [each for each in ITEMS if each["metadata"]["name"] in ("job-succeeded-b256b", "running", "succeeded")]
    lines = as_yaml(*pair).splitlines(keepends=True)
    seen = set()
    for count in range(1, len(lines) + 1, 2):
        try:
            reasons, warnings = read("".join(lines[:count]))
        except ConfigError:
            seen.add("refused")
            continue
        seen |= set(reasons.values())
        assert "orphaned" not in reasons.values() or "cut off" in warnings[-1]
    assert {"refused", "orphaned", "expired"} <= seen


def test_yaml_documents_whose_last_has_lost_its_status_are_refused(read):
    text = as_yaml(*of_kind("Workload"), *of_kind("Job"))
    with pytest.raises(ConfigError, match="cut short: its last object has no status"):
        read(text[: text.rindex("\nstatus:") + 1])


def test_a_dump_without_owners_says_so_and_finds_no_orphans(read):
    reasons, warnings = read(json.dumps(listed(of_kind("Workload"))))
    assert not {"orphaned", "expired"} & set(reasons.values())
    assert [each.split()[4] for each in warnings] == ["Pod", "Job.batch", "Namespace"]


def test_an_owner_that_was_trimmed_of_its_uid_makes_no_orphan(read):
    reasons, (warning,) = read(json.dumps(without("uid", where=lambda each: each["metadata"]["name"] == "elastic")))
    assert (reasons["job-elastic-e0ac4"], reasons["job-orphaned-fc885"]) == ("owner-unknown", "owner-unknown")
    assert reasons["job-succeeded-b256b"] == "expired"
    assert "Job.batch elastic in the dump cannot be read" in warning


@pytest.mark.parametrize(("kind", "typed"), [("Workload", "workload"), ("Job", "Job."), ("Namespace", "NAMESPACE")])
def test_a_misspelt_kind_is_refused_rather_than_passed_over(read, kind, typed):
    first = of_kind(kind)[0]
    with pytest.raises(ConfigError, match=f"which should be {kind}"):
        read(json.dumps([each | {"kind": typed} if each is first else each for each in ITEMS]))


def test_a_workload_that_cannot_be_read_is_kept_with_a_warning_that_says_why(read):
    reasons, (warning,) = read(json.dumps(without("uid", where=lambda each: each["metadata"]["name"] == "group")))
    assert reasons["group"] == "unreadable"
    assert "team-a/group cannot be read, so what depends on it is kept: Object missing required field `uid`" in warning


def test_a_namespace_written_by_hand_protects(read):
    text = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: team-a\n  annotations:\n    kueue-gc/keep: true\n"
    assert read(CAPTURE, text)[0]["job-succeeded-b256b"] == "protected"


def test_a_list_with_no_workloads_says_so(read):
    reasons, (warning,) = read(as_yaml(listed([])))
    assert reasons == {}
    assert warning.startswith("the dump has no Workloads")


def test_aliases_and_merges_reach_across_items(tmp_path):
    (tmp_path / "dump").write_text("- &a {apiVersion: v1, kind: A, metadata: {name: 007}}\n- {<<: *a, kind: B}\n")
    found = [json.loads(bytes(raw)) for raw in Dump([str(tmp_path / "dump")]).objects()]
    assert found == [{"apiVersion": "v1", "kind": kind, "metadata": {"name": "007"}} for kind in "AB"]


THING = '{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "x"}, "spec": %s}'
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
REFUSED = {
    "empty": (lambda: " \n", "is empty"),
    "a table": (lambda: "NAMESPACE   NAME    QUEUE\nteam-a      job-x   main\n", "output for people"),
    "kubectl describe": (lambda: "Name:         job-x\nNamespace:    team-a\n", "output for people"),
    "names only": (lambda: "workload.kueue.x-k8s.io/job-x\n", "plain text at line 1"),
    "an error": (lambda: '{"kind": "Status", "code": 403, "message": "no"}', "an error from the API server: no"),
    "one page": (lambda: json.dumps(LIST | {"metadata": {"continue": "abc"}}), "continue token"),
    "one page in YAML": (lambda: as_yaml(SMALL | {"metadata": {"continue": "abc"}}), "continue token"),
    "a cut list with another after it": (lambda: YAML[: YAML.index("kind: List")] + YAML, "cut short"),
    "YAML cut within quotes": (lambda: YAML[: YAML.index("'2026") + 3], "cut short"),
    "pasted from a chat": (lambda: f"```json\n{CAPTURE}```\n", "Markdown fence"),
    "pasted from a web page": (lambda: YAML.replace(": ", ":\u00a0", 1), "no-break spaces"),
    "indented by a web page": (lambda: CAPTURE.replace(" ", "\u00a0"), "no-break spaces"),
    "a config": (lambda: "dryRun: true\n", "object 1 has no kind"),
    "numbers": (lambda: '{"items": [1]}', "something other than a Kubernetes object"),
    "a trailing comma": (lambda: '{"items": [\n{"a": 1,\n}], "kind": "List"}', "not valid JSON at line 3"),
    "a fault far down": (
        lambda: '{"items": [\n' + f"{THING % 1},\n" * 9000 + '{"caf\u00e9" "s3cr3t"}]}',
        "at line 9,002",
    ),
    "the other half of a character": (lambda: THING % r'"\udc00"', "half of a character"),
    "an endless number": (lambda: THING % ("9" * 5000), "a number is too long"),
    "an endless exponent": (lambda: THING % ("1e" + "9" * 30), "a number is too long"),
    "a repeated key": (lambda: "metadata:\n  name: a\n  name: b\n", "repeats the key 'name'"),
    "Latin-1": (lambda: (THING % '"caf\u00e9"').encode("latin-1"), "not UTF-8"),
    "half a character": (lambda: THING % r'"\ud800"', "half of a character"),
    "bzip2": (lambda: bz2.compress(b"{}"), "only gzip is read, so unpack any other archive"),
    "damaged gzip": (lambda: gzip.compress(CAPTURE.encode())[:-8] + bytes(8), "damaged gzip"),
    "endlessly nested JSON": (lambda: THING % ("[" * 1_000_000), "10,000 levels"),
    "endlessly nested YAML": (lambda: "a: " + "[" * 1_000_000, ",000 levels"),  # 1,000 or 10,000, by libyaml's version
    "endlessly nested YAML in blocks": (lambda: "- " * 20_000, "10,000 levels"),
    "an alias bomb": (lambda: LAUGHS, "aliases expanded"),
    "an alias bomb spread over items": (
        lambda: f"- &a {THING % ('x' * 100_000)}\n" + "- *a\n" * 10_000,
        "aliases expanded",
    ),
    "an alias of itself": (lambda: "a: &a [*a]", "alias at line 1"),
    "a huge object": (lambda: THING % f'"{"x" * (33 << 20)}"', "32 MiB"),
    "a huge object in YAML": (lambda: f"kind: {'x' * (33 << 20)}\n", "32 MiB"),
    "a gzip bomb of space": (lambda: gzip.compress(b" " * (1 << 24)) * 1000, "over the limit"),
    "a gzip bomb of objects": (
        lambda: gzip.compress((THING % f'"{"x" * (1 << 22)}"').encode()) * 5000,
        "500 times its size",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_a_whole_dump_is_refused_with_the_cause_and_the_command(read, case):
    content, cause = REFUSED[case]
    with pytest.raises(ConfigError) as raised:
        read(content())
    problem, fix = str(raised.value).splitlines()
    assert cause in problem.partition("dump-0 ")[2]
    assert "kubectl get workloads" in fix
    assert "s3cr3t" not in problem


def test_a_file_over_the_limit_on_size_is_refused(read, monkeypatch):
    monkeypatch.setattr(dump_text, "MAX_BYTES", len(CAPTURE) - 1)
    with pytest.raises(ConfigError, match=r"over the limit of \d+ GiB"):
        read(CAPTURE)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="nowhere: cannot read the dump: No such file"):
        list(Dump([str(tmp_path / "nowhere")]).objects())
