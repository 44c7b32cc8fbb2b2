"""An owner that a list or a watch gives, and that cannot be decoded."""

import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from kueue_gc.cluster.queries import Queries
from kueue_gc.core.inventory import Listing
from kueue_gc.core.plan import make_plan
from kueue_gc.core.records import JOB
from tests.core.planning import ago, plan_of, reasons
from tests.lab.objects import finished_job

ODDITIES = {"too deep": '"managedFields":' + "[" * 20_000 + "]" * 20_000, "malformed": '"finalizers":7'}


@pytest.mark.parametrize("oddity", ODDITIES.values(), ids=ODDITIES)
def test_an_unreadable_owner_is_unknown_and_neither_gone_nor_done(oddity):
    owner, its_workload = finished_job("a", "x", ago("3d"))
    plan = plan_of([owner, its_workload])
    assert reasons(plan) == {"x": "expired"}

    discovery = SimpleNamespace(resource=lambda kind: SimpleNamespace(namespaced=True))
    text = json.dumps(owner).replace('"metadata": {', f'"metadata": {{{oddity},', 1)
    record = Queries(discovery, plan.policy).owners(JOB, "a").record(msgspec.Raw(text.encode()))
    listed = replace(plan.inventory, owners={(JOB, "a"): Listing({record.uid: record}, complete=True)})
    assert reasons(make_plan(listed, plan.policy, plan.at)) == {"x": "owner-unknown"}
