"""When a changed config file is taken up, on a simulated clock."""

import pytest

from kueue_gc.config.load import resolve_settings
from kueue_gc.config.reload import WatchedConfig, changed_keys
from kueue_gc.config.source import ConfigSource, HelmValues
from kueue_gc.core.errors import ConfigError
from tests.core.planning import settings_of


@pytest.fixture
def path(tmp_path):
    (tmp_path / "config.yaml").write_text("clusterName: old")
    return tmp_path / "config.yaml"


def watch(path):
    return WatchedConfig(ConfigSource(path), lambda file: resolve_settings(file, {}))


def test_a_change_is_taken_once_after_it_has_held_still(path):
    config = watch(path)
    assert config.poll(10) is None
    path.write_text("clusterName: ha")
    assert config.poll(20) is None
    path.write_text("clusterName: half-written")
    assert [config.poll(21.5), config.poll(23)] == [None, None]
    assert config.poll(24).cluster_name == "half-written"
    assert config.poll(30) is None


@pytest.mark.parametrize(
    ("content", "message"), [("clusterNam: x", "unknown key"), ("# nothing\n", "empty"), (None, "cannot read")]
)
def test_a_bad_empty_or_missing_file_is_refused_once_and_a_good_one_follows(path, content, message):
    config = watch(path)
    path.unlink() if content is None else path.write_text(content)
    assert config.poll(10) is None
    with pytest.raises(ConfigError, match=message):
        config.poll(20)
    assert (config.poll(30), config.settings.cluster_name) == (None, "old")
    path.write_text("clusterName: new")
    config.poll(40)
    assert config.poll(50).cluster_name == "new"


def test_the_config_in_a_values_file_is_followed_too(path):
    path.write_text("config: {clusterName: old}")
    config = WatchedConfig(HelmValues(path), lambda file: resolve_settings(file, {}))
    path.write_text("replicaCount: 2\nconfig: {clusterName: new}")
    assert (config.poll(10), config.poll(20).cluster_name) == (None, "new")


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        ("retention: {afterFinished: 7d}", "retention: {afterFinished: 168h, keepLast: null}", []),
        ("", "dryRun: false\nretention: {annotations: {max: 1d}}", ["dryRun", "retention.annotations.max"]),
        ("slack: {webhookUrl: 'http://a/1'}", "slack: {webhookUrl: 'http://a/2'}", ["slack.webhookUrl"]),
        ("retention: {rules: [{name: a}]}", "retention: {rules: [{name: a, keepLast: null}]}", ["retention.rules"]),
        ("scope: {namespaces: [a]}", "audit: {for: 1m}", ["scope.namespaces", "audit.for"]),
    ],
)
def test_the_keys_that_changed_are_those_whose_meaning_did(before, after, keys):
    assert list(changed_keys(settings_of(before), settings_of(after))) == keys
