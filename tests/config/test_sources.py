"""Configs that are named as helm:FILE or configmap:NAMESPACE/NAME, as far as that needs no cluster."""

import pytest

from kueue_gc.app.config_names import config_source
from kueue_gc.config.load import load_settings
from kueue_gc.core.errors import ConfigError
from tests.deploy.chart import CHART


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(name, text="", file="values.yaml"):
        (tmp_path / file).write_text(text)
        return load_settings(config_source(name, None, None), {})

    return load


def test_only_the_config_of_a_values_file_is_read(load):
    text = "scope:\n  selector:\nx: &ttl 7d\nconfig:\n  retention: {afterFinished: *ttl}\nslack: {key: a}\n"
    assert load("helm:values.yaml", text).retention.after_finished == 7 * 86400
    assert load("helm:values.yaml", "config: {}").dry_run
    assert load(f"helm:{CHART}/values.yaml").leader_election.enabled


def test_a_file_whose_name_looks_like_a_scheme_is_reached_by_its_path(load):
    assert load("./helm:x", "clusterName: a", file="helm:x").cluster_name == "a"
    assert load("helm", "clusterName: b", file="helm").cluster_name == "b"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "helm:values.yaml",
            "a: 1\nconfig:\n  dryrun: false",
            "values.yaml:3: dryrun: unknown key; did you mean dryRun",
        ),
        ("helm:values.yaml", "config:\n  scope:\n    namespaces:\n", "values.yaml:3: scope.namespaces: is blank"),
        ("helm:values.yaml", "retention: {afterFinished: 1m}", "no keys under a top-level `config`"),
        ("helm:values.yaml", "config:\nretention: {afterFinished: 1m}", "no keys under a top-level `config`"),
        ("helm:nothing.yaml", "", "nothing.yaml: cannot read the config"),
        ("helm:", "", "names no file"),
        ("configmap:kueue-gc", "", "names no ConfigMap"),
        ("configmap:a/../b", "", "names no ConfigMap"),
    ],
)
def test_a_bad_name_or_values_file_is_refused_with_its_line(load, name, text, message):
    with pytest.raises(ConfigError, match=message):
        load(name, text)
