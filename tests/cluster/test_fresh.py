"""What the re-check remembers between Workloads."""

import itertools
from types import SimpleNamespace

from kueue_gc.cluster.fresh import FreshEvidence
from kueue_gc.config.policy import to_policy
from kueue_gc.core.records import Namespace, Workload
from tests.core.planning import settings_of


def test_a_slow_answer_about_a_namespace_does_not_replace_a_later_one(monkeypatch):
    rules = [{"name": "legal", "match": {"namespaceSelector": "held"}, "hold": True}]
    policy = to_policy(settings_of({"retention": {"rules": rules}}))
    client = SimpleNamespace(without_retries=lambda: None)
    evidence = FreshEvidence(client, None, policy, itertools.count(step=0.01).__next__)
    workload, requests = Workload("a", "x", "x"), itertools.count()

    def get_namespace(*_):
        if next(requests):
            return Namespace("a", labels={"held": "yes"})
        evidence.read(workload)  # another worker asks, and is answered, while this answer is on its way
        return Namespace("a", labels={})

    monkeypatch.setattr("kueue_gc.cluster.fresh.get_record", get_namespace)
    assert evidence.read(workload).namespace("a").labels == {"held": "yes"}
