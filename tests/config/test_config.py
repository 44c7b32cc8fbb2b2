"""Settings, from a file as people type it, from the environment and from flags."""

# ruff: noqa: E501 (a table reads best with one case to a line)

import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from kueue_gc.config.load import VARIABLES
from kueue_gc.config.policy import to_policy
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.records import Kind
from tests.core.planning import settings_of
from tests.lab.product import run

EXAMPLE = (Path(__file__).parents[2] / "config.example.yaml").read_text()
CHANGED = "dryRun: false\nscope:\n  namespaces: [team-a]\nretention:\n  afterFinished: 7d\n"
SECRET = "https://hooks.example/services/T0/B0/s3cr3t"


def test_the_example_holds_every_key_at_its_default():
    def keys(values, above=()):
        for key, value in values.items():
            yield from keys(value, (*above, key)) if isinstance(value, dict) else [(*above, key)]

    assert set(keys(yaml.safe_load(EXAMPLE))) == set(VARIABLES.values())
    assert settings_of(EXAMPLE).model_dump() == settings_of("").model_dump()


def test_the_example_is_valid_with_its_commented_parts_switched_on_and_fits_the_schema():
    text = re.sub(r"(?m)^ *\w+: \[\].*\n(?= *#\|)", "", EXAMPLE).replace("#| ", "")
    settings = settings_of(text)
    assert [rule.hold for rule in settings.retention.rules] == [False, True]
    assert len(settings.owner_kinds) == len(settings.audit.overrides) == 1
    schema = run("config", "schema").json
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"retention": {"afterFinish": "1h"}}, schema)


def test_flags_beat_the_environment_which_beats_the_file():
    file = {"dryRun": False, "retention": {"afterFinished": "1h", "keepLast": 3, "keepAtMost": 5}}
    environment = {
        "KUEUE_GC_DRY_RUN": "false",
        "KUEUE_GC_RETENTION__AFTER_FINISHED": "2h",
        "KUEUE_GC_RETENTION__KEEP_AT_MOST": "null",
        "KUEUE_GC_SCOPE__NAMESPACES": "a, b",
        "KUEUE_GC_SCOPE__EXCLUDE_NAMESPACES": '["c"]',
        "KUEUE_GC_AUDIT__FOR": "1m",
    }
    settings = settings_of(file, environment, {"dryRun": True})
    retention, scope = settings.retention, settings.scope
    assert (settings.dry_run, settings.audit.for_) == (True, 60)
    assert (retention.after_finished, retention.keep_last, retention.keep_at_most) == (7200, 3, None)
    assert (scope.namespaces, scope.exclude_namespaces) == (("a", "b"), ("c",))


def test_variables_hold_null_at_any_level_and_rules_as_json():
    environment = {
        "KUEUE_GC_CLUSTER_NAME": "null",
        "KUEUE_GC_SCOPE__NAMESPACES": "null",
        "KUEUE_GC_SCOPE__EXCLUDE_NAMESPACES": " 123 ",
        "KUEUE_GC_OWNER_KINDS": '[{"group": "x.io", "kind": "A"}]',
        "KUEUE_GC_RETENTION__RULES": '[{"name": 7, "keepLast": 2}]',
        "schedule": "1s",
    }
    expected = {
        "scope": {"excludeNamespaces": ["123"]},
        "ownerKinds": [{"group": "x.io", "kind": "A"}],
        "retention": {"rules": [{"name": "7", "keepLast": 2}]},
    }
    file = {"clusterName": "prod", "scope": {"namespaces": ["a"]}}
    assert settings_of(file, environment).model_dump() == settings_of(expected).model_dump()


def test_the_variables_that_kubernetes_adds_for_a_service_are_ignored():
    names = [
        "PORT",
        "PORT_8080_TCP_ADDR",
        "SERVICE_HOST",
        "SERVICE_PORT_METRICS",
        "METRICS_PORT",
        "A__B_PORT",
        "CONFIG",
    ]
    assert settings_of("", {f"KUEUE_GC_{name}": "tcp://x" for name in names}) == settings_of("")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CHANGED.encode(),
        CHANGED.replace("\n", "\r\n"),
        CHANGED.encode("utf-16"),
        CHANGED.encode("utf-16-le"),
        f"---\n{CHANGED}---\n",
        CHANGED + "pacing:\norphans:\nownerKinds:\n",
        CHANGED.replace("[team-a]", "team-a"),
        CHANGED.replace("7d", "7 days").replace("false", "No"),
        CHANGED.replace("7d", "168H").replace("false", '"False"'),
        "dryRun: off\nscope: {<<: {namespaces: [team-a]}}\nretention: {afterFinished: 1w}\nlog: {level: INFO}",
    ],
)
def test_a_file_as_people_type_it_means_the_obvious_thing(content):
    assert settings_of(content).model_dump() == settings_of(CHANGED).model_dump()


def test_names_that_yaml_would_take_for_something_else_stay_names():
    assert settings_of("scope: {excludeNamespaces: [no, 010, 1e3]}").scope.exclude_namespaces == ("no", "010", "1e3")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dryrun: false", "config.yaml:1: dryrun: unknown key; did you mean dryRun?"),
        ("dry_run: false", "did you mean dryRun?"),
        ("\nscope:\n  namespace: [a]", "config.yaml:3: scope.namespace: unknown key; did you mean namespaces?"),
        ("retention:\nkeepLast: 3", "config.yaml:2: keepLast: unknown key; did you mean retention.keepLast?"),
        ("retention:\n  rules:\n  - name: a\n    match: {selecter: a}", ":4: retention.rules[0].match.selecter: unknown key; did you mean selector?"),
        ("zzz: 1", "the keys here are dryRun, "),
        ("_env_file: x", "_env_file: unknown key"),
        ("scope: {}\n\nscope: {}", "config.yaml:3: scope: repeated, first on line 1"),
        ("retention: {afterFinished: 30}", "retention.afterFinished: '30' has no unit; write 30s, 30m, 30h or 30d"),
        ("retention: {afterFinished: 1M}", "minutes or months"),
        ("retention: {afterFinished: }", "needs a duration"),
        ("retention: {keepAtMost: -1}", "retention.keepAtMost: must be greater than or equal to 0"),
        ("retention: {keepAtMost: false}", "needs a whole number"),
        ("retention: {keepLast: 5, keepAtMost: 2}", "keepLast (5) is more than keepAtMost (2)"),
        ("retention: {keepLast: 5, rules: [{name: a, keepAtMost: 2}]}", "in rule 'a', with what it inherits"),
        ("retention: {annotations: {min: 2h, max: 1h}}", "retention.annotations: min is longer than max"),
        ("retention: {groupBy: queue}", "is not namespace, localQueue"),
        ("retention: {rules: [{afterFinished: 1h}]}", "rules[0].name: is required"),
        ("retention: {rules: [{name: a, match: {selector: x}}, {name: a}]}", "two named 'a'"),
        ("retention: {rules: [{name: a}, {name: b}]}", "the rules after it never apply"),
        ("retention: 7d", "retention: needs keys and values"),
        ("dryRun:", "dryRun: needs true or false"),
        ("scope: {namespaces: ''}", "is not a namespace's name"),
        ("scope: {excludeNamespaces: [Prod]}", "is not a namespace's name"),
        ("scope: {excludeNamespaces: prod staging}", "is not a namespace's name"),
        ("scope: {namespaces: [a], excludeNamespaces: [a]}", "excludeNamespaces leaves it out"),
        ("scope:\n  selector: !keep", "config.yaml:2: put quotes around"),
        ("scope:\n  selector: ! keep", "config.yaml:2: put quotes around"),
        ("scope:\n  selector: #tier=x", "config.yaml:2: scope.selector: is blank"),
        ("scope:\n  namespaceSelector: #env=test", "config.yaml:2: scope.namespaceSelector: is blank"),
        ("retention: {rules: [{name: a, match: {namespaceSelector: }}]}", "match.namespaceSelector: is blank"),
        ("retention: {rules: [{name: a, hold: }]}", "rules[0].hold: needs true or false"),
        ("retention: {rules: [{name: a, hold: true, match: {ownerKinds: [Jb]}}]}", "Jb"),
        ("scope:\n  namespaces:\n  # - a", "config.yaml:2: scope.namespaces: is blank"),
        ("scope: {selector: ' '}", "scope.selector: '' is not a selector term"),
        ("retention:\n  rules:\n  - name: a\n    match:\n    afterFinished: 1m", ":4: retention.rules[0].match: is blank"),
        ("retention: {rules: [{name: a, keepLast: }]}", "rules[0].keepLast: is blank"),
        ("retention: {rules: [{name: a, afterFailed: }]}", "rules[0].afterFailed: is blank"),
        ("scope: {selector: []}", "scope.selector: needs one value"),
        ("retention: {rules: [{name: a, match: {localQueues: }}]}", "rules[0].match.localQueues: is blank"),
        ("retention: {rules: [{name: a, match: {ownerKinds: [Jobs]}}]}", "ownerKinds: Jobs is not one of Job, "),
        ("scope: {selector: {tier: batch}}", "scope.selector: needs one value"),
        ("schedule: */5 * * * *", "put quotes around a value that starts with *"),
        ("timeZone: Mars/Olympus", "not a time zone"),
        ("pacing: {maxPerSecond: 0}", "pacing.maxPerSecond: must be"),
        ("pacing: {maxPerSecond: nan}", "pacing.maxPerSecond: must be"),
        ("api: {timeout: 0s}", "more than 0s"),
        ("metrics: {address: 8080}", "not host:port"),
        ("ownerKinds: [{group: x.io/v1, kind: A}]", "API group without its version"),
        ("ownerKinds: [{group: x.io, kind: A, failed: {field: status.phase}}]", "needs exactly one of"),
        ("ownerKinds: [{group: x.io, kind: A, succeeded: {not: {condition: Running}}}]", "would count as done"),
        ("scope:\n\tselector: a", "config.yaml:2: not valid YAML"),
        ("dryRun:\u00a0true  # x\nschedule: 5m", "line 1 has a no-break space"),
        ("```yaml\ndryRun: true\n```", "remove the Markdown fence"),
        ("- dryRun", "expected keys and values"),
        ("dryRun: true\n---\ndryRun: false", "config.yaml:3: a second document"),
        (b"clusterName: caf\xe9", "save it as UTF-8"),
        pytest.param("#" * 2**21, "limit of 1 MiB", id="huge"),
        pytest.param("a: " + "[" * 5000, "over the limit of 32 levels", id="deep"),
        pytest.param(BOMB, "with aliases expanded", id="alias bomb"),
        ("a: &a [*a]", "with aliases expanded"),
        ("history: {labels: [team], namespaceLabels: [team]}", "team is in both labels and namespaceLabels"),
    ],
)  # fmt: skip
def test_a_bad_file_is_refused_with_the_place_and_the_remedy(content, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        settings_of(content)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("KUEUE_GC_SCOPE_NAMESPACES", "a", "did you mean KUEUE_GC_SCOPE__NAMESPACES?"),
        ("KUEUE_GC_SCOPE__SELECTOR", "", "is empty"),
        ("KUEUE_GC_METRICS__PORT", "9090", "unknown setting; did you mean KUEUE_GC_METRICS__ADDRESS?"),
        ("KUEUE_GC_METRICS__PORT", "tcp://:9090", "did you mean KUEUE_GC_METRICS__ADDRESS?"),
        ("KUEUE_GC_METRICS_PORT", "9090", "did you mean KUEUE_GC_METRICS__ADDRESS?"),
        ("KUEUE_GC_METRICS__SERVICE_HOST", "::", "unknown setting"),
        ("KUEUE_GC_SCOPE__NAMESPACES", "[a, b]", "KUEUE_GC_SCOPE__NAMESPACES: not a JSON list"),
        ("KUEUE_GC_OWNER_KINDS", '[{"kind": "A", "kind": "B"}]', "a key is repeated"),
        ("KUEUE_GC_RETENTION__AFTER_FINISHED", "5", "KUEUE_GC_RETENTION__AFTER_FINISHED: retention.afterFinished: '5'"),
    ],
)
def test_a_bad_variable_is_refused_by_name(name, value, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        settings_of(CHANGED, {name: value})


def test_a_variable_does_not_hide_a_malformed_section():
    with pytest.raises(ConfigError, match="1: scope: needs keys and values"):
        settings_of("scope: [team-a]", {"KUEUE_GC_SCOPE__EXCLUDE_NAMESPACES": "kube-system"})


def test_a_taught_kind_can_test_a_boolean():
    text = "ownerKinds: [{group: x.io, kind: A, succeeded: {field: status.done, in: [True]}}]"
    rule = settings_of(text).owner_kinds[0].to_rule()
    assert [rule.state({"status": {"done": done}}) for done in (True, False)] == ["succeeded", "running"]


def test_the_form_of_owner_kinds_can_say_what_the_built_in_rules_say():
    text = """
    ownerKinds:
      - group: example.com
        kind: LikeRay
        succeeded:
          all: [&complete {field: status.jobDeploymentStatus, in: Complete}, &good {field: status.jobStatus, in: SUCCEEDED}]
        failed:
          any: [{field: status.jobDeploymentStatus, in: [Failed]}, {all: [*complete, {not: *good}]}]
    """
    rules = to_policy(settings_of(text)).owner_rules
    assert rules[Kind("example.com", "LikeRay")] == BUILT_IN[Kind("ray.io", "RayJob")]


def test_show_masks_the_secret_and_otherwise_reads_back_as_the_same_policy():
    config = {"retention": {"keepLast": 2, "rules": [{"name": "a", "match": {"selector": "x"}, "keepLast": None}]}}
    config["retention"]["rules"].append({"name": "b", "afterFinished": "never"})
    result = run("config", "show", config=config, env={"KUEUE_GC_SLACK__WEBHOOK_URL": SECRET})
    assert "s3cr3t" not in result.stdout
    shown = yaml.safe_load(result.stdout)
    assert shown.pop("slack")["webhookUrl"] == "**********"
    assert to_policy(settings_of(shown)) == to_policy(settings_of(config))


@pytest.mark.parametrize(
    "content",
    [f"slack: {{webhookUrl: '{SECRET} x'}}", f"slack:\n  webhookUrl: {SECRET}: [", f"slack: {{webhook: '{SECRET}'}}"],
)
def test_an_error_never_quotes_the_secret(content):
    with pytest.raises(ConfigError) as caught:
        settings_of(content)
    assert "s3cr3t" not in str(caught.value)


def test_check_ends_with_0_or_2_and_finds_the_file_by_flag_or_variable(tmp_path):
    assert run("config", "check", config=CHANGED).status == 0
    missing = run("config", "check", env={"KUEUE_GC_CONFIG": tmp_path / "none.yaml"})
    assert (missing.status, missing.stdout, len(missing.stderr.splitlines())) == (2, "", 1)
    assert "none.yaml: cannot read the config" in missing.stderr
